"""Has a reader read what is inside a file's envelopes as if it had been logged bare."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from audit_assets.config import Limits
from audit_assets.formats import fields, native, values
from audit_assets.formats.envelopes.opening import Opened, Opener
from audit_assets.formats.envelopes.shippers import POD, Parcel
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.passed_over import count_key_in, count_key_in_text
from audit_assets.formats.reader import ENTRIES_TO_RECOGNISE, SHAPE_ERRORS, Choice, LogFile, Reader, ReadValue
from audit_assets.formats.record import BadRecord, Record
from audit_assets.tables.vocabulary import FILE_SESSION

_POD_IN_PATH = re.compile(r"/pods/[^/_]+_([^/_]+)[^/]*/[^/]+/[^/]+$|/containers/([^/_]+)_[^/_]+_[^/]+\.log")
_ONLY_QUOTED = "is only quoted, in a message about its sending or storing"


def reader_inside(outer: Iterable[Entry], choice: Choice, limits: Limits) -> tuple[Reader, Entry] | None:
    """The reader for what the envelopes hold, and an entry that it recognised.

    An application may log a request before its first event, so the most particular reader of the lines nearby is taken,
    and the last and least particular one only if the file has nothing else.
    """
    readers, room = choice.readers, ENTRIES_TO_RECOGNISE
    ranks = {reader.name: rank for rank, reader in enumerate(readers)}
    found: dict[tuple[int, bool], Entry] = {}
    for opened in Opener(readers, limits).each(outer):
        known_to, is_bare = opened.reader, not opened.parcel.depth
        if known_to and opened.parcel.is_quoted:
            choice.near_miss = choice.near_miss or f"a record in the format {known_to.name} {_ONLY_QUOTED}"
        is_news = not (known_to and (ranks[known_to.name], is_bare) in found)
        if is_news and isinstance(opened.value, dict) and (reader := choice.reader_of(opened.value)):
            found.setdefault((ranks[reader.name], is_bare), (opened.parcel.line, opened.value))
        if found and min(found)[0] < len(readers) - 1 and (room := room - 1) == 0:
            break
    rank, is_bare = min(found, default=(0, True))
    return None if is_bare else (readers[rank], found[rank, is_bare])


class _Unwrapping:
    """One reading of a file. What `start` returns must be given each of the `entries` before the next is taken."""

    def __init__(self, reader: Reader, evidence: Iterable[str], readers: Sequence[Reader], limits: Limits) -> None:
        # A shipper mixes the lines of many programs. Those that need no line before them can be read among any others.
        others = [other for other in readers if other.reads_in_ranges and other is not reader]
        self._reader, self.opener = reader, Opener([reader, *others], limits)
        self._all_readers, self._keys = readers, [f'"{key}"' for key in evidence]
        self._current = Opened(Parcel(None), None)
        self._reads: dict[str, ReadValue] = {}
        self._path_tags: str | None = None

    def entries(self, lines: Iterable[Opened]) -> Iterator[Entry]:
        """None stands for a line that holds no record."""
        for opened in lines:
            self._current, value = opened, opened.value
            yield opened.parcel.line, None if type(value) is BadRecord and self._is_noise(opened) else value

    def _is_noise(self, broken: Opened) -> bool:
        """Broken JSON may be a lost record, unless it has next to none of a record's keys."""
        has_keys = sum(key in broken.value.excerpt for key in self._keys) >= min(len(self._keys), 2)
        return bool(broken.parcel.depth) and not has_keys

    def start(self, file: LogFile) -> ReadValue:
        if in_path := _POD_IN_PATH.search(file.path):
            self._path_tags = values.tags({POD: in_path[1] or in_path[2]})
        self._reads = {reader.name: reader.start(file) for reader in self.opener.readers}
        return self._read

    def _read(self, value: Any) -> Sequence[Record | BadRecord]:
        parcel, known_to = self._current.parcel, self._current.reader
        if value is None:
            if known_to and parcel.is_quoted:
                fields.note("a record", _ONLY_QUOTED)
                return []
            return _passed_over(parcel.content)
        reader = known_to or self._reader
        if reader is native.READER and not _states_time(value) and (ts := _time_of(parcel)):
            value = value | {"timestamp": ts}
        if reader.near_miss and reader.near_miss(value):
            return []
        read = self._reads[reader.name]
        added = _origin_tags(self._path_tags, *parcel.tags.items()) if parcel.tags else self._path_tags
        records = read(value) if known_to else _if_the_agents(read, value, self._all_readers)
        for record in records:
            if type(record) is Record:
                record.ts = record.ts or _time_of(parcel)
                record.tags = _with_tags(record.tags, added) if record.tags and added else record.tags or added
                if reader is not self._reader:
                    record.source_format = reader.name
        return records


