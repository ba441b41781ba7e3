"""One unit of ingest: a set of files, read into batches. It shares only storage with other units."""

import dataclasses
import hashlib
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from itertools import islice
from typing import IO, cast
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from audit_assets.config import Settings
from audit_assets.engine.workers import Unit
from audit_assets.errors import AuditError
from audit_assets.formats import fields, native
from audit_assets.formats.agents.opencode_store import is_database
from audit_assets.formats.claude_code import is_side_file
from audit_assets.formats.columnar import Block, in_items, in_known_shapes, read_by_columns
from audit_assets.formats.detection import detect, in_range, readers_digest
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.framing import NotALogError
from audit_assets.formats.native_columns import NativeColumns
from audit_assets.formats.reader import EMPTY, Line, LogFile, Reader, read_entries
from audit_assets.formats.record import READERS_REVISION, Record
from audit_assets.ingest.batching import Batcher, BatchWriter, in_background
from audit_assets.ingest.mapped_paths import mapping_of, noting_paths
from audit_assets.ingest.outdated import custom_readers
from audit_assets.ingest.ranges import Range, Tracked
from audit_assets.ingest.sources import SourceFile, exists, is_part_of_database, opened
from audit_assets.ingest.versions import Earlier, is_still, witness
from audit_assets.lake.filesystems import scheme_of, wrap_storage_errors
from audit_assets.lake.ledger import LedgerEntry, file_id
from audit_assets.lake.store import Store
from audit_assets.privacy.policy import Policy
from audit_assets.sessions.events import day_in_path

_Source = Callable[[Callable[[], bool]], tuple[Reader, Iterator[Entry]]]
"""Gives a file's reader and entries. It takes what tells whether lines are wanted undecoded."""

_START_BYTES = 4096
_MOST_FILES = 200
_MOST_ENTRIES = 2000
_MOST_SECONDS = 10


@dataclass(frozen=True)
class ReadUnit:
    files: Sequence[SourceFile]
    earlier: dict[str, Earlier]
    """For each of these files that has been read before, by file id."""
    timezone: str
    sealed_through: date
    policy: Policy
    salt: str


def read_unit(unit: ReadUnit, store: Store) -> list[LedgerEntry]:
    """The ledger's new rows for the unit's files, whose records are now staged but not yet committed."""
    writer = BatchWriter(store, unit.policy, unit.salt, unit.timezone, unit.sealed_through, unit.earlier)
    readers = readers_digest(unit.policy.settings)
    entries: list[LedgerEntry] = []
    kept: list[LedgerEntry] = []
    with in_background() as defer:
        reading = _Reading(Batcher(writer, defer), unit.policy.settings)
        for file, stream in opened(unit.files):
            entry, earlier = _new_entry(file, unit), unit.earlier.get(file_id(file.url))
            if isinstance(stream, str):
                unread = earlier.entry if earlier else replace(entry, status="skipped", version="")
                (kept if earlier else entries).append(replace(unread, is_refused=True, reason=stream))
                continue
            with wrap_storage_errors("read", file.url):
                _compare(entry, earlier, stream, unit.policy.settings.hash_key)
                if earlier and _stays_withdrawn(earlier.entry, entry, stream):
                    kept.append(replace(earlier.entry, version=file.version, is_refused=False))
                    continue
                try:
                    reading.read_whole(entry, file, stream)
                except NotALogError as why:
                    entry.status, entry.reason = _why_unread(file, str(why))
                entry.witness = entry.witness if is_still(stream, file.size_bytes) else None
            entry.readers_tried = readers if entry.quarantined or entry.is_unread else None
            if earlier and entry.is_correction and entry.is_unread and not entry.records:
                # No reader knows it now, which is no reason to lose what it gave.
                kept.append(replace(earlier.entry, readers_tried=readers, is_refused=False))
            else:
                entries.append(entry)
        reading.batcher.finish()
    return [*writer.ledger_rows(entries), *kept]


