"""Cuts the work of a stage that reads tables into units of bounded size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from audit_assets.engine.stage import Input, Rows, Stage
from audit_assets.engine.staleness import input_days
from audit_assets.engine.workers import Unit
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import Lake
from audit_assets.lake.scope import Scope
from audit_assets.lake.store import Store
from audit_assets.tables.declaration import rounded

UNIT_EVENTS = 500_000

_in_session = pl.col("session_id").is_not_null()


class Shard(NamedTuple):
    """A run of whole sessions in a day's `events`. The first shard also has all the events of no session."""

    first_row: int
    rows: int


@dataclass(frozen=True)
class TableUnit:
    table: str
    compute: Callable[..., pl.DataFrame]
    days: Sequence[date]
    files: Mapping[str, Sequence[str]]
    """By input table."""
    shard: Shard | None = None
    sharded: Sequence[str] = ()
    """The inputs, besides `events`, of which it needs only the shard's sessions."""

    def __call__(self, store: Store) -> Rows:
        inputs = {table: store.scan(files, TABLES[table].schema) for table, files in self.files.items()}
        if self.shard:
            events = inputs["events"].slice(*self.shard).filter(_in_session)
            if self.sharded:
                sessions = events.select(pl.col("session_id").unique()).collect().to_series().implode()
                inputs |= {table: inputs[table].filter(pl.col("session_id").is_in(sessions)) for table in self.sharded}
            is_first = self.shard.first_row == 0
            inputs["events"] = pl.concat([events, inputs["events"].filter(~_in_session)]) if is_first else events
        rows = self.compute(**inputs).filter(pl.col("date").is_in(self.days))
        return {self.table: rounded(rows)}


def table_units(
    compute: Callable[..., pl.DataFrame], lake: Lake, stage: Stage, days: Sequence[date]
) -> Iterator[Unit[Rows]]:
    """For a pure function of the stage's inputs. Small days go together, and a big day's sessions go apart."""
    wanted = {source.table: input_days(lake.manifest, stage, source, days) for source in stage.inputs}
    sharded = [source.table for source in stage.inputs if source.table != "events" and not source.by_when_it_happened]
    for group in [list(days)] if stage.reads_whole_lake else lake.manifest.in_groups("events", days, UNIT_EVENTS):
        files = {
            table: lake.files(table, (filed for day in group for filed in by_day[day]))
            for table, by_day in wanted.items()
        }
        for shard in shards_of(lake, group[0], UNIT_EVENTS) if stage.group == "sessions" else [None]:
            yield TableUnit(stage.name, compute, group, files, shard, sharded)


def shards_of(lake: Lake, day: date, most_events: int) -> Sequence[Shard | None]:
    total = built.rows if (built := lake.manifest.of("events").get(day)) else 0
    if total <= most_events:
        return [None]
    size = total / (total // most_events + 1)
    starts = lake.scan("events", [day]).select("seq").with_row_index().filter(seq=1)
    cuts = starts.group_by(shard=pl.col("index") // size).agg(pl.col("index").min()).filter(pl.col("shard") > 0)
    ends = [*cuts.collect(engine="streaming")["index"].sort(), total]
    return [Shard(first, end - first) for first, end in zip([0, *ends], ends, strict=False)]


def table_stage(group: str, compute: partial[pl.DataFrame], *inputs: Input, also: str = "", **more: Any) -> Stage:
    """The stage for a function that is named after its table. The arguments bound to it are its settings."""
    units, settings = partial(table_units, compute), (compute.keywords, also)
    return Stage((compute.func.__name__,), group, inputs, units, settings, compute=compute, **more)


def summarized(stages: Sequence[Stage], scope: Scope, table: str) -> pl.LazyFrame | None:
    """The scope's days of a table of totals, as its stage would build them if the lake had only the scope's rows."""
    stage = next((each for each in stages if each.name == table), None)
    if stage is None or stage.compute is None or stage.group not in ("metrics", "findings"):
        return None
    manifest, declared = scope.lake.manifest, TABLES[table]
    days = [day for day in manifest.days_reaching("events") if scope.since <= day <= scope.until]
    wanted = {source.table: input_days(manifest, stage, source, days) for source in stage.inputs}
    parts = [pl.DataFrame(schema=declared.schema)]
    for group in manifest.in_groups("events", days, UNIT_EVENTS):
        inputs = {
            name: scope.narrowed(name, {filed for day in group for filed in by_day[day]})
            for name, by_day in wanted.items()
        }
        parts.append(declared.conform(stage.compute(**inputs).filter(pl.col("date").is_in(group))))
    return pl.concat(parts).lazy()
