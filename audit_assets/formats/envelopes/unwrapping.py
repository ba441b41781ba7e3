"""Takes the envelopes off a file's lines, and has a reader read what is inside as if it had been logged bare."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from audit_assets.config import Limits
from audit_assets.formats import fields, native, values
from audit_assets.formats.envelopes.shippers import POD, Parcel, logged, shipped
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.lines import MB
from audit_assets.formats.passed_over import count_key_in, count_key_in_text
from audit_assets.formats.reader import (
    ENTRIES_TO_RECOGNISE,
    SHAPE_ERRORS,
    Choice,
    LogFile,
    Reader,
    ReadValue,
)
from audit_assets.formats.record import BadRecord, Record
from audit_assets.tables.vocabulary import FILE_SESSION

_DEEPEST = 8
_POD_IN_PATH = re.compile(r"/pods/[^/_]+_([^/_]+)[^/]*/[^/]+/[^/]+$|/containers/([^/_]+)_[^/_]+_[^/]+\.log")


class Unwrapping:
    """One pass over a file. `label` has the time and the tags of the value that `entries` gave last."""

    def __init__(self, readers: Sequence[Reader], limits: Limits) -> None:
        self._readers, self._limits = readers, limits
        self._delivered: set[int] = set()
        self._unfinished: dict[str, tuple[int, Parcel, io.StringIO]] = {}
        self.label, self.depth = Parcel(None), 0

    def entries(self, outer: Iterable[Entry]) -> Iterator[Entry]:
        """None stands for a line that holds no JSON. A `Parcel` is out of an envelope that the caller opened."""
        for line, value in outer:
            is_opened = type(value) is Parcel
            yield from self._opened(line, value if is_opened else Parcel(value), is_opened)
        while self._unfinished:
            yield from self._opened(*self._joined(next(iter(self._unfinished))), 1)

    def _opened(self, line: int, parcel: Parcel, depth: int) -> Iterator[Entry]:
        content = parcel.content
        if parcel.merged is not content and self._is_known(parcel.merged):
            holds_line = any(self._is_known(each.content) for each in logged(content, True) or ())
            content = content if holds_line else parcel.merged
        inner = shipped(content) if depth < _DEEPEST else []
        if inner is None and not self._is_known(content):
            inner = logged(content, is_log=depth > 0)
        if not inner:
            self.label, self.depth = parcel, depth
            yield line, content if inner is None and isinstance(content, dict | BadRecord) else None
        for each in inner or ():
            each.time, each.tags = parcel.time or each.time, parcel.tags | {k: v for k, v in each.tags.items() if v}
            if self._is_delivered_again(each):
                self.label = Parcel(None)
                yield line, None
            elif whole := self._whole(line, each, f"{depth} {each.stream}"):
                yield from self._opened(*whole, depth + 1)

    def _is_known(self, value: Any) -> bool:
        return isinstance(value, dict) and any(reader.recognises(value) for reader in self._readers)

    def _is_delivered_again(self, parcel: Parcel) -> bool:
        """Events with no id of their own would else be counted twice. Some shippers' ids are not unique."""
        seen = len(self._delivered)
        if parcel.id:
            self._delivered.add(hash(repr((parcel.id, parcel.content))))
        return bool(parcel.id) and len(self._delivered) == seen

    def _whole(self, line: int, parcel: Parcel, stream: str) -> tuple[int, Parcel] | None:
        """The line that this parcel ends, if it does end one."""
        if not isinstance(parcel.content, str) or not (parcel.goes_on or stream in self._unfinished):
            return line, parcel
        *_, text = self._unfinished.setdefault(stream, (line, parcel, io.StringIO(newline="")))
        if text.tell() <= self._limits.record_mb * MB:
            text.write(parcel.content)
        return None if parcel.goes_on else self._joined(stream)

    def _joined(self, stream: str) -> tuple[int, Parcel]:
        line, first, text = self._unfinished.pop(stream)
        too_long = BadRecord(f"a line over {self._limits.record_mb:g} MB (limits.record_mb)", first.content)
        first.content = text.getvalue() if text.tell() <= self._limits.record_mb * MB else too_long
        return line, first


