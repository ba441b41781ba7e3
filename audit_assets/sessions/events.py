"""From staged records to the `events`, `payloads` and `record_counts` tables."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import polars as pl

from audit_assets.config import Masking, Settings
from audit_assets.masking.hashing import digest, in_hex, keyed_digest
from audit_assets.masking.masker import Masker
from audit_assets.pricing.sellers import name_sellers
from audit_assets.sessions.copies import drop_copies, match_by_content, tell_apart
from audit_assets.sessions.cross_log_calls import merge_observations
from audit_assets.sessions.error_classes import describe_failures
from audit_assets.sessions.inheritance import carry_into_later_parts, inherit, link_parents
from audit_assets.sessions.log_events import join_log_events
from audit_assets.sessions.models import name_models
from audit_assets.sessions.ordering import in_order, number_sessions, number_tasks, number_turns
from audit_assets.sessions.pairing import pair_calls
from audit_assets.sessions.restarts import number_runs, split_by_file, split_by_user
from audit_assets.sessions.sealing import after_sealed, is_sealed
from audit_assets.sessions.usage import billable, split_iterations
from audit_assets.sessions.wrapped_calls import count_once
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.expressions import is_kind, is_span
from audit_assets.tables.vocabulary import NAMING, Kind

_DAY = re.compile(r"(?<![0-9A-Za-z])(?:year=)?(20\d\d)([-/_]?)(?:month=)?(\d\d)\2(?:day=)?(\d\d)(?![0-9a-z])")
# Results are often named after a model, whose own name ends in the day of its release.
_DATED_MODEL = re.compile(
    r"(?i)(?<![a-z])(?:gpt-?\d|o[134]|(?:claude-\d|opus|sonnet|haiku))[a-z\d.]*(?:-[a-z]+|-\d{1,2})*-20\d\d-?\d\d-?\d\d"
)


_LAYERS = {
    "planning": (Kind.INTENT, Kind.PLAN, Kind.DECISION),
    "tool": (Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.MEMORY_READ, Kind.MEMORY_WRITE, Kind.FALLBACK),
    "reasoning": (Kind.LLM_CALL, Kind.THOUGHT),
    "output": (Kind.RESPONSE, Kind.PROGRESS),
}
_FATES = ("used", "duplicates", "too_early", "too_late")

plain_event_id = digest(pl.concat_str(in_hex("record_id"), "restart", "conversation", separator=" "))


def day_in_path(path: str) -> date | None:
    """The last, if it has several."""
    for year, _, month, day in reversed(_DAY.findall(_DATED_MODEL.sub("", path))):
        with suppress(ValueError):
            return date(int(year), int(month), int(day))
    return None


def _mark_undated(events: pl.DataFrame) -> pl.DataFrame:
    """Add `is_undated`. Such a session is filed under its file's own time, which a copy or a download resets."""
    untimed = events["source_file"].filter(events["ts"].is_null()).unique()
    if untimed.is_empty():
        return events.with_columns(is_undated=False)
    has_day = pl.col("source_file").is_in([path for path in untimed if day_in_path(path)])
    return events.with_columns(is_undated=~(pl.col("ts").is_not_null() | has_day).any().over("session"))


class Sessionized(NamedTuple):
    events: pl.DataFrame
    numbered: pl.DataFrame
    """The records that were considered, copies too, each with its `run`."""
    others: list[tuple[str, pl.DataFrame]]
    """The records that are in none of the events, by their fate."""


def build_events(records: pl.DataFrame, settings: Settings, timezone: str) -> dict[str, pl.DataFrame]:
    """`records` holds whole conversations, each with its `conversation` name and its `rank` in the output."""
    events, _, others = sessionize(records, settings, timezone)
    events = described(events, settings)
    return {
        "events": _fill_defaults(split_iterations(events)),
        "payloads": events.select("date", "event_id", "session_id", "agent", "kept_as", *TEXT_NAMES).filter(
            pl.any_horizontal(pl.col(TEXT_NAMES).is_not_null())
        ),
        "record_counts": _count_records(events, others),
    }


