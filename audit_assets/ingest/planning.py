"""Cuts the files that a run must read into units of even size, and has the workers read them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from audit_assets.engine.run import Progress, Run
from audit_assets.engine.workers import Unit
from audit_assets.formats.detection import readers_digest
from audit_assets.ingest import reading
from audit_assets.ingest.outdated import is_outdated
from audit_assets.ingest.ranges import Range, joined, ranges_of
from audit_assets.ingest.reading import ReadUnit, if_same_files, require_all_read
from audit_assets.ingest.sources import SourceFile
from audit_assets.ingest.versions import Earlier
from audit_assets.lake.ledger import LedgerEntry, file_id
from audit_assets.lake.store import in_threads
from audit_assets.privacy.enforcement import policy_of

Work = TypeVar("Work", SourceFile, Range)

_UNIT_BYTES = 32 * 2**20
_UNIT_FILES = 5000
_MOST_OF_A_SHARE = 0.6


def read_files(
    run: Run, files: Sequence[SourceFile], ledger: Sequence[LedgerEntry], progress: Progress, reread: bool
) -> list[LedgerEntry]:
    """The ledger's new rows for the files, whose records are now staged but not yet committed."""
    plan = _Plan(run, ledger, progress)
    # Oldest first, so that a batch covers little time and a unit of conversations reads few batches.
    files = sorted(files, key=lambda file: file.modified_at)
    ranges = plan.ranges(files, reread)
    entries, unread = plan.read([file for file in files if file not in ranges], ranges)
    entries += plan.read(unread, {})[0] if unread else []
    if run.settings.scheduler:
        require_all_read(files, entries)
    return entries


class _Plan:
    def __init__(self, run: Run, ledger: Sequence[LedgerEntry], progress: Progress) -> None:
        self._run, self._progress, self._policy = run, progress, policy_of(run.lake, run.settings)
        self._current = {entry.file_id: entry for entry in ledger if not entry.is_replaced}
        self._rotated = defaultdict[str, list[str]](list)
        for entry in (entry for entry in ledger if entry.is_replaced):
            self._rotated[entry.file_id] += entry.batches

    def ranges(self, files: Sequence[SourceFile], reread: bool) -> dict[SourceFile, list[Range]]:
        """For the new files that are big, and for those that have grown."""
        settings, readers = self._run.settings, readers_digest(self._run.settings)
        # Finding where to cut takes a pass over the file, so one that would hold up no worker is left whole.
        share = sum(file.size_bytes for file in files) / self._run.workers.count
        big = max(2 * _UNIT_BYTES, share * _MOST_OF_A_SHARE)

        def is_worth_trying(file: SourceFile) -> bool:
            if not (old := self._current.get(file_id(file.url))):
                return file.size_bytes > big
            tries_bad_records = old.quarantined and (reread or old.readers_tried != readers)
            is_settled = old.status == "read" and not tries_bad_records and not is_outdated(old, file.url, settings)
            return is_settled and old.bookmark is not None and old.bookmark.offset <= file.size_bytes

        def cut(file: SourceFile) -> list[Range]:
            return ranges_of(file, self._current.get(file_id(file.url)), _UNIT_BYTES, settings)

        return {parts[0].file: parts for parts in in_threads(cut, list(filter(is_worth_trying, files))) if parts}

    def read(
        self, whole: Sequence[SourceFile], ranges: dict[SourceFile, list[Range]]
    ) -> tuple[list[LedgerEntry], list[SourceFile]]:
        """The entries, and the files whose ranges could not be read apart."""
        # A unit's batches are kept or dropped together, so a file that spans units shares none of them.
        groups = [[part] for parts in ranges.values() if len(parts) > 1 for part in parts]
        groups += _groups(parts[0] for parts in ranges.values() if len(parts) == 1)
        bind = if_same_files if self._run.settings.scheduler else partial
        units = [
            *(bind(reading.read_unit, self._unit(group)) for group in _groups(whole)),
            *(partial(reading.read_ranges, group, self._unit([part.file for part in group])) for group in groups),
        ]
        size_bytes = sum(file.size_bytes for file in whole) + sum(part.size_bytes for part in chain(*groups))
        in_ranges, entries = {file_id(file.url): list[LedgerEntry]() for file in ranges}, list[LedgerEntry]()
        for entry in self._results(units, is_large=size_bytes > _UNIT_BYTES or len(whole) > _UNIT_FILES):
            in_ranges.get(entry.file_id, entries).append(entry)
        unread = []
        for file, (key, readings) in zip(ranges, in_ranges.items(), strict=True):
            if len(readings) < len(ranges[file]):
                unread.append(file)
            else:
                entries.append(joined([self._current[key], *readings] if key in self._current else readings))
        return entries, unread

    def _unit(self, files: Sequence[SourceFile]) -> ReadUnit:
        lake = self._run.lake
        earlier = {
            key: Earlier(old, self._rotated[key], is_outdated(old, file.url, self._run.settings))
            for file in files
            if (old := self._current.get(key := file_id(file.url)))
        }
        return ReadUnit(files, earlier, lake.timezone, lake.manifest.sealed_through, self._policy, lake.manifest.salt)

    def _results(self, units: Sequence[Unit[list[LedgerEntry]]], is_large: bool) -> Iterator[LedgerEntry]:
        self._progress("Reading logs", 0, len(units))
        # A little work is done before a new process would have started.
        for done, entries in enumerate(self._run.workers.map(units, holds_gil=is_large), 1):
            yield from entries
            self._progress("Reading logs", done, len(units))


def _groups(work: Iterable[Work]) -> Iterator[list[Work]]:
    group: list[Work] = []
    size = 0
    for each in work:
        group.append(each)
        size += each.size_bytes
        if size >= _UNIT_BYTES or len(group) >= _UNIT_FILES:
            yield group
            group, size = [], 0
    if group:
        yield group
