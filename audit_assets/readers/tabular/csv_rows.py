"""Reads CSV a row at a time. Every cell is text, or None if it is empty."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from typing import IO

from audit_assets.config import Limits
from audit_assets.readers.json_text.decoding import Entry, decode
from audit_assets.readers.json_text.framing import NotALogError
from audit_assets.readers.json_text.lines import MB, Lines
from audit_assets.readers.reader import Container
from audit_assets.readers.record import BadRecord
from audit_assets.readers.tabular.csv_header import Header, find_header


class _TooLargeError(Exception):
    pass


class _Feed:
    """Hands lines to the parser, and keeps those of the row that it is on, so that it can go back over them."""

    def __init__(self, content: Lines, longest: int) -> None:
        self._lines, self._longest = content.each(longest), longest
        self._again: deque[bytes] = deque()
        self._size = self._read_bytes = self._repeated_bytes = 0
        self.row: list[bytes] = []
        self.line = 1
        self.is_utf8 = True

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        self.row.append(line)
        self._size += len(line)
        if self._size > self._longest:
            raise _TooLargeError
        try:
            return line.decode()
        except UnicodeDecodeError:
            self.is_utf8 = False
            return line.decode(errors="replace")

    def next_row(self) -> None:
        self.line += len(self.row)
        self._read_bytes += self._size
        self.row, self._size, self.is_utf8 = [], 0, True

    def keep_first_line(self) -> None:
        """A lost quote swallows the rows that follow it. Going back is rationed, or it could take quadratic time."""
        if self._repeated_bytes <= 2 * self._read_bytes + self._longest:
            self._repeated_bytes += self._size
            self._again.extendleft(reversed(self.row[1:]))
            self.row, self._size = self.row[:1], len(self.row[0])

    def skip_quoted(self) -> None:
        """Moves past the rest of a row that is too large to hold."""
        quotes = sum(line.count(b'"') for line in self.row)
        while quotes % 2 and (line := self._again.popleft() if self._again else next(self._lines, b"")):
            quotes += line.count(b'"')
            self.line += 1


def _refused(reason: str) -> BadRecord:
    """With no excerpt. Masking knows a password by its name, and these cells cannot be matched to theirs."""
    return BadRecord(reason, "")


def _escaped_cells(line: str, delimiter: str) -> list[str]:
    """Spark, and Langfuse's older exports, put a backslash before a quote inside a cell. Empty if that is not it."""
    cell = re.compile(rf'(?:"((?:[^"]|"")*+)"|("(?:[^"\\]|\\.)*+")|([^"{delimiter}]*)){delimiter}')
    line, cells, at = line.rstrip("\r\n") + delimiter, [], 0
    while found := cell.match(line, at):
        doubled, escaped, plain = found.groups("")
        unescaped = decode(escaped.encode()) if escaped else plain or doubled.replace('""', '"')
        if not isinstance(unescaped, str):
            break
        cells.append(unescaped)
        at = found.end()
    return cells if at == len(line) and '\\"' in line else []


def _entries(stored: IO[bytes], limits: Limits) -> Iterator[Entry]:
    content, longest = Lines(stored, limits), int(limits.record_mb * MB)
    if not (header := find_header(content.start())):
        raise NotALogError("CSV with no header")
    # The module has one limit for the whole process, of 128 KB unless it is raised.
    csv.field_size_limit(max(csv.field_size_limit(), min(longest, 2**31 - 1)))
    feed = _Feed(content, longest)
    while feed.line <= header.last_line:
        try:
            next(feed)
        except (_TooLargeError, StopIteration):
            raise NotALogError(f"a header over {limits.record_mb:g} MB (limits.record_mb)") from None
        feed.next_row()
    yield from _rows(feed, header, limits)
    if content.ended_early:
        yield feed.line, BadRecord(content.ended_early, "")


def _rows(feed: _Feed, header: Header, limits: Limits) -> Iterator[Entry]:
    names = header.names
    # Files that were joined repeat their header, each with its byte order mark.
    repeated = [cell.strip() for cell in header.cells[1:]] if header.is_padded else header.cells[1:]
    parser = csv.reader(feed, delimiter=header.delimiter, skipinitialspace=header.is_padded, strict=True)
    while True:
        feed.next_row()
        try:
            cells = next(parser)
        except StopIteration:
            return
        except _TooLargeError:
            yield feed.line, _refused(f"a row over {limits.record_mb:g} MB (limits.record_mb)")
            feed.skip_quoted()
            continue
        except csv.Error:
            feed.keep_first_line()
            if not (cells := _escaped_cells(feed.row[0].decode(errors="replace"), header.delimiter)):
                yield feed.line, _refused("not valid CSV: a quote is left open, or is not doubled inside a cell")
                continue
        if not any(map(str.strip, cells)) or cells[1:] == repeated:
            continue
        if not feed.is_utf8:
            yield feed.line, _refused("not UTF-8 text")
        elif len(cells) < len(names) or any(cells[len(names) :]):
            yield feed.line, _refused(f"a row of {len(cells)} cells under a header of {len(names)}")
        else:
            yield feed.line, {name: cell or None for name, cell in zip(names, cells, strict=False)}


CONTAINER = Container(lambda start: find_header(start) is not None, _entries, table="CSV")
