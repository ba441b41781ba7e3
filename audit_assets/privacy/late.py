"""Deals with new records of sealed sessions: copies, the ends of unfinished calls, and those that are too late."""

from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import Lake
from audit_assets.lake.publish import Publication, chunks_of, edit_day
from audit_assets.lake.seals import SEALS, discard_old_seals, keep_frame
from audit_assets.masking.hashing import keyed_digest
from audit_assets.pricing.sellers import name_sellers
from audit_assets.privacy.policy import Policy, as_hashes, kept_strictness, with_expiry
from audit_assets.sessions.batches import Revision, scan_records
from audit_assets.sessions.conversations import units_of
from audit_assets.sessions.copies import drop_copies
from audit_assets.sessions.events import describe_as_masked, number_records, plain_event_id
from audit_assets.sessions.inheritance import OF_THE_RUN
from audit_assets.sessions.ordering import conversation_of_session, in_order, number_of_session
from audit_assets.sessions.pairing import FROM_THE_START, pair_calls
from audit_assets.sessions.repricing import settle_day
from audit_assets.sessions.sealing import copies_of_sealed, is_sealed, marked_late, sealed, too_late
from audit_assets.sessions.threads import connected, with_conversations
from audit_assets.sessions.usage import USAGE
from audit_assets.tables.events import EVENTS, TEXT_NAMES
from audit_assets.tables.expressions import (
    day_of,
    failure_or_success,
    first_known,
    has_tokens,
    is_failed,
    is_kind,
    is_unfinished,
)
from audit_assets.tables.vocabulary import Kind

# The table has these right already, from the start or from the session.
_SETTLED = {*FROM_THE_START, *OF_THE_RUN, "event_id", "session_id", "kind", "intent", "task_id", "subagent"}


_CALLS = {
    "events": ("name", is_kind(Kind.LLM_CALL)),
    "llm_calls": ("model", pl.lit(True)),
    "tool_calls": ("tool", pl.lit(False)),
}
"""For each table, the column that names a call, and whether it is a model's."""


