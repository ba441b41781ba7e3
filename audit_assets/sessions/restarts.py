"""Splits a conversation into runs: at a start that follows an explicit end, by user, and by trial."""

import polars as pl

from audit_assets.masking.hashing import in_hex, short_digest
from audit_assets.sessions.ordering import is_afterword
from audit_assets.tables.expressions import is_kind, is_span
from audit_assets.tables.vocabulary import FILE_SESSION, Kind

_RUNS_PER_CONVERSATION = 2**24

# Of the records at the very instant of an end and a restart, these belong to what ended.
_is_closing = is_kind(Kind.SESSION_END, Kind.TASK_END, Kind.RESPONSE, Kind.HANDOFF, Kind.FEEDBACK, Kind.MEASURE) | (
    pl.col("phase").eq_missing("end")
)


def number_runs(records: pl.DataFrame) -> pl.DataFrame:
    """Add `restart`, which counts from 0 in each conversation, and `run`, a key for the two together.

    It goes by time alone, so copies of a record agree. It comes before copies are dropped, because a producer
    that reuses a session id may reuse its event ids too.
    """
    restarts = _restarts(records)
    restart = pl.lit(0, pl.Int64)
    if not restarts.is_empty():
        restart = pl.lit(
            records.select("rank", at=pl.coalesce("ended_at", "ts"), is_closing=_is_closing)
            .with_row_index()
            .sort("at")
            .join_asof(restarts, left_on="at", right_on="ts", by="rank", check_sortedness=False)
            .sort("index")
            .select(pl.col("restart") - ((pl.col("at") == pl.col("ts")) & pl.col("ends") & pl.col("is_closing")))
            .to_series()
            .fill_null(0)
        )
        restart = pl.lit(records.with_columns(restart=restart).select(_restart_of_subject()).to_series())
    return _numbered(records, restart)


def _restart_of_subject() -> pl.Expr:
    """Feedback or a measure that names a task is about the last run that had that task."""
    is_remark = is_kind(Kind.FEEDBACK, Kind.MEASURE)
    had_task = pl.when(~is_remark, pl.col("task_id").is_not_null()).then("restart")
    latest = had_task.forward_fill().over("rank", "task_id", order_by=["restart", is_remark])
    return pl.when(is_remark).then(pl.coalesce(latest, "restart")).otherwise("restart")


def _restarts(records: pl.DataFrame) -> pl.DataFrame:
    starts, ends = pl.col("starts"), pl.col("ends")
    # An instant with both an end and a start leaves the session as it was: open if it was open.
    was_open = pl.when(starts != ends).then(starts).forward_fill().shift().over("rank")
    is_first = pl.col("rank").is_first_distinct()
    return (
        records.select("rank", "kind", "ts")
        .filter(is_kind(Kind.SESSION_START, Kind.SESSION_END), pl.col("ts").is_not_null())
        .group_by("rank", "ts")
        .agg(starts=is_kind(Kind.SESSION_START).any(), ends=is_kind(Kind.SESSION_END).any())
        .sort("rank", "ts")
        .with_columns(was_open=was_open.fill_null(False))
        .filter(starts & ~is_first & (ends | ~pl.col("was_open")))
        .select(
            "rank",
            "ts",
            ends=ends & pl.col("was_open"),
            restart=pl.int_range(1, pl.len() + 1).over("rank"),
        )
        .sort("ts")
    )


def split_by_user(records: pl.DataFrame) -> pl.DataFrame:
    """A record that names another user begins a new run. A trace, and the two halves of a call, stay whole."""
    users = records.select("run", "user_id").drop_nulls().unique()
    shared = users.filter(pl.col("run").is_duplicated())["run"]
    if shared.is_empty():
        return records
    unit = pl.when(is_span).then("thread").otherwise("record_id")
    order = ["run", "at", "position", "unit"]
    # These may name whoever reviewed or approved, and may come late.
    is_remark = is_afterword | is_kind(Kind.CONFIRMATION, Kind.HANDOFF, Kind.HEARTBEAT)
    rows = (
        records.select(
            "run",
            "user_id",
            "ts",
            "position",
            "phase",
            unit=unit,
            is_remark=is_remark,
            call=pl.coalesce("call_id", "producer_id"),
        )
        .with_row_index("row")
        .filter(pl.col("run").is_in(shared.implode()))
    )
    units = (
        rows.sort("ts", "user_id", nulls_last=True)
        .group_by("run", "unit")
        .agg(
            pl.col("user_id", "phase", "call").first(ignore_nulls=True),
            pl.col("position").min(),
            pl.col("is_remark").all(),
            at=pl.col("ts").min(),
        )
        .sort(order, nulls_last=True)
    )
    # With no id, an end follows its own user's last start.
    last = pl.col("start").forward_fill()
    started = pl.coalesce(last.over("run", "call", "user_id"), last.over("run", pl.coalesce("call", "user_id")))
    units = units.with_columns(start=pl.when(phase="start").then(pl.int_range(pl.len())))
    units = units.with_columns(start=pl.when(phase="end").then(started))
    owner = pl.when(~pl.col("is_remark"), pl.col("start").is_null()).then("user_id")
    part = (owner != owner.forward_fill().shift()).fill_null(False).cum_sum().over("run")
    last_of_user = pl.when(owner.is_not_null()).then("part").forward_fill().over("run", "user_id")
    parts = units.with_columns(part=part).select(
        "run", "unit", part=pl.coalesce(pl.col("part").gather("start"), last_of_user, "part")
    )
    return _split(records, rows.join(parts, on=["run", "unit"]))


def split_by_file(records: pl.DataFrame) -> pl.DataFrame:
    """Files with no times or session that open alike share a name. They are one run if one goes on from the other."""
    is_unnamed = pl.col("ts").is_null() & pl.col("conversation").str.starts_with(FILE_SESSION)
    if not records["ts"].has_nulls():
        return records
    rows = records.select("run", "file_id", "position", "record_id", "ts", "conversation").with_row_index("row")
    rows = rows.filter(is_unnamed).filter(pl.col("file_id").n_unique().over("run") > 1)
    if rows.is_empty():
        return records
    file = ("run", "file_id")
    steps = (
        rows.sort("position", "record_id")
        .unique([*file, "record_id"], keep="first", maintain_order=True)
        .with_columns(history=(short_digest(in_hex("record_id")) // 2**24).cum_sum().over(file))
        .with_columns(whole=pl.col("history").max().over(file))
    )
    longest = steps.group_by("run", whole="history").agg(trial=pl.col("whole").max())
    trials = steps.unique(file).join(longest, on=["run", "whole"])
    parts = trials.select(*file, part=pl.col("trial").rank("dense").over("run") - 1)
    return _split(records, rows.join(parts, on=file))


def _split(records: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """Number the runs again, with a `part` for some rows."""
    part = pl.zeros(len(records), pl.Int64, eager=True).scatter(parts["row"], parts["part"].cast(pl.Int64))
    is_split = pl.col("rank").is_in(records["rank"].gather(parts["row"]).implode())
    number = (pl.col("restart") * _RUNS_PER_CONVERSATION + pl.col("part")).rank("dense").over("rank").cast(pl.Int64) - 1
    restart = records.select("rank", "restart", part=part).select(pl.when(is_split).then(number).otherwise("restart"))
    return _numbered(records, pl.lit(restart.to_series()))


def _numbered(records: pl.DataFrame, restart: pl.Expr) -> pl.DataFrame:
    return records.with_columns(restart=restart, run=pl.col("rank") * _RUNS_PER_CONVERSATION + restart)
