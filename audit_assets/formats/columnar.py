"""Reads the values of a log that have one shape together, a column at a time.

Whatever is odd is read alone, by the same code, so a log gives the same records either way.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from audit_assets.formats.columns import Column, NotAlikeError, apply_distinct, for_any, is_block
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.framing import Undecoded, decoded
from audit_assets.formats.native_columns import NativeColumns
from audit_assets.formats.passed_over import counted_in
from audit_assets.formats.reader import SHAPE_ERRORS, Item, Line, ReadValue, Split, UsageCheck, bad_record, read_value
from audit_assets.formats.record import BadRecord, Record

# What is decoded from this much stays in the processor's cache.
_CHUNK_BYTES = 2**19
# Fewer are read sooner one by one.
_FEWEST_ALIKE = 8


class Block(NamedTuple):
    """What was read together. Each of its records stands for one from each of the lines."""

    lines: Sequence[int]
    records: Sequence[Record]


ReadChunk = Callable[[Entry], Iterator[Line | Block]]
"""Reads a value, or lines that are `Undecoded`."""


def read_by_columns(
    read_chunk: ReadChunk, ask_for_lines: Callable[[], None], entries: Iterable[Entry]
) -> Iterator[Line | Block]:
    """As `read_entries`, with blocks in place of the lines that are alike. Once it asks, those come `Undecoded`."""
    usage = UsageCheck()
    for chunk in _chunks(usage.searching(entries, on_done=ask_for_lines)):
        for each in read_chunk(chunk):
            usage.see_records(each[1])
            yield each
    usage.report()


def _chunks(entries: Iterable[Entry]) -> Iterator[Entry]:
    for are_undecoded, alike in groupby(entries, lambda entry: type(entry[1]) is Undecoded):
        yield from (_joined if are_undecoded else iter)(alike)


def _joined(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Lines that follow one another go together."""
    first, chunk, size = 0, list[bytes](), 0
    for number, undecoded in entries:
        if chunk and (size >= _CHUNK_BYTES or number != first + len(chunk)):
            yield first, Undecoded(chunk)
            chunk, size = [], 0
        first = first if chunk else number
        chunk += undecoded.lines
        size += sum(map(len, undecoded.lines))
    yield first, Undecoded(chunk)


def in_items(split: Split, most_tags: int, chunk: Entry) -> Iterator[Line | Block]:
    """For a reader that cuts each value into items, and tells their shapes."""
    first, content = chunk
    lines, items = list[int](), list[Item | BadRecord]()
    for line, value in decoded(content.lines, first) if type(content) is Undecoded else [chunk]:
        try:
            found = [value] if type(value) is BadRecord else split(value)
        except SHAPE_ERRORS as error:
            found = [bad_record(error, value)]
        if not found:
            yield line, ()
        items += found
        lines += [line] * len(found)
    by_shape = defaultdict[Hashable, list[int]](list)
    for place, item in enumerate(items):
        by_shape[None if isinstance(item, BadRecord) else item[1]].append(place)
    odd = by_shape.pop(None, [])
    for places in by_shape.values():
        read = partial(_read_items, items)
        odd += yield from _together(read, places, lines, most_tags)
    for place in sorted(odd):
        item = items[place]
        yield lines[place], [item] if isinstance(item, BadRecord) else read_value(item[0], item[2], most_tags)


def _read_items(items: Sequence[Any], places: Sequence[int]) -> Sequence[Record | BadRecord]:
    read: ReadValue = items[places[0]][0]
    return read(Column([items[place][2] for place in places]))


def in_known_shapes(
    shapes: NativeColumns, read_alone: ReadValue, most_tags: int, chunk: Entry
) -> Iterator[Line | Block]:
    """For native events, whose lines are decoded straight into the keys that earlier ones had."""
    first, content = chunk
    entries = [chunk]
    if type(content) is Undecoded:
        events = shapes.decode(content.lines)
        by_shape = defaultdict[type, list[int]](list)
        for place, shape in enumerate(map(type, events)):
            by_shape[shape].append(place)
        odd, lines = by_shape.pop(type(None), []), range(first, first + len(events))
        for places in by_shape.values():
            odd += yield from _together(lambda some: shapes.read([events[n] for n in some]), places, lines, most_tags)
        entries = [entry for place in sorted(odd) for entry in decoded([content.lines[place]], first + place)]
        shapes.learn(value for line, value in entries if events[line - first] is None)
    for line, value in entries:
        yield line, read_value(read_alone, value, most_tags)


def _together(
    read: Callable[[list[int]], Sequence[Any]], places: list[int], lines: Sequence[int], most_tags: int
) -> Generator[Block, None, list[int]]:
    """Returns the places of those that must be read alone. Only then can a problem be told to the right line."""
    if len(places) < _FEWEST_ALIKE:
        return places
    problems: dict[str, int] = {}
    try:
        with counted_in(problems):
            records = read(places)
    except NotAlikeError as error:
        return (yield from _apart(read, places, error.labels, lines, most_tags))
    except SHAPE_ERRORS:
        return places
    if problems or not all(_is_sound(record, most_tags) for record in records):
        return places
    yield Block([lines[place] for place in places], records)
    return []


def _apart(
    read: Callable[[list[int]], Sequence[Any]],
    places: list[int],
    labels: Sequence[Hashable],
    lines: Sequence[int],
    most_tags: int,
) -> Generator[Block, None, list[int]]:
    groups = defaultdict[Hashable, list[int]](list)
    for place, label in zip(places, labels, strict=False):
        groups[label].append(place)
    if len(groups) < 2:
        return places
    odd: list[int] = []
    for group in groups.values():
        odd += yield from _together(read, group, lines, most_tags)
    return odd


def _is_sound(record: Any, most_tags: int) -> bool:
    def may_be_too_many(tags: str | None) -> bool:
        return (tags or "").count(":") > most_tags

    return (
        type(record) is Record
        and is_block(record)
        and not any(for_any(apply_distinct(may_be_too_many, tags)) for tags in (record.tags, record.session_tags))
    )
