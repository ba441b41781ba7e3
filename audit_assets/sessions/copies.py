"""Keeps one copy of each record. Records are copies if they share a `record_id` within a run."""

from datetime import timedelta

import polars as pl

from audit_assets.masking.hashing import digest_bytes, in_hex
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import IdKind, Kind

_KEY = ("run", "record_id")
_LONGEST_RESEND = timedelta(minutes=10)
_written_at = pl.coalesce("ended_at", "ts")
_is_call = is_kind(Kind.LLM_CALL, Kind.TOOL_CALL)
# These are about one copy, or about a failure that a fuller copy does not have.
_NOT_SHARED = {"sealed_as", "source_format", "error", "error_type", "error_class", "template", "usage_gap"}


def tell_apart(records: pl.DataFrame) -> pl.DataFrame:
    """Where a producer has used an id again, give each further record an id of its own."""
    if not (records["id_kind"] == IdKind.PRODUCER.value).any():
        return records
    is_shared = records.select(_KEY).is_duplicated()
    if not is_shared.any():
        return records
    what = {
        "name": pl.col("name"),
        "user_id": pl.col("user_id"),
        "subagent": pl.col("subagent"),
        "agent": pl.col("agent"),
        "call": pl.coalesce("response_id", "call_id"),
        "input": pl.when(_is_call | is_kind(Kind.USER_MESSAGE)).then("input_hash"),
        # A stream's first lines may have zeros.
        "tokens": pl.when(_is_call, pl.col("input_tokens") > 0).then("input_tokens"),
    }
    stated = records.select(
        *_KEY, "id_kind", "kind", "copy_id", "response_id", "sealed_as", **what, at=_written_at
    ).with_row_index("row")
    prompts = stated.filter(is_kind(Kind.USER_MESSAGE)).drop_nulls("at").select("run", "at", prompt_at="at").sort("at")
    shared = (
        stated.filter(is_shared)
        .filter((pl.col("id_kind") == IdKind.PRODUCER.value).any().over(_KEY))
        .sort("at")
        .join_asof(prompts, on="at", by="run", allow_exact_matches=False, check_sortedness=False)
        .with_columns(prompt_at=pl.when(is_kind(Kind.LLM_CALL, Kind.RESPONSE)).then("prompt_at"))
        .sort(*_KEY, "at", *what, "copy_id")
    )

    # The rows are in order of their key, so each group's first row stands in for a window, which costs by the group.
    row = pl.int_range(pl.len())
    opens = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _KEY)
    shared = shared.with_columns(first=pl.when(opens).then(row).forward_fill())

    def differs(name: str) -> pl.Expr:
        stated_before = pl.when(pl.col(name).is_not_null()).then(row).forward_fill().shift()
        is_different = pl.col(name) != pl.col(name).gather(stated_before)
        return (is_different & (stated_before >= pl.col("first"))).fill_null(False)

    gap = pl.when(row > pl.col("first")).then(pl.col("at").diff())
    is_other_model = is_kind(Kind.LLM_CALL) & differs("name")
    is_other_event = (gap > timedelta(0)) & pl.any_horizontal(map(differs, (*what, "prompt_at")))
    is_other = (
        is_other_model | differs("user_id") | differs("response_id") | is_other_event | (gap > _LONGEST_RESEND)
    ).fill_null(False)
    return _with_ids(records, _further_ids(shared.with_columns(opens=opens, begins=opens | is_other)))


def _further_ids(shared: pl.DataFrame) -> pl.DataFrame:
    """Made from their times, so that a record which arrives late does not take the id of one that has been sealed."""
    number, began = pl.col("number"), pl.col("began")
    numbered = shared.with_columns(
        number=pl.col("begins").cum_sum(),
        began=pl.col("at").gather(pl.when("begins").then(pl.row_index()).forward_fill()).dt.epoch().fill_null(0),
    )
    original = number.gather("first")
    if numbered["sealed_as"].count():
        original = pl.coalesce(pl.when(pl.col("sealed_as").is_not_null()).then(number).min().over("first"), original)
    turn = number - pl.when(pl.col("opens") | (began != began.shift())).then(number).forward_fill()
    further = numbered.with_columns(turn=turn).filter(number != original)
    return further.select("row", id=digest_bytes(pl.format("{} {} {}", in_hex("record_id"), "began", "turn")))