def late_ends(
    numbered: pl.DataFrame, is_new: pl.Expr, unfinished: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What the new ends say of each `event_id`, and `sealed_as` for each `copy_id` of theirs.

    `numbered` holds whole conversations, and `unfinished` the tables' unfinished calls.
    """
    # Null for false, so that a pair has expired if either half has.
    numbered = numbered.with_columns(is_expired=pl.when("is_expired").then(True))
    halves = drop_copies(numbered)[0].drop_nulls("phase")
    starts = _unfinished_starts(halves.filter(is_sealed), unfinished, settings)
    calls = pair_calls(pl.concat([halves.filter(~is_sealed), starts], how="diagonal"))
    ends = numbered.filter(is_new).select("run", "copy_id", end_record_id="record_id")
    calls = calls.filter(is_sealed).join(ends, on=["run", "end_record_id"], how="semi")
    numbers = calls.select("run", "end_record_id", "sealed_as").join(ends, on=["run", "end_record_id"])
    is_model_call = is_kind(Kind.LLM_CALL)
    calls = describe_as_masked(name_sellers(calls).with_row_index("row"), settings).with_columns(
        pl.when(is_model_call).then(pl.col(USAGE).exclude("reported_cost_usd")).name.keep(),
        name=pl.when(is_model_call).then("model").otherwise("name"),
        context_tokens=pl.coalesce("context_tokens", pl.when(is_model_call).then("input_tokens")),
    )
    stated = [name for name in EVENTS.schema if name in calls.columns and name not in _SETTLED]
    texts = pl.when(pl.col("is_expired").is_null()).then(pl.col(TEXT_NAMES)).name.keep()
    return calls.select("event_id", *stated, "kept_as", texts), numbers.select("copy_id", "sealed_as")


def _unfinished_starts(halves: pl.DataFrame, unfinished: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The sealed starts of the unfinished calls, with the `event_id`, `date` and `name` of each."""
    starts, taken = halves.filter(phase="start").drop("name"), ("event_id", "date", "name")
    # Which of the two it has depends on its session's user, whom the record need not name.
    ids = (plain_event_id, keyed_digest(plain_event_id, settings.text_key))
    found = [starts.with_columns(event_id=each).join(unfinished.select(taken), on="event_id") for each in ids]
    # The id is a hash of the session's name, which `forget` and masking may have changed since. Its place has not.
    place = ["named", "sealed_as", "is_model_call", "ts"]
    turn = pl.int_range(pl.len()).over(place)
    alone = in_order(pair_calls(halves).filter(is_unfinished)).select(
        "run",
        "record_id",
        "sealed_as",
        "ts",
        named=pl.coalesce("session_id", "conversation"),
        is_model_call=is_kind(Kind.LLM_CALL),
    )
    rows = unfinished.sort("seq").with_columns(
        named=conversation_of_session, sealed_as=number_of_session.cast(pl.Int64)
    )
    placed = alone.with_columns(turn=turn).join(rows.with_columns(turn=turn), on=[*place, "turn"], nulls_equal=True)
    found.append(starts.join(placed.select("run", "record_id", *taken), on=["run", "record_id"]))
    return (
        pl.concat(found)
        .unique("event_id", keep="first", maintain_order=True)
        .unique(["run", "record_id"], keep="first", maintain_order=True)
    )


def finished(rows: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """Rows of `events`, `llm_calls` or `tool_calls`, with what their ends say."""
    said = rows.select("event_id").join(ends.with_columns(has_ended=True), "event_id", "left", maintain_order="left")
    has_ended = said["has_ended"]
    rows = rows.with_columns(
        *(pl.coalesce(said[name], name) for name in said.drop("status").columns if name in rows.columns),
        status=pl.when(has_ended).then(said["status"]).otherwise("status"),
    )
    if "is_failure" in rows.columns:
        rows = rows.with_columns(is_failure=pl.when(has_ended).then(failure_or_success).otherwise("is_failure"))
    if "is_unpriced" not in rows.columns:
        return rows
    lacks_price = pl.col("cost_usd").is_null() & (has_tokens | ~is_failed)
    return rows.with_columns(is_unpriced=pl.when(has_ended).then(lacks_price).otherwise("is_unpriced"))


def seal_new_records(revision: Revision, index: pl.DataFrame, batches: set[str], settings: Settings) -> pl.DataFrame:
    """`index` has every conversation that the new `batches` touch. Returns it as it then is."""
    lake = revision.lake
    may_be_sealed = (pl.col("kept_as") == "hashes") & (pl.col("day") <= lake.manifest.sealed_through)
    if not index.select(may_be_sealed.any()).item():
        return index
    new = scan_records(lake.store, batches).select("copy_id").collect().to_series().implode()
    is_new = pl.col("copy_id").is_in(new) & ~is_sealed & ~pl.col("is_late")
    policy, is_totalled, late, numbers = Policy.of(lake, settings), _is_totalled(lake, index), [], []
    for unit in units_of(lake, with_conversations(index).with_columns(is_wanted=may_be_sealed)):
        records = unit.records(lake.store)
        copies = copies_of_sealed(records)
        is_fresh = is_new & ~pl.col("copy_id").is_in(copies["copy_id"].implode())
        numbered = number_records(records.filter(~pl.col("is_late")).with_columns(first_day="day"))
        numbered = with_expiry(numbered, policy.settings, lake.today(), "run")
        ends = _note_ends(lake, numbered, is_fresh, policy)
        others = numbered.filter(~pl.col("copy_id").is_in(ends["copy_id"].implode()))
        late.append(too_late(others, is_new, is_totalled))
        numbers += [copies, ends]
    is_late, sealed_as = pl.col("copy_id").is_in(pl.concat(late).implode()), pl.concat(numbers)
    revision.edit_records(batches, lambda records: sealed(marked_late(records, is_late), sealed_as))
    return connected(revision.index(), index)


def _is_totalled(lake: Lake, index: pl.DataFrame) -> pl.Expr:
    days = lake.manifest.of("llm_calls").keys() & lake.manifest.sealed_for("payloads").keys() & set(index["day"])
    totals = lake.scan("llm_calls", days).filter("is_aggregate")
    sessions = totals.select(pl.format("{} {}", number_of_session, conversation_of_session)).collect().to_series()
    return pl.format("{} {}", "sealed_as", "conversation").is_in(sessions.implode()).fill_null(False)


def _as_allowed(records: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """An end need not name its agent or its user, and is not tightened with its conversation until later."""
    if policy.is_uniform:
        return records
    is_forgotten = pl.col("user_id").is_in(policy.eraser.stand_ins).any().over("run")
    asked = pl.max_horizontal(policy.strictness("conversation", policy.settings.payloads), as_hashes(is_forgotten))
    return policy.tighten(policy.eraser.erase_own(records, is_forgotten & ~is_sealed), asked)


def _note_ends(lake: Lake, records: pl.DataFrame, is_new: pl.Expr, policy: Policy) -> pl.DataFrame:
    """Returns `sealed_as` by `copy_id` for the ends of sealed calls."""
    none = records.select("copy_id", "sealed_as").clear()
    start_days = records.filter(is_sealed, phase="start")["day"].unique()
    if start_days.is_empty() or records.filter(is_new, phase="end").is_empty():
        return none
    reaching = lake.manifest.days_reaching("events")
    days = {filed for day in start_days for filed in reaching.get(day, ())}
    unfinished = pl.concat(
        lake.scan(table, days)
        .filter(is_unfinished)
        .select("event_id", "date", "session_id", "seq", "ts", name=name, is_model_call=is_model_call)
        for table, (name, is_model_call) in _CALLS.items()
    ).collect()
    if unfinished.is_empty():
        return none
    unfinished = unfinished.unique("event_id", keep="first")
    ends, numbers = late_ends(_as_allowed(records, policy), is_new, unfinished, policy.settings)
    if not ends.is_empty():
        lake.manifest.late_ends.append(keep_frame(lake, ends))
    return numbers


def finish_sealed_calls(lake: Lake, settings: Settings) -> None:
    """Put the ends that have been noted into the tables. If it is stopped, the next run does it again."""
    manifest = lake.manifest
    for name in list(manifest.late_ends):
        for (day,), ends in lake.store.scan([f"{SEALS}/{name}"]).collect().group_by("date"):
            reached = {*manifest.later_days(day), *ends.select(day_of("ended_at", lake.timezone)).to_series()}
            manifest.of("events")[day].later_days = sorted(other for other in reached if other and other > day)
            # While a session has its events, its calls and totals are built from them.
            has_lost_events = day in manifest.sealed_for("events")
            for table in _CALLS if has_lost_events else ["events"]:
                edit_day(lake, TABLES[table], day, partial(finished, ends=ends))
            _add_texts(lake, day, ends)
            if has_lost_events:
                settle_day(lake, day, settings, ended=ends["event_id"])
        manifest.late_ends.remove(name)
        lake.commit()
        discard_old_seals(lake)


def _add_texts(lake: Lake, day: date, ends: pl.DataFrame) -> None:
    """A call whose start had no text has no row yet."""
    texts = ends.select("event_id", "kept_as", *TEXT_NAMES).filter(pl.any_horizontal(pl.col(TEXT_NAMES).is_not_null()))
    if texts.is_empty():
        return
    has_ended = pl.col("event_id").is_in(texts["event_id"].implode())
    old = lake.scan("payloads", [day]).filter(has_ended).select(texts.columns).collect()
    merged = (
        pl.concat([old, texts])
        .group_by("event_id")
        .agg(pl.col("kept_as").sort_by(kept_strictness).first(), *map(first_known, TEXT_NAMES))
    )
    events = lake.scan("events", [day]).filter(has_ended).select("date", "event_id", "session_id", "agent").collect()
    built_from = {day: lake.manifest.of("payloads")[day].built_from}
    publication = Publication(lake, TABLES["payloads"], [day])
    for rows in chunks_of(lake, "payloads", day):
        publication.add(rows.filter(~has_ended))
    publication.add(events.join(merged, on="event_id", maintain_order="left"))
    publication.prepare()
    lake.commit()
    publication.publish(built_from)
    lake.commit()
