"""Reads text whose values do not keep to lines, or do not fit in memory. After a bad value it goes on at the next."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from audit_assets.config import Limits
from audit_assets.readers.json_text.decoding import Entry, refused
from audit_assets.readers.json_text.lines import MB
from audit_assets.readers.json_text.pieces import Cutter, Place, Shape
from audit_assets.readers.json_text.recovery import sibling_pattern, skip_brackets
from audit_assets.readers.json_text.window import TooLargeError, UnreadableError, Window
from audit_assets.readers.record import BadRecord

WHOLE_BYTES = 4 * MB
"""A value of up to this size is never worth cutting."""


@dataclass(frozen=True)
class Rules:
    keeps_array_whole: Callable[[Any], bool]
    shapes: Sequence[Shape]
    limits: Limits
    look_ahead: Callable[[Place], Mapping[str, Any]] = lambda _: {}
    note: Callable[[Place, dict[str, Any]], None] = lambda *_: None

    @cached_property
    def longest(self) -> int:
        return int(self.limits.record_mb * MB)

    @cached_property
    def whole(self) -> int:
        return min(WHOLE_BYTES, self.longest)


class Document:
    def __init__(self, window: Window, rules: Rules) -> None:
        self._window, self._rules = window, rules
        self._skipped_to_end = False

    def entries(self) -> Iterator[Entry]:
        window, in_array = self._window, False
        while mark := window.skip():
            if mark == "]" or (mark == "[" and not in_array and self._splits_array()):
                in_array = mark == "["
                window.advance()
                continue
            line = window.line
            for value in self._values():
                yield line, value
        if in_array and not self._skipped_to_end:
            yield window.line, BadRecord("the file ends inside a JSON array", "")

    def shape(self) -> Shape | None:
        """The shape in which the next value can be cut, told by its first piece."""
        for shape in self._rules.shapes:
            if shape.levels and self._window.skip() == "{":
                cutter = Cutter(self._window, self._rules.longest, sibling_pattern(self._window))
                with self._window.trying(self._rules.longest + WHOLE_BYTES), suppress(UnreadableError):
                    pieces = cutter.pieces(shape.levels, shape.wrappers)
                    if shape.recognises(next((piece for piece in pieces if not isinstance(piece, BadRecord)), None)):
                        return shape
        return None

    def _splits_array(self) -> bool:
        with self._window.trying(self._rules.longest + WHOLE_BYTES):
            self._window.advance()
            return self._window.skip() == "]" or not self._rules.keeps_array_whole(next(iter(self._values())))

    def _values(self) -> Iterable[Any]:
        """The value at the cursor, or its pieces."""
        try:
            try:
                return (self._window.take(self._rules.whole),)
            except TooLargeError:
                shape = self.shape()
            return self.pieces(shape) if shape else (self._window.take(self._rules.longest),)
        except UnreadableError as error:
            return (self._skip_value(error),)

    def pieces(self, shape: Shape) -> Iterator[Any]:
        window, rules = self._window, self._rules
        sibling, opening = sibling_pattern(window), window.excerpt()
        cutter = Cutter(window, rules.longest, sibling, rules.look_ahead, rules.note)
        try:
            yield from cutter.pieces(shape.levels, shape.wrappers)
        except UnreadableError as error:
            window.find(sibling)
            self._skipped_to_end = not window.peek()
            yield refused(f"{error}; the object is not read from there on", opening)

    def _skip_value(self, error: UnreadableError) -> BadRecord:
        window = self._window
        sibling, start, excerpt = sibling_pattern(window), window.offset, window.excerpt()
        before = window.indentation()
        # Indentation is the surer guide, where there is any.
        opens_line = before is not None and not before.strip()
        if opens_line or not skip_brackets(window, sibling):
            window.find(sibling)
        self._skipped_to_end = not window.peek()
        return refused(str(error), excerpt[: window.offset - start])
