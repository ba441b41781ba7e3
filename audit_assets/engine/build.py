"""Brings days of one stage up to date: has their parts built, publishes them, and checks them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import date

import polars as pl

from audit_assets.engine import units
from audit_assets.engine.checks import all_results, files_intact, in_words, is_failure, require_intact
from audit_assets.engine.parts import Built, Lookahead, build_parts
from audit_assets.engine.run import Progress, Run, Step, silent
from audit_assets.engine.stage import ALERT_GROUP, Stage
from audit_assets.engine.staleness import days_read, due_days
from audit_assets.errors import CheckFailedError
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.journal import note
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import EVENTS_LOST, RECORDS, Manifest, Partition
from audit_assets.lake.publish import Publication, chunks_of
from audit_assets.lake.seals import is_listed, seal_lists
from audit_assets.lake.store import in_threads
from audit_assets.tables.journal import QUALITY_CHECKS

_QUICK_ROWS = 100_000


def update(
    run: Run, stage: Stage, due: Mapping[date, str], also_checked: Iterable[date] = (), ahead: Lookahead | None = None
) -> pl.DataFrame:
    """Build the days that are due, each to its fingerprint. Returns the results of the stage's checks."""
    lake = run.lake
    inputs = days_read(lake.manifest, stage, sorted(due))
    rows_in = sum(lake.manifest.rows(table, days) for table, days in inputs.items())
    with run.step(stage.name, has_work=bool(due), is_quick=rows_in < _QUICK_ROWS) as step:
        stage.before(run)
        if due:
            for table in inputs.keys() & TABLES.keys():
                require_intact(lake, table, inputs[table])
            _publish(lake, stage, due, ahead.parts(stage, due) if ahead else build_parts(run, stage, sorted(due)))
        _measure(step, lake.manifest, stage, inputs, sorted(due))
        days = {*due, *also_checked}
        results = all_results(check.results(lake, days) for check in stage.checks if days)
        note(lake, QUALITY_CHECKS, results)
        # No build mends a day that has lost events, so it must not stop every later run.
        failures = results.filter(is_failure, ~pl.col("date").is_in(list(lake.manifest.sealed_for(EVENTS_LOST))))
        _mark_dirty(lake.manifest, stage, failures["date"])
        for first in failures.head(1).to_dicts():
            step.error = f"Check {first['check_name']} failed on {first['table_name']}: {in_words(first)}"
        if not step.error:
            stage.after(run)
        if days:
            lake.save_point()
    return results


def stop_if_failed(run: Run) -> None:
    """After `update`, so that nothing is built from a day that failed a check."""
    if problem := run.steps[-1].error:
        raise CheckFailedError(f"{problem}. Later tables were not updated.")


def _mark_dirty(manifest: Manifest, stage: Stage, days: Iterable[date]) -> None:
    """Make the days stale, so that the next run builds and checks them again."""
    for table in stage.outputs:
        for day in manifest.of(table).keys() & set(days):
            manifest.of(table)[day].mark_dirty()


def _publish(lake: Lake, stage: Stage, fingerprints: Mapping[date, str], results: Sequence[Built]) -> None:
    days = sorted(fingerprints)
    corrupt = {
        table: mended
        for table in stage.outputs
        if (mended := [day for day, built in lake.manifest.of(table).items() if built.is_corrupt and day in days])
    }
    publications = {table: Publication(lake, TABLES[table], days, stage.merges.get(table)) for table in stage.outputs}
    seals = {table: seal_lists(lake, stage.needs(table), days) for table in stage.outputs}
    for table, publication in publications.items():
        _keep_sealed_rows(lake, table, seals[table], publication)
    # A sealed session is not built again, and still reaches as far as it did.
    later_days = {day: set(lake.manifest.later_days(day) if day in seals[stage.name] else ()) for day in days}
    for built in results:
        for part in built.parts:
            publications[part.table].add_part(part)
        for day, reached in built.days_reached:
            later_days.get(day, set()).add(reached)
    in_threads(Publication.prepare, publications.values())
    if any(publication.has_dirty_days for publication in publications.values()):
        lake.commit()
    for publication in publications.values():
        publication.publish(fingerprints)
    for day in days if stage.reach else ():
        lake.manifest.of(stage.name)[day].later_days = sorted(later_days[day])
    # Or `status` would go on showing a failure that has been mended.
    note(lake, QUALITY_CHECKS, all_results(files_intact(table).results(lake, each) for table, each in corrupt.items()))


def _keep_sealed_rows(lake: Lake, table: str, seals: Mapping[date, str], publication: Publication) -> None:
    built = lake.manifest.of(table)
    days = sorted(seals.keys() & built.keys())
    require_intact(lake, table, [day for day in days if not built[day].is_dirty])
    for day in days:
        is_sealed = is_listed(lake.store, seals[day], TABLES[table].schema)
        for rows in chunks_of(lake, table, day):
            publication.add(rows.filter(is_sealed))


def _measure(
    step: Step, manifest: Manifest, stage: Stage, inputs: Mapping[str, set[date]], days: Sequence[date]
) -> None:
    read = [manifest.of(table)[day] for table, filed in inputs.items() for day in filed]
    built = [manifest.of(table)[day] for table in stage.outputs for day in days]
    step.days = len(days)
    step.rows_in, step.bytes_in = _size(read)
    step.rows_out, step.bytes_out = _size(built)


def _size(partitions: Sequence[Partition]) -> tuple[int, int | None]:
    sizes = [partition.size_bytes for partition in partitions if partition.size_bytes is not None]
    return sum(partition.rows for partition in partitions), sum(sizes) if len(sizes) == len(partitions) else None


def catch_up(run: Run, progress: Progress = silent, owns_process: bool = False) -> list[date]:
    """Build whatever is stale. Returns the days of sessions and metrics among that."""
    built: set[date] = set()
    steps = run.stages
    # Polars' settings hold for the whole process, and a caller's program would not expect them to change.
    with _quickest_engine(run.lake.manifest) if owns_process else nullcontext(), closing(Lookahead(run)) as ahead:
        for done, stage in enumerate(steps):
            progress(f"Building {stage.name}", done, len(steps))
            ahead.begin(steps[done:])
            stale = due_days(run.lake, stage, run.settings.first_day)
            update(run, stage, stale, ahead=ahead)
            stop_if_failed(run)
            if stage.group not in ("ingest", ALERT_GROUP) and not stage.reads_whole_lake:
                built.update(stale)
    run.lake.manifest.is_caught_up = True
    return sorted(built)


def _quickest_engine(manifest: Manifest) -> AbstractContextManager[object]:
    """Polars' streaming engine takes longer to start most of our queries than they run. Only big days need it."""
    has_big_day = any(day.rows > units.UNIT_ROWS for day in manifest.of(RECORDS).values())
    return nullcontext() if has_big_day else pl.Config(engine_affinity="in-memory")
