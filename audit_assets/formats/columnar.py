"""Reads the native lines that have one shape together, a column at a time, and makes no record for each.

Whatever is odd is left to the reader of single events, so a log gives the same records either way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from audit_assets.formats.json_text.decoding import UNDECODABLE, Entry
from audit_assets.formats.json_text.framing import Undecoded, decoded
from audit_assets.formats.native_columns import NativeColumns
from audit_assets.formats.reader import SHAPE_ERRORS, Line, ReadValue, UsageCheck, read_value
from audit_assets.formats.record import Columns

# What is decoded from this much stays in the processor's cache.
_CHUNK_BYTES = 2**19
# Fewer are read sooner one by one.
_FEWEST_ALIKE = 8


class Block(NamedTuple):
    """Records that were read together."""

    lines: Sequence[int]
    records: Columns
    size_bytes: int


def read_by_columns(
    reader: NativeColumns,
    ask_for_lines: Callable[[], None],
    read_alone: ReadValue,
    entries: Iterable[Entry],
    most_tags: int,
) -> Iterator[Line | Block]:
    """As `read_entries`, with blocks in place of the lines that are alike. Once it asks, those come `Undecoded`."""
    usage = UsageCheck()
    for each in _sifted(reader, usage.searching(entries, on_done=ask_for_lines), most_tags):
        if isinstance(each, Block):
            usage.see_columns(each.records)
            yield each
        else:
            usage.see_records(records := read_value(read_alone, each[1], most_tags))
            yield each[0], records
    usage.report()


def _sifted(reader: NativeColumns, entries: Iterable[Entry], most_tags: int) -> Iterator[Entry | Block]:
    """The entries among them stay in their order."""
    for are_undecoded, alike in groupby(entries, lambda entry: type(entry[1]) is Undecoded):
        if are_undecoded:
            for first, lines in _chunks(alike):
                yield from _read_chunk(reader, first, lines, most_tags)
        else:
            yield from alike


def _chunks(entries: Iterable[Entry]) -> Iterator[tuple[int, list[bytes]]]:
    """Lines that follow one another, with the number of the first."""
    first, chunk, size = 0, list[bytes](), 0
    for number, undecoded in entries:
        if chunk and (size >= _CHUNK_BYTES or number != first + len(chunk)):
            yield first, chunk
            chunk, size = [], 0
        first = first if chunk else number
        chunk += undecoded.lines
        size += sum(map(len, undecoded.lines))
    yield first, chunk


def _read_chunk(reader: NativeColumns, first: int, lines: list[bytes], most_tags: int) -> Iterator[Entry | Block]:
    shaped, decode = list[Any](), reader.decode
    for line in lines:
        try:
            shaped.append(decode(line))
        except UNDECODABLE:
            shaped.append(None)
    by_shape = defaultdict[type, list[int]](list)
    for place, shape in enumerate(map(type, shaped)):
        by_shape[shape].append(place)
    shapeless = by_shape.pop(type(None), [])
    odd, mean_bytes = list[int](), sum(map(len, lines)) // len(lines)
    for places in by_shape.values():
        if len(places) >= _FEWEST_ALIKE and (records := _read(reader, [shaped[place] for place in places], most_tags)):
            yield Block([first + place for place in places], records, mean_bytes * len(places))
        else:
            odd += places
    entries = [entry for place in sorted(odd + shapeless) for entry in decoded([lines[place]], first + place)]
    reader.learn(value for line, value in entries if shaped[line - first] is None)
    yield from entries


def _read(reader: NativeColumns, alike: Sequence[Any], most_tags: int) -> Columns | None:
    with suppress(*SHAPE_ERRORS):
        columns = reader.read(alike)
        if columns and all(tags.count(":") <= most_tags for tags in filter(None, set(columns.get("tags", ())))):
            return columns
    return None