def read_ranges(ranges: Sequence[Range], unit: ReadUnit, store: Store) -> list[LedgerEntry]:
    """An entry for each range. There are none if any is not as it was planned, or cannot be read apart after all."""
    writer = BatchWriter(store, unit.policy, unit.salt, unit.timezone, unit.sealed_through, {})
    settings = unit.policy.settings
    entries, readers = [], readers_digest(settings)
    with in_background() as defer:
        reading = _Reading(Batcher(writer, defer), unit.policy.settings)
        for part, (file, stream) in zip(ranges, opened([part.file for part in ranges]), strict=False):
            if file != part.file or isinstance(stream, str):
                return []
            entry = replace(_new_entry(file, unit), read_id=part.read_id, format=part.format)
            with wrap_storage_errors("read", file.url):
                _compare(entry, None, stream, settings.hash_key)
                lines = Tracked(stream, part.start, part.end.offset)
                source = partial(in_range, part.format, cast(IO[bytes], lines), part.start.lines + 1, settings)
                is_apart = reading.read(entry, file, source)
                entry.witness = entry.witness if is_still(stream, file.size_bytes) else None
            if not is_apart or lines.reached != part.end:
                return []
            entry.bookmark = lines.bookmark
            entry.readers_tried = readers if entry.quarantined else None
            entries.append(entry)
        reading.batcher.finish()
    return writer.ledger_rows(entries) if len(entries) == len(ranges) else []


def _why_unread(file: SourceFile, reason: str) -> tuple[str, str]:
    """A status and a reason. Only a file that might hold a log is worth the user's attention."""
    if is_side_file(file.url):
        return "ignored", "a side file of Claude Code"
    if is_part_of_database(file.url):
        return "ignored", "a side file of SQLite"
    return "ignored" if reason == EMPTY else "skipped", reason


def _compare(entry: LedgerEntry, earlier: Earlier | None, stream: IO[bytes], key: str) -> None:
    entry.witness = witness(stream, entry.size_bytes, key)
    if earlier and (old := earlier.entry).size_bytes <= entry.size_bytes:
        is_unchanged = old.version == entry.version
        has_same_ends = witness(stream, old.size_bytes, key) == old.witness
        # Rows leave a database without a trace at its ends.
        entry.has_only_grown = is_unchanged or (has_same_ends and not is_database(stream))
        entry.is_correction = is_unchanged and earlier.is_misread


def _stays_withdrawn(old: LedgerEntry, new: LedgerEntry, stream: IO[bytes]) -> bool:
    """A database is still the same one after a change. To undo a withdrawal clears the version."""
    return old.status == "withdrawn" and (new.has_only_grown or (bool(old.version) and is_database(stream)))


class _Reading:
    """Of one file after another, into batches."""

    def __init__(self, batcher: Batcher, settings: Settings) -> None:
        self.batcher, self._settings, self._columns = batcher, settings, NativeColumns()
        self._wants_lines = False

    def read_whole(self, entry: LedgerEntry, file: SourceFile, stream: IO[bytes]) -> None:
        tracked = Tracked(stream)

        def source(wants_lines: Callable[[], bool]) -> tuple[Reader, Iterator[Entry]]:
            found = detect(file.url, cast(IO[bytes], tracked), self._settings, wants_lines)
            entry.format = found.reader.name
            return found.reader, found.entries

        if self.read(entry, file, source):
            entry.bookmark = tracked.bookmark

    def read(self, entry: LedgerEntry, file: SourceFile, source: _Source) -> bool:
        """Returns whether each line would have been read alike without those before it."""
        settings, self._wants_lines = self._settings, False
        reader, values = source(lambda: self._wants_lines)
        log, mapping = log_file(file, settings), mapping_of(reader.name, settings)
        entry.custom_readers = custom_readers(file.url, reader.name, settings)
        values = noting_paths(values, mapping, entry.paths_found) if mapping else values
        with fields.counted_in(entry.unreadable):
            self.batcher.add(entry, self._records(reader, log, values))
        return reader.reads_in_ranges and not log.needs_whole

    def _records(self, reader: Reader, log: LogFile, entries: Iterator[Entry]) -> Iterator[Line | Block]:
        most_tags = self._settings.limits.tags
        if reader is native.READER:
            read = partial(in_known_shapes, self._columns, reader.start(log), most_tags)
        elif reader.split:
            read = partial(in_items, reader.split(log), most_tags)
        else:
            return read_entries(reader.start(log), entries, most_tags)
        return read_by_columns(read, self._ask_for_lines, entries)

    def _ask_for_lines(self) -> None:
        self._wants_lines = True