def described(events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return (
        events.pipe(name_models)
        .pipe(_mark_undated)
        .pipe(number_turns)
        .pipe(number_tasks)
        .pipe(inherit)
        .pipe(describe_as_masked, settings)
        .pipe(_identify, settings)
    )


def sessionize(records: pl.DataFrame, settings: Settings, timezone: str) -> Sessionized:
    is_excluded = (pl.col("day") < (settings.first_day or date.min)) & ~is_sealed
    considered = records.filter(~is_excluded, ~pl.col("is_late")).with_columns(first_day="day")
    is_naming = pl.col("operation").eq_missing(NAMING)
    if not (names := considered.filter(is_naming)).is_empty():
        considered = considered.filter(~is_naming)
    superseded = considered.filter("is_superseded", ~is_sealed)
    numbered = number_records(considered.filter(~pl.col("is_superseded") | is_sealed))
    kept, copies = drop_copies(numbered)
    live, remarks = after_sealed(kept)
    events = (
        pair_calls(live)
        .pipe(_name_subagents, names)
        .pipe(name_sellers)
        .pipe(in_order)
        .pipe(number_sessions, settings.sessions.max_days, timezone)
        .pipe(link_parents)
        .pipe(join_log_events)
        .pipe(_measure_skew)
        .pipe(count_once)
        .pipe(merge_observations)
        .pipe(carry_into_later_parts, kept)
    )
    late = records.filter(~is_excluded, "is_late")
    is_known = late["record_id"].is_in(kept["record_id"].implode()) if len(late) else pl.lit(False)
    others = [
        *(("used", kept.filter(is_sealed)), ("duplicates", copies), ("too_early", records.filter(is_excluded))),
        *(("duplicates", late.filter(is_known)), ("too_late", late.filter(~is_known)), ("too_late", remarks)),
        *(("duplicates", superseded), ("used", names)),
    ]
    return Sessionized(events, numbered, others)


def number_records(records: pl.DataFrame) -> pl.DataFrame:
    """Give each record its `run`, and the `record_id` that it shares with its copies."""
    return (
        billable(records)
        .pipe(number_runs)
        .pipe(split_by_file)
        .pipe(tell_apart)
        .pipe(match_by_content)
        .pipe(split_by_user)
    )


def _name_subagents(events: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """Until then, a subagent goes by its id."""
    if names.is_empty():
        return events
    key = ["conversation", "subagent"]
    named = events.select(key).join(
        names.group_by(key).agg(pl.col("name").min()), on=key, how="left", maintain_order="left"
    )
    return events.with_columns(subagent=pl.coalesce(named["name"], "subagent"))


def _measure_skew(events: pl.DataFrame) -> pl.DataFrame:
    lead_ms = (pl.col("ts").gather("parent_row") - pl.col("ts")).dt.total_microseconds() / 1000
    before_parent = pl.when(is_span, lead_ms > 0).then(lead_ms)
    return events.with_columns(clock_skew_ms=pl.max_horizontal("clock_skew_ms", before_parent))


def describe_as_masked(events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Personal data that `payloads` may keep must not reach a template, or change a class."""
    if not (events["kept_as"] == "full").any():
        return describe_failures(events, settings.errors)
    messages, masker = events.select("error", "output"), Masker(Masking(settings.masking.personal_data))
    return describe_failures(events.with_columns(map(masker.mask, messages)), settings.errors).with_columns(messages)


def _identify(events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Records that share an identity but no conversation never meet as copies. Each is an event of its own."""
    event_id = plain_event_id
    if settings.text_key != settings.hash_key:
        # A record's id is a hash of ids or content that the pseudonym is there to hide.
        hides = pl.any_horizontal(pl.col("conversation", "user_id").str.starts_with("anon-"))
        event_id = pl.coalesce(keyed_digest(pl.when(hides).then(event_id), settings.text_key), event_id)
    return events.with_columns(event_id=event_id).with_columns(parent_id=pl.col("event_id").gather("parent_row"))


def _fill_defaults(events: pl.DataFrame) -> pl.DataFrame:
    is_model_call = is_kind(Kind.LLM_CALL)
    return events.with_columns(
        layer=pl.coalesce("layer", *(pl.when(is_kind(*kinds)).then(pl.lit(layer)) for layer, kinds in _LAYERS.items())),
        context_tokens=pl.coalesce(
            "context_tokens", pl.when(is_model_call).then(pl.coalesce("request_tokens", "input_tokens"))
        ),
        context_hash=pl.coalesce("context_hash", pl.when(is_model_call).then("input_hash")),
    )


def _count_records(events: pl.DataFrame, others: list[tuple[str, pl.DataFrame]]) -> pl.DataFrame:
    """Counted from the finished events, so that a record lost on the way shows as missing."""
    ends = events.select(day="end_day", source_file="end_source_file").drop_nulls()
    fates = (("used", events), ("used", ends), *others)
    return (
        pl.concat(rows.select("source_file", date="day").with_columns(fate=pl.lit(fate)) for fate, rows in fates)
        .group_by("date", "source_file")
        .agg((pl.col("fate") == fate).sum().alias(fate) for fate in _FATES)
        .sort("date", "source_file")
    )


def total_record_counts(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("date", "source_file").sum().sort("date", "source_file")
