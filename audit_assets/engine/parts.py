"""Runs a stage's units, which leave their rows in storage as parts. A small stage may do so before its turn."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from audit_assets.engine.checks import first_changed
from audit_assets.engine.gathering import last_round
from audit_assets.engine.run import Run
from audit_assets.engine.stage import Reach, Rows, Stage
from audit_assets.engine.staleness import days_read, due_days
from audit_assets.engine.workers import Unit
from audit_assets.errors import AuditError
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.publish import Part, write_parts
from audit_assets.lake.seals import seal_lists, unsealed
from audit_assets.lake.store import Store

# Bigger stages keep every core busy, and two at once would take twice the memory.
_MOST_ROWS_AHEAD = 1_000_000


class Built(NamedTuple):
    parts: list[Part]
    days_reached: list[tuple[date, date]]


def build_parts(run: Run, stage: Stage, days: list[date]) -> list[Built]:
    seals = {table: seal_lists(run.lake, stage.needs(table), days) for table in stage.outputs}
    units = [unit for work in stage.units(run.lake, stage, days) for unit in last_round(run.workers, work)]
    build = partial(_build, days, seals, stage.reach, len(units) > 1)
    return list(run.workers.map([partial(build, unit) for unit in units]))


def _build(
    days: list[date],
    seals: Mapping[str, Mapping[date, str]],
    reach: Reach | None,
    is_shard: bool,
    unit: Unit[Rows],
    store: Store,
) -> Built:
    """Rows go to storage where they were built, so only their names travel."""
    built = unit(store)
    parts = [
        part
        for table, rows in built.items()
        for part in write_parts(store, TABLES[table], unsealed(store, rows, seals[table]), days, is_shard)
    ]
    return Built(parts, reach(built) if reach else [])


class Lookahead:
    """Builds the parts of later stages on a second thread. They are still published and checked in turn."""

    def __init__(self, run: Run) -> None:
        self._run, self._thread = run, ThreadPoolExecutor(1)
        self._seen: set[str] = set()
        self._begun: dict[str, tuple[Mapping[date, str], Future[list[Built]]]] = {}

    def begin(self, waiting: Sequence[Stage]) -> None:
        """The first of them is about to have its turn."""
        run, unbuilt = self._run, {table for stage in waiting for table in stage.outputs}
        if run.workers.count < 2 or run.settings.scheduler:
            return
        # The last first, since the main thread works from the first.
        for stage in reversed(waiting[1:]):
            if (
                stage.is_pure
                and stage.name not in self._seen
                and unbuilt.isdisjoint(each.table for each in stage.inputs)
            ):
                self._seen.add(stage.name)
                # A file that is missing or changed is for the stage's own turn to report.
                with suppress(AuditError):
                    self._begin(stage)

    def _begin(self, stage: Stage) -> None:
        lake = self._run.lake
        due = due_days(lake, stage, self._run.settings.first_day)
        read = days_read(lake.manifest, stage, sorted(due))
        is_small = sum(lake.manifest.rows(table, days) for table, days in read.items()) < _MOST_ROWS_AHEAD
        if due and is_small and not any(first_changed(lake, table, days) for table, days in read.items()):
            self._begun[stage.name] = due, self._thread.submit(build_parts, self._run, stage, sorted(due))

    def parts(self, stage: Stage, due: Mapping[date, str]) -> list[Built]:
        """What was begun counts only if the stage's inputs are still as they were."""
        if begun := self._begun.pop(stage.name, None):
            was_due, work = begun
            if not work.cancel() and was_due == due:
                return work.result()
        return build_parts(self._run, stage, sorted(due))

    def close(self) -> None:
        """Nothing may be written once the lock is released."""
        self._thread.shutdown(cancel_futures=True)