def through_envelopes(
    reader: Reader, evidence: Entry, outer: Iterable[Entry], readers: Sequence[Reader], limits: Limits
) -> tuple[Reader, Iterator[Entry]]:
    unwrapping = _Unwrapping(reader, evidence[1], readers, limits)
    entries = unwrapping.entries(unwrapping.opener.each(outer))
    return replace(reader.started_by(unwrapping.start), reads_in_ranges=False), entries


class EventsInside:
    """Reads our own events out of the envelopes that another format's reader opens, such as OTLP's log records."""

    def __init__(self, file: LogFile) -> None:
        self._unwrapping = _Unwrapping(native.READER, ["event_type"], (), Limits())
        self._read = self._unwrapping.start(file)

    def __call__(self, parcel: Parcel) -> Sequence[Record | BadRecord]:
        parcel.depth, parcel.tags = 1, {name: str(each) for name, each in parcel.tags.items()}
        opener, found = self._unwrapping.opener, list[Opened]()
        opener.open(parcel, found)
        records: list[Record | BadRecord] = []
        for _, value in self._unwrapping.entries([*found, *opener.unfinished()]):
            records += [value] if isinstance(value, BadRecord) else self._read(value)
        for record in records:
            if isinstance(record, Record):
                record.source_format = native.READER.name
        return records


def _time_of(parcel: Parcel) -> int | None:
    with suppress(ValueError):
        return values.timestamp(parcel.time)
    return None


def _states_time(event: dict[str, Any]) -> bool:
    return bool(event.get("timestamp") or values.object_at(event, "details").get("timestamp"))


def _if_the_agents(read: ReadValue, value: Any, readers: Sequence[Reader]) -> Sequence[Record | BadRecord]:
    """Not every line of a format proves it. One that is of no session is some other line of the application's."""
    records: Sequence[Record | BadRecord] = []
    problems: dict[str, int] = {}
    with suppress(*SHAPE_ERRORS), fields.counted_in(problems):
        records = read(value)
    sessions = (record.session_id for record in records if isinstance(record, Record))
    if any(session and not session.startswith(FILE_SESSION) for session in sessions):
        for problem in problems:
            fields.note(*problem.split(" ", 1))
        return records
    if other := next((other for other in readers if other.recognises(value)), None):
        fields.note("a line", f"is in the format {other.name}, unlike its file's others")
        return []
    return _passed_over(value)


def _passed_over(line: Any) -> list[Record]:
    """The application's other lines are of no interest, unless they may be the agent's in a form that is not known."""
    if count_key := count_key_in_text(line) if isinstance(line, str) else count_key_in(line):
        fields.note(count_key, "was passed over, in a line of no known format")
    return []


@lru_cache(1024)
def _origin_tags(in_path: str | None, *stated: tuple[str, str]) -> str | None:
    return values.tags(values.object_at(in_path) | dict(stated))


@lru_cache(4096)
def _with_tags(own: str, added: str) -> str:
    return values.to_json(values.parsed(added) | values.parsed(own))
