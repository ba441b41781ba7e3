"""Reads the files that are new or changed, and marks the days they touch."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl

from audit_assets.config import Settings
from audit_assets.lake.batches import discard_uncommitted, scan_threads
from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import Reading, discard_old_ledgers, file_id, load_ledger, replace_ledger
from audit_assets.lake.manifest import LEDGER, RECORDS, Partition
from audit_assets.lake.sources import SourceFile
from audit_assets.pipeline.progress import Progress
from audit_assets.pipeline.reading import READER_NAMES, ReadUnit, read_unit
from audit_assets.pipeline.workers import in_parallel
from audit_assets.sessions.threads import connected

_UNIT_BYTES = 32 * 2**20
_UNIT_FILES = 5000


@dataclass(frozen=True)
class Ingested:
    files_unchanged: int
    readings: list[Reading]
    """One for each file that was new or had changed."""
    days: list[date]
    """The days that their records touch."""


def unread(files: Sequence[SourceFile], ledger: Sequence[Reading]) -> list[SourceFile]:
    """Files that are new, have changed, or were skipped before some reader existed."""
    read = {
        (reading.file_id, reading.version)
        for reading in ledger
        if not reading.is_replaced and reading.readers_tried in (None, READER_NAMES)
    }
    return [file for file in files if (file_id(file.url), file.version) not in read]


def ingest(lake: Lake, files: Sequence[SourceFile], settings: Settings, progress: Progress, workers: int) -> Ingested:
    ledger = load_ledger(lake)
    pending = unread(files, ledger)
    if not pending and lake.manifest.ledger:
        return Ingested(len(files), [], [])

    current = {reading.file_id: reading for reading in ledger if not reading.is_replaced}
    units = [_unit(group, current, lake, settings) for group in _groups(pending)]
    readings: list[Reading] = []
    progress("Reading logs", 0, len(units))
    for done, found in enumerate(in_parallel(read_unit, units, workers), 1):
        readings += found
        progress("Reading logs", done, len(units))

    superseded = {current[reading.file_id].read_id for reading in readings if reading.file_id in current}
    ledger = [reading for reading in ledger if reading.read_id not in superseded] + readings
    days = _add_batches(lake, {batch for reading in readings for batch in reading.batches})
    replace_ledger(lake, ledger)
    _give_empty_lake_a_day(lake)
    lake.commit()
    discard_old_ledgers(lake)
    discard_uncommitted(lake, (batch for reading in ledger for batch in reading.bad_batches))
    return Ingested(len(files) - len(pending), [reading for reading in readings if not reading.is_replaced], days)


def _groups(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    group: list[SourceFile] = []
    size = 0
    for file in files:
        group.append(file)
        size += file.size_bytes
        if size >= _UNIT_BYTES or len(group) >= _UNIT_FILES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _unit(files: list[SourceFile], current: dict[str, Reading], lake: Lake, settings: Settings) -> ReadUnit:
    previous = {key: current[key] for file in files if (key := file_id(file.url)) in current}
    return ReadUnit(files, previous, lake.store.url, lake.timezone, settings)


def _add_batches(lake: Lake, batches: set[str]) -> list[date]:
    """A new record can move its whole conversation to another day, so every day of that conversation is touched."""
    new = sorted(batches - set(lake.manifest.batches))
    if not new:
        return []
    threads = scan_threads(lake.store, new).collect()
    touched = threads
    if lake.manifest.batches:
        touched = connected(scan_threads(lake.store, [*lake.manifest.batches, *new]), threads)
    lake.manifest.batches += new
    added = dict(threads.group_by("day").agg(pl.col("records").sum()).iter_rows())
    days: list[date] = touched["day"].unique().sort().to_list()
    partitions = lake.manifest.of(RECORDS)
    for day in days:
        partitions[day] = Partition(
            uuid.uuid4().hex, added.get(day, 0) + (partitions[day].rows if day in partitions else 0)
        )
    return days


def _give_empty_lake_a_day(lake: Lake) -> None:
    """So that every table has a file for a glob to find."""
    for name in (RECORDS, LEDGER):
        if not lake.manifest.of(name):
            lake.manifest.of(name)[datetime.now(ZoneInfo(lake.timezone)).date()] = Partition("empty", 0)