def reader_inside(outer: Iterable[Entry], choice: Choice, limits: Limits) -> tuple[Reader, Entry] | None:
    """The reader for what the envelopes hold, and an entry that it recognised.

    An application may log a request before its first event, so the most particular reader of the lines nearby is taken,
    and the last and least particular one only if the file has nothing else.
    """
    readers = choice.readers
    unwrapping, room = Unwrapping(readers, limits), ENTRIES_TO_RECOGNISE
    found: dict[tuple[int, bool], Entry] = {}
    for entry in unwrapping.entries(outer):
        if isinstance(entry[1], dict) and (reader := choice.reader_of(entry[1])):
            found.setdefault((readers.index(reader), not unwrapping.depth), entry)
        if (room := room - any(rank < len(readers) - 1 for rank, _ in found)) == 0:
            break
    rank, is_bare = min(found, default=(0, True))
    return None if is_bare else (readers[rank], found[rank, is_bare])


def through_envelopes(
    reader: Reader, evidence: Entry, outer: Iterable[Entry], readers: Sequence[Reader], limits: Limits
) -> tuple[Reader, Iterator[Entry]]:
    """The reader must be given each entry before the next is taken."""
    # A shipper mixes the lines of many programs. Those that need no line before them can be read among any others.
    others = [other for other in readers if other.reads_in_ranges and other is not reader]
    unwrapping, keys = Unwrapping([reader, *others], limits), [f'"{key}"' for key in evidence[1]]

    def start(file: LogFile) -> ReadValue:
        in_path = _POD_IN_PATH.search(file.path)
        tags = {POD: in_path[1] or in_path[2]} if in_path else {}
        own, *rest = (partial(_read, it, it.start(file), readers, unwrapping, tags) for it in (reader, *others))

        def read(value: Any) -> Sequence[Record | BadRecord]:
            if value is not None and not reader.recognises(value):
                for other, read_other in zip(others, rest, strict=True):
                    if other.recognises(value):
                        return _in_format(other, read_other(value))
            return own(value)

        return read

    def entries() -> Iterator[Entry]:
        for line, value in unwrapping.entries(outer):
            # Broken JSON may be a lost record, unless it has next to none of a record's keys.
            is_noise = (
                type(value) is BadRecord
                and unwrapping.depth
                and sum(key in value.excerpt for key in keys) < min(len(keys), 2)
            )
            yield line, None if is_noise else value

    return replace(reader, start=start, reads_in_ranges=False), entries()


class EventsInside:
    """Reads our own events out of the envelopes that another format's reader opens, such as OTLP's log records."""

    def __init__(self, file: LogFile) -> None:
        self._read, self._unwrapping = native.READER.start(file), Unwrapping([native.READER], Limits())

    def __call__(self, parcel: Parcel) -> Sequence[Record | BadRecord]:
        records: list[Record | BadRecord] = []
        for _, value in self._unwrapping.entries([(0, parcel)]):
            if not isinstance(value, BadRecord):
                records += _read(native.READER, self._read, (), self._unwrapping, {}, value)
            elif '"event_type"' in value.excerpt:
                records.append(value)
        return _in_format(native.READER, records)


def _in_format(reader: Reader, records: Sequence[Record | BadRecord]) -> Sequence[Record | BadRecord]:
    for record in records:
        if isinstance(record, Record):
            record.source_format = reader.name
    return records


def _read(
    reader: Reader, read: ReadValue, readers: Sequence[Reader], unwrapping: Unwrapping, tags: dict[str, str], value: Any
) -> Sequence[Record | BadRecord]:
    if value is None:
        return _passed_over(unwrapping.label.content)
    label, ts = unwrapping.label, None
    with suppress(ValueError):
        ts = values.timestamp(label.time)
    if reader.name == native.READER.name and ts and not _states_time(value):
        value = value | {"timestamp": ts}
    if reader.near_miss and reader.near_miss(value):
        return []
    records = read(value) if reader.recognises(value) else _if_the_agents(read, value, readers)
    added = values.tags(tags | label.tags)
    for record in records:
        if isinstance(record, Record):
            record.ts, record.tags = record.ts or ts, _with_tags(record.tags, added)
    return records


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
def _with_tags(own: str | None, added: str | None) -> str | None:
    return values.to_json(values.parsed(added) | values.parsed(own)) if own and added else own or added