def log_file(file: SourceFile, settings: Settings) -> LogFile:
    return LogFile(file_id(file.url), settings.spans.tag_attributes, path=file.url)


def read_file(file: SourceFile, stream: IO[bytes], settings: Settings) -> tuple[str, Iterator[Line]]:
    """The file's format, and its records by line."""
    found = detect(file.url, stream, settings)
    read = found.reader.start(log_file(file, settings))
    return found.reader.name, read_entries(read, found.entries, settings.limits.tags)


def undated_day(file: SourceFile, timezone: str) -> date:
    """The day for records that have no time: the last date in the file's path, else the file's own time."""
    return day_in_path(file.url) or file.modified_at.astimezone(ZoneInfo(timezone)).date()


def _new_entry(file: SourceFile, unit: ReadUnit) -> LedgerEntry:
    earlier = unit.earlier.get(file_id(file.url))
    previous = earlier.entry if earlier else None
    day = undated_day(file, unit.timezone)
    # A log that goes on growing must not be late for ever because of the day on which it was first seen.
    keeps_day = previous is not None and previous.accepted > 0 and previous.undated_day > unit.sealed_through
    return LedgerEntry(
        read_id=uuid.uuid4().hex,
        file_id=file_id(file.url),
        source_file=file.url.encode(errors="replace").decode(),
        version=file.version,
        size_bytes=file.size_bytes,
        modified_at=file.modified_at,
        read_at=datetime.now(UTC),
        date=day,
        undated_day=previous.undated_day if previous and keeps_day else day,
        readers_revision=READERS_REVISION,
    )


Read = Callable[[ReadUnit, Store], list[LedgerEntry]]


def if_same_files(read: Read, unit: ReadUnit) -> Unit[list[LedgerEntry]]:
    """The unit passes over a file that begins otherwise where it runs: every host has its own `/var/log`."""
    return partial(_read_those_beginning, read, unit, [_start_of(file) for file in unit.files])


def require_all_read(files: Sequence[SourceFile], entries: Sequence[LedgerEntry]) -> None:
    """To a worker, a file that it cannot see looks like one that has been rotated away."""
    read = {entry.file_id for entry in entries}
    for file in (file for file in files if file_id(file.url) not in read):
        with wrap_storage_errors("read", file.url):
            if exists(file.url):
                raise AuditError(
                    f"A Dask worker finds no {file.url}, or another file there."
                    " Keep the logs where every worker can reach them, and run again."
                )


def _read_those_beginning(read: Read, unit: ReadUnit, starts: Sequence[str | None], store: Store) -> list[LedgerEntry]:
    same = [file for file, start in zip(unit.files, starts, strict=True) if _start_of(file) == start]
    return read(dataclasses.replace(unit, files=same), store)


def _start_of(file: SourceFile) -> str | None:
    """A hash of what appending leaves as it is."""
    if not scheme_of(file.url):
        # Reading says why a file cannot be opened.
        with suppress(OSError), open(file.url, "rb") as content:
            return hashlib.sha256(content.read(min(file.size_bytes, _START_BYTES))).hexdigest()
    return None


def days_in(files: Sequence[SourceFile], settings: Settings, timezone: str) -> Iterator[date]:
    deadline = time.monotonic() + _MOST_SECONDS
    sample = [*files[:: len(files) // _MOST_FILES + 1], *files[-1:]]
    for file, stream in opened(list(dict.fromkeys(sample))):
        if isinstance(stream, str):
            continue
        with suppress(NotALogError), wrap_storage_errors("read", file.url):
            for _, found in islice(read_file(file, stream, settings)[1], _MOST_ENTRIES):
                records = [record for record in found if isinstance(record, Record)]
                times = [datetime.fromtimestamp(record.ts / 1e6, UTC) for record in records if record.ts]
                yield from (moment.astimezone(ZoneInfo(timezone)).date() for moment in times)
                if records and not times:
                    yield undated_day(file, timezone)
        if time.monotonic() > deadline:
            return