def match_by_content(records: pl.DataFrame) -> pl.DataFrame:
    """Give one id to records of different files that say the same, however each file spells it."""
    when = pl.coalesce(_written_at.cast(pl.Int64), "position")
    same = ("run", "when", "kind", "phase", "name", "status", "subagent", "own_id", "input_tokens", "output_tokens")
    own_id = pl.when(id_kind=IdKind.PRODUCER.value).then("producer_id")
    stated = records.select(
        *set(same) - {"when", "own_id"}, "id_kind", "file_id", "record_id", "source_line", when=when, own_id=own_id
    )
    if not stated["id_kind"].count() or stated["file_id"].n_unique() < 2:
        return records
    stated = stated.with_row_index("row").drop_nulls(["id_kind", "when"])
    alike = stated.filter(stated.select(same).is_duplicated())
    alike = alike.filter(pl.all_horizontal(pl.col("file_id", "record_id").n_unique().over(same) > 1))
    if alike.is_empty():
        return records
    # A table has every value as text.
    texts = (
        pl.coalesce(pl.col(name).str.to_lowercase().str.replace_all(r"""[\s"'\\]""", ""), f"{name}_hash").alias(name)
        for name in ("input", "output")
    )
    ids = ("call_id", "response_id", "trace_id", "user_id", "agent")
    details = records[alike["row"]].select(*texts, *ids, "value", "reward", "duration_ms")
    alike, key = alike.hstack(details), [*same, *details.columns]
    shared = (
        alike.sort("source_line", "record_id")
        .unique(["run", "file_id", "record_id"], keep="first", maintain_order=True)
        .with_columns(place=pl.int_range(pl.len()).over(*key, "file_id"))
        .select(*_KEY, id=pl.col("record_id").min().over(*key, "place"))
        .group_by(_KEY)
        .agg(pl.col("id").min())
    )
    return _with_ids(records, records.select(_KEY).with_row_index("row").join(shared, on=_KEY))


def _with_ids(records: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(records["record_id"].clone().scatter(ids["row"], ids["id"]))


def drop_copies(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The most complete copy of each record, with what only the others know, and the copies that were dropped.

    The one kept takes the earliest time of them all: a streamed reply began with its first line, and a replay is
    not when it happened. Nothing here depends on the order in which the copies arrived.
    """
    is_copied = records.select(_KEY).is_duplicated()
    if not is_copied.any():
        return records, records.clear()
    # A running total only grows.
    completeness = ("sealed_as", "output_tokens", "input_tokens", "reported_cost_usd", "known_fields", "text_bytes")
    copies = (
        records.with_row_index("row")
        .filter(is_copied)
        .sort(
            *completeness,
            "ts",
            "copy_id",
            "source_file",
            "source_line",
            descending=[True] * len(completeness) + [False] * 4,
            nulls_last=True,
        )
    )
    is_best = copies.select(pl.struct(_KEY).is_first_distinct()).to_series()
    best, dropped = copies.filter(is_best), copies.filter(~is_best)
    lacking = [name for name in records.columns if best[name].has_nulls() and dropped[name].count()]
    is_kept_alike = pl.col("kept_as") == pl.col("kept_as").first()
    known = (
        (pl.col(name).filter(is_kept_alike) if name in TEXT_NAMES else pl.col(name)).first(ignore_nulls=True)
        for name in lacking
        if name not in {*_NOT_SHARED, "ts", "position"} and records[name].dtype != pl.List
    )
    merged = copies.group_by(_KEY).agg(
        pl.col("row").first(), pl.col("ts", "position").min(), *known, first_day=pl.col("day").min()
    )
    # Changed in place, since a frame in two parts is slow to gather from.
    changed = (records[name].clone().scatter(merged["row"], merged[name]) for name in merged.drop("row", *_KEY).columns)
    is_kept = (~is_copied).scatter(best["row"], True)
    return records.with_columns(changed).filter(is_kept), dropped.drop("row")
