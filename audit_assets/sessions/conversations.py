"""Cuts the staged records into units of whole conversations, which is all that building events needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine.stage import Rows, Stage
from audit_assets.engine.staleness import stale_days
from audit_assets.engine.workers import Unit
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import RECORDS, TEXT_LOST
from audit_assets.lake.store import Store
from audit_assets.sessions.batches import scan_records, scan_threads
from audit_assets.sessions.events import build_events
from audit_assets.sessions.texts import TextFinder, Texts, not_in_payloads, write_spares
from audit_assets.sessions.threads import connected, in_memory, with_conversations
from audit_assets.tables.declaration import sparse

UNIT_RECORDS = 100_000
_FEW_BATCHES = 8
_OF_THREADS = ("thread", "conversation", "family", "is_named", "is_adopted", "is_superseded")


@dataclass(frozen=True)
class Conversations:
    threads: pl.DataFrame
    """Each with its `conversation`, and that conversation's `rank` in the output."""
    batches: set[str]
    texts: Texts

    def records(self, store: Store) -> pl.DataFrame:
        is_theirs = pl.col("thread").is_in(self.threads["thread"].implode())
        records = sparse(scan_records(store, self.batches).filter(is_theirs).collect()).rechunk()
        return self.texts.restored(store, records).join(self.threads, on="thread", how="left", maintain_order="left")


def conversations_on(lake: Lake, days: Sequence[date]) -> Iterator[Conversations]:
    """Every conversation that has a record on the days."""
    if not lake.manifest.batches:
        return
    is_wanted = pl.col("day").is_in(list(days))
    index = scan_threads(lake.store, lake.manifest.batches).drop("agent", "service", "user_id", "kept_as")
    if lake.manifest.of(RECORDS).keys() <= set(days):
        threads = with_conversations(in_memory(index))
    else:
        seeds = index.filter(is_wanted).select("thread", "session_id").unique().collect(engine="streaming")
        threads = with_conversations(connected(index, seeds))
    yield from units_of(lake, threads.with_columns(is_wanted=is_wanted))


def units_of(lake: Lake, threads: pl.DataFrame) -> Iterator[Conversations]:
    """The families that have a thread which `is_wanted`, cut so that each unit reads few batches."""
    conversations = (
        threads.group_by("family", "conversation")
        .agg(
            pl.col("first_ts", "day", "batch").min(),
            pl.col("records").cast(pl.Int64).sum(),
            pl.col("is_wanted").any(),
        )
        .filter(pl.col("is_wanted").any().over("family"))
        .with_columns(pl.col("first_ts", "day", "batch").min().over("family"))
    )
    finder, threads = TextFinder(lake), threads.select(*_OF_THREADS, "batch", "day", "session_id", "trace_id")
    batches_read = partial(_batches_read, threads)
    places = _in_units(conversations, "first_ts")
    # Where many hosts each log their own sessions all day, any stretch of time is in a great many batches.
    if batches_read(places) > _FEW_BATCHES * places["unit"].n_unique():
        places = min(places, _in_units(conversations, "day", "batch", "first_ts"), key=batches_read)
    placed = threads.join(places, on="conversation")
    for _, unit in sorted(placed.partition_by("unit", as_dict=True, include_key=False).items()):
        own = unit.select(*_OF_THREADS, "rank").unique("thread")
        yield Conversations(own, set(unit["batch"].unique()), finder.of(unit))


def _in_units(conversations: pl.DataFrame, *order: str) -> pl.DataFrame:
    records = pl.col("records")
    even_size = records.sum() // (records.sum() // UNIT_RECORDS + 1) + 1
    placed = conversations.sort(*order, "family", "conversation").with_columns(unit=records.cum_sum() // even_size)
    return placed.select("conversation", pl.col("unit").min().over("family"), rank=pl.int_range(pl.len()))


def _batches_read(threads: pl.DataFrame, places: pl.DataFrame) -> int:
    reads = threads.lazy().join(places.lazy(), on="conversation").select("unit", "batch").unique()
    return len(reads.collect(engine="streaming"))


def event_units(settings: Settings, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[Unit[Rows]]:
    due = stale_days(lake, stage, settings.first_day, also=days)
    builds, sealed = {day: due[day] for day in days}, sorted(lake.manifest.sealed_for(TEXT_LOST).keys() & days)
    return (partial(_events_of, each, settings, lake.timezone, builds, sealed) for each in conversations_on(lake, days))


def _events_of(
    unit: Conversations, settings: Settings, timezone: str, builds: Mapping[date, str], sealed: list[date], store: Store
) -> Rows:
    """`builds` has the fingerprint of each day that is being built."""
    records = unit.records(store)
    built = build_events(records, settings, timezone)
    spare = not_in_payloads(records, built["payloads"].filter(~pl.col("date").is_in(sealed)), unit.texts.salt)
    write_spares(store, spare.filter(pl.col("day").is_in(list(builds))), builds)
    return built
