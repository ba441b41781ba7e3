"""From staged records to the `events`, `payloads` and `record_counts` tables."""

import polars as pl

from audit_assets.config import Errors
from audit_assets.governance.hashing import digest
from audit_assets.sessions.attempts import number_tasks
from audit_assets.sessions.copies import drop_copies
from audit_assets.sessions.error_classes import describe_failures
from audit_assets.sessions.family import link_parents
from audit_assets.sessions.inheritance import inherit
from audit_assets.sessions.ordering import in_order, number_sessions, number_turns
from audit_assets.sessions.pairing import pair_calls
from audit_assets.sessions.restarts import number_runs
from audit_assets.sessions.usage import count_once
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

_LAYERS = {
    "planning": (Kind.INTENT, Kind.PLAN, Kind.DECISION),
    "tool": (Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.MEMORY_READ, Kind.MEMORY_WRITE, Kind.FALLBACK),
    "reasoning": (Kind.LLM_CALL, Kind.THOUGHT),
    "output": (Kind.RESPONSE, Kind.PROGRESS),
}


def build_events(
    records: pl.DataFrame, excluded: pl.DataFrame, errors: Errors, max_days: int, timezone: str
) -> dict[str, pl.DataFrame]:
    """`records` holds whole conversations, each with its `conversation` name and its `rank` in the output."""
    kept, copies = drop_copies(number_runs(records.with_columns(first_day="day")))
    events = (
        pair_calls(kept)
        .pipe(in_order)
        .pipe(link_parents)
        .pipe(_measure_skew)
        .pipe(count_once)
        .pipe(number_sessions, max_days, timezone)
        .pipe(number_turns)
        .pipe(number_tasks)
        .pipe(inherit)
        .pipe(describe_failures, errors)
        .pipe(_identify)
        .pipe(_fill_defaults)
    )
    return {
        "events": events,
        "payloads": events.select(
            "date", "event_id", "session_id", "agent", *TEXT_NAMES, kept_as=pl.lit("masked")
        ).filter(pl.any_horizontal(pl.col(TEXT_NAMES).is_not_null())),
        "record_counts": _count_records(events, copies, excluded),
    }


def _measure_skew(events: pl.DataFrame) -> pl.DataFrame:
    lead_ms = (pl.col("ts").gather("parent_row") - pl.col("ts")).dt.total_microseconds() / 1000
    before_parent = pl.when(pl.col("instrumentor").is_not_null(), lead_ms > 0).then(lead_ms)
    return events.with_columns(clock_skew_ms=pl.max_horizontal("clock_skew_ms", before_parent))


def _identify(events: pl.DataFrame) -> pl.DataFrame:
    after_restart = pl.when(pl.col("restart") > 0).then(pl.format("{} {}", "record_id", "restart"))
    return events.with_columns(event_id=pl.coalesce(digest(after_restart), "record_id")).with_columns(
        parent_id=pl.col("event_id").gather("parent_row")
    )


def _fill_defaults(events: pl.DataFrame) -> pl.DataFrame:
    is_model_call = is_kind(Kind.LLM_CALL)
    return events.with_columns(
        layer=pl.coalesce("layer", *(pl.when(is_kind(*kinds)).then(pl.lit(layer)) for layer, kinds in _LAYERS.items())),
        context_tokens=pl.coalesce("context_tokens", pl.when(is_model_call).then("input_tokens")),
        context_hash=pl.coalesce("context_hash", pl.when(is_model_call).then("input_hash")),
    )


def _count_records(events: pl.DataFrame, copies: pl.DataFrame, excluded: pl.DataFrame) -> pl.DataFrame:
    """Counted from the finished events, so that a record lost on the way shows as missing."""
    ends = events.select(day="end_day", source_file="end_source_file").drop_nulls()
    fates = (("used", events), ("used", ends), ("duplicates", copies), ("excluded", excluded))
    return (
        pl.concat(rows.select("source_file", date="day").with_columns(fate=pl.lit(fate)) for fate, rows in fates)
        .group_by("date", "source_file")
        .agg((pl.col("fate") == fate).sum().alias(fate) for fate in ("used", "duplicates", "excluded", "late"))
    )
