"""Splits a conversation where a new start event follows an explicit end."""

import polars as pl

from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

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
    return records.with_columns(restart=restart, run=pl.col("rank") * _RUNS_PER_CONVERSATION + restart)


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
