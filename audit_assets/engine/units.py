"""Cuts the work of a stage that reads tables into units of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from audit_assets.engine.shards import Tables, in_no_shard, shards_of
from audit_assets.engine.stage import Gathering, Input, Rows, Spread, Stage
from audit_assets.engine.staleness import input_days
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import Lake
from audit_assets.lake.store import Store
from audit_assets.tables.declaration import Table, rounded

UNIT_ROWS = 500_000

Compute = Callable[..., pl.DataFrame]
Combine = Callable[[pl.LazyFrame], pl.DataFrame]


@dataclass(frozen=True)
class TableUnit:
    table: str
    compute: Compute
    days: Sequence[date]
    files: Mapping[str, Sequence[str]]
    """By input table."""
    shard: Callable[[Tables], Tables] = dict
    """Picks its rows from those files."""

    def __call__(self, store: Store) -> Rows:
        return {self.table: rounded(self.unrounded(store))}

    def unrounded(self, store: Store) -> pl.DataFrame:
        inputs = self.shard({table: store.scan(files, TABLES[table].schema) for table, files in self.files.items()})
        return self.compute(**inputs).filter(pl.col("date").is_in(self.days))


class DayGroup(NamedTuple):
    """Days that are built together."""

    days: list[date]
    reads: Mapping[str, set[date]]
    """The days of each input."""
    is_big: bool
    """It reads a day that is too big for one unit."""

    def unit(self, compute: Compute, lake: Lake, stage: Stage) -> TableUnit:
        files = {table: lake.files(table, days) for table, days in self.reads.items()}
        return TableUnit(stage.name, compute, self.days, files)


def day_groups(lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[DayGroup]:
    """Small days go together."""
    manifest = lake.manifest
    wanted = {source.table: input_days(manifest, stage, source, days) for source in stage.inputs}
    biggest = max(wanted, key=lambda table: manifest.rows(table, days))
    for group in [list(days)] if stage.reads_whole_lake else manifest.in_groups(biggest, days, UNIT_ROWS):
        reads = {table: {filed for day in group for filed in by_day[day]} for table, by_day in wanted.items()}
        is_big = any(manifest.rows(table, [day]) > UNIT_ROWS for table, filed in reads.items() for day in filed)
        yield DayGroup(group, reads, is_big)


def day_units(compute: Compute, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[TableUnit]:
    """For a function whose inputs are small however much happened."""
    return (group.unit(compute, lake, stage) for group in day_groups(lake, stage, days))


def session_units(compute: Compute, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[TableUnit]:
    """For a function that gives each session's rows from that session's own."""
    sharded = [source.table for source in stage.inputs if not source.by_when_it_happened]
    for group in day_groups(lake, stage, days):
        if not group.is_big:
            yield group.unit(compute, lake, stage)
            continue
        for day in group.days:
            whole = next(day_units(compute, lake, stage, [day]))
            yield replace(whole, shard=partial(in_no_shard, sharded))
            yield from (replace(whole, shard=each) for each in shards_of(lake, day, sharded, UNIT_ROWS))


def _total_units(
    subtotal: Compute, combine: Combine, spread: Spread | None, lake: Lake, stage: Stage, days: Sequence[date]
) -> Iterator[TableUnit | Gathering]:
    sharded = [source.table for source in stage.inputs if "session_id" in TABLES[source.table].schema]
    for group in day_groups(lake, stage, days):
        if not group.is_big:
            yield group.unit(partial(_total, subtotal, combine), lake, stage)
            continue
        whole = group.unit(subtotal, lake, stage)
        parts = [replace(whole, shard=partial(in_no_shard, sharded))]
        for day in sorted(set().union(*group.reads.values())):
            read = [table for table in sharded if day in group.reads[table]]
            files = {table: lake.files(table, [day] if table in read else []) for table in group.reads}
            parts += [replace(whole, files=files, shard=each) for each in shards_of(lake, day, read, UNIT_ROWS)]
        yield Gathering([part.unrounded for part in parts], partial(_combined, stage.name, combine), spread)


def _total(subtotal: Compute, combine: Combine, **inputs: pl.LazyFrame) -> pl.DataFrame:
    return combine(subtotal(**inputs).lazy())


def _combined(table: str, combine: Combine, subtotals: pl.LazyFrame) -> Rows:
    return {table: rounded(combine(subtotals))}


def table_stage(
    group: str,
    cut: Callable[[Compute, Lake, Stage, Sequence[date]], Iterable[TableUnit]],
    compute: partial[pl.DataFrame],
    *inputs: Input,
    also: str = "",
    **more: Any,
) -> Stage:
    """The stage for a function that is named after its table. The arguments bound to it are its settings."""
    settings = (compute.keywords, also)
    return Stage(
        (compute.func.__name__,), group, inputs, partial(cut, compute), settings, compute=compute, is_pure=True, **more
    )


def total_stage(
    group: str,
    table: Table,
    subtotal: partial[pl.DataFrame],
    combine: Combine,
    *inputs: Input,
    spread: Spread | None = None,
    **more: Any,
) -> Stage:
    """The stage for totals over sessions. `subtotal` is given any whole sessions, and `combine` all of its rows."""
    units, compute = partial(_total_units, subtotal, combine, spread), partial(_total, subtotal, combine)
    settings = (subtotal.keywords, getattr(combine, "keywords", {}))
    return Stage((table.name,), group, inputs, units, settings, compute=compute, is_pure=True, **more)
