"""Cuts a file's bytes into JSON values: JSON Lines, arrays, or documents that run over many lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import IO, Any, cast

import msgspec

from audit_assets.config import Limits
from audit_assets.readers.lines import MB, Lines
from audit_assets.readers.record import BadRecord

Entry = tuple[int, Any]
"""A line number, and the JSON value that begins there or else a `BadRecord`."""

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_OPENS_ARRAY = re.compile(rb"\s*\[\s*(?:[\[\]{]|$)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_EXCERPT_BYTES = 4000

# The decoders stop at Python's recursion limit, which is always beyond this.
DEEPEST = 500
TOO_DEEP = f"JSON nested past the limit of {DEEPEST} levels"

_decode_strictly = msgspec.json.Decoder().decode
# Python writes NaN and JavaScript cuts surrogate pairs. msgspec refuses both, so such text is decoded again.
_lenient = json.JSONDecoder(parse_constant=lambda _: None)


class NotALogError(Exception):
    """The file is skipped. The message says why."""


def entries_of(stored: IO[bytes], keeps_array_whole: Callable[[Any], bool], limits: Limits) -> Iterator[Entry]:
    """The file's values. An array gives its elements, unless `keeps_array_whole` says so of its first."""
    lines = Lines(stored, limits)
    remaining = iter(lines)
    head = list(islice(_up_to(lines.longest, remaining), 50))
    if head:
        head[0] = _text_start(head[0])
    if _is_one_value_a_line(head):
        yield from _line_entries(chain(head, remaining), lines.longest, limits)
    elif lines.hold_more_than(limits.document_mb * MB):
        raise NotALogError(f"a JSON document over {limits.document_mb:g} MB (limits.document_mb)")
    else:
        yield from _Document(_whole(chain(head, remaining)), keeps_array_whole).entries()
    if lines.ended_early:
        yield lines.count + 1, BadRecord(lines.ended_early, "")


def _up_to(size: float, lines: Iterator[bytes]) -> Iterator[bytes]:
    """Lines until together they pass `size`."""
    for line in lines:
        yield line
        if (size := size - len(line)) < 0:
            return


def _whole(lines: Iterator[bytes]) -> str:
    content = bytearray()
    for line in lines:
        content += line
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise NotALogError("not UTF-8 text: save it as UTF-8") from error


def _text_start(first_line: bytes) -> bytes:
    if first_line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise NotALogError("UTF-16 text: save it as UTF-8")
    # Truncating a log under its writer leaves NULs in front of the next line.
    start = first_line.removeprefix(codecs.BOM_UTF8).lstrip(b"\0")
    if b"\0" in start[:1024]:
        raise NotALogError("not text")
    return start


def _is_one_value_a_line(head: list[bytes]) -> bool:
    first, *rest = [line for line in head if not line.isspace()] or [b""]
    if _OPENS_ARRAY.match(first):
        return _is_cut_array(first, rest)
    if not first.lstrip().startswith(b"{"):
        return True
    # An object left open is the start of a document, unless whole objects follow: then it is a cut line.
    objects = (line for line in (first, *rest) if line is first or line.startswith(b"{"))
    return not rest or any(not isinstance(_decode_line(line), BadRecord) for line in objects)


def _is_cut_array(first: bytes, rest: list[bytes]) -> bool:
    """A log cut at its start may begin inside a list. In a real array, a comma would part the values that follow."""
    following = [_decode_line(line) for line in rest[:2]]
    return (
        not first.rstrip().endswith((b"[", b","))
        and bool(following)
        and all(isinstance(value, dict) for value in following)
        and isinstance(_decode_line(first), BadRecord)
    )


def _line_entries(lines: Iterator[bytes], longest: int, limits: Limits) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        if len(line) > longest:
            reason = f"a line over {limits.record_mb:g} MB (limits.record_mb)"
            yield number, BadRecord(reason, line[:_EXCERPT_BYTES].decode(errors="replace"))
            while line and not line.endswith(b"\n"):
                line = next(lines, b"")
            continue
        try:
            yield number, _decode_strictly(line)
        except (ValueError, RecursionError):
            if line.strip():
                yield number, _decode_line(line)


def _decode_line(line: bytes) -> Any:
    try:
        text = line.decode("utf-8-sig").rstrip()
        return _mend_surrogates(_lenient.decode(text), text)
    except (ValueError, RecursionError) as error:
        return BadRecord(_describe(error), line.decode(errors="replace").strip())


def _mend_surrogates(value: Any, source: str) -> Any:
    if not _SURROGATE_ESCAPE.search(source):
        return value
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _describe(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    problem = (
        error.msg.removesuffix(" at").removesuffix(" starting") if isinstance(error, json.JSONDecodeError) else error
    )
    return f"not valid JSON: {problem}"


class _Document:
    """Text whose values do not keep to lines. After a bad value, reading goes on at the next one."""

    def __init__(self, text: str, keeps_array_whole: Callable[[Any], bool]) -> None:
        self._text, self._keeps_array_whole = text, keeps_array_whole
        self._at = 0
        self._line = 1
        self._skipped_to_end = False

    def entries(self) -> Iterator[Entry]:
        in_array = False
        while mark := self._skip_to_value():
            if mark == "]" or (mark == "[" and not in_array and self._splits_array()):
                in_array = mark == "["
                self._move_to(self._at + 1)
            else:
                yield self._line, self._take_value()
        if in_array and not self._skipped_to_end:
            yield self._line, BadRecord("the file ends inside a JSON array", "")

    def _skip_to_value(self) -> str:
        self._move_to(self._after_gap(self._at))
        return self._text[self._at : self._at + 1]

    def _splits_array(self) -> bool:
        try:
            first, _ = _lenient.raw_decode(self._text, self._after_gap(self._at + 1))
        except (ValueError, RecursionError):
            return True
        return not self._keeps_array_whole(first)

    def _take_value(self) -> Any:
        start = self._at
        try:
            value, end = _lenient.raw_decode(self._text, start)
            value = _mend_surrogates(value, self._text[start:end])
        except (ValueError, RecursionError) as error:
            end = self._next_sibling(start)
            value = BadRecord(_describe(error), self._text[start:end].strip())
            self._skipped_to_end = end == len(self._text)
        self._move_to(end)
        return value

    def _next_sibling(self, start: int) -> int:
        """Where the next value opens at the same indentation."""
        indent = self._text[self._text.rfind("\n", 0, start) + 1 : start].replace("[", " ")
        sibling = None if indent.strip() else re.compile(f"\n{indent}(?=[{{\\[])").search(self._text, start)
        return sibling.end() if sibling else len(self._text)

    def _after_gap(self, position: int) -> int:
        return cast(re.Match[str], _BETWEEN_VALUES.match(self._text, position)).end()

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position
