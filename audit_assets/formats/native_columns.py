"""Decodes native events that have ids and a time into columns. Each type of event has the keys seen in it so far."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from audit_assets.formats import native
from audit_assets.formats.columns import Column, NotAlikeError, Objects, folded
from audit_assets.formats.json_text.decoding import UNDECODABLE
from audit_assets.formats.record import Columns, Record, as_columns
from audit_assets.tables.vocabulary import Kind

_Keys = tuple[frozenset[str], frozenset[str]]
"""Those beside `details`, and those inside."""

_ESSENTIAL = ("timestamp", "session_id", "event_id")
_MOST_TYPES, _MOST_KEYS = 100, 100


class NativeColumns:
    """What it has learnt from one file serves for the next."""

    def __init__(self) -> None:
        self._keys: dict[str, _Keys] = {}
        """By `event_type` as it is written."""
        self._decode = _decoder(self._keys)

    def learn(self, events: Iterable[Any]) -> None:
        known = dict(self._keys)
        for event in filter(_is_plain, events):
            outer, inner = self._keys.get(event["event_type"], (frozenset(), frozenset()))
            outer, inner = outer.union(event) - {"event_type", "details"}, inner.union(event.get("details", ()))
            if len(self._keys) < _MOST_TYPES and _may_be_a_shape(event["event_type"], outer, inner):
                self._keys[event["event_type"]] = outer, inner
        if self._keys != known:
            self._decode = _decoder(self._keys)

    def decode(self, lines: Iterable[bytes]) -> list[Any]:
        """For each line, an object whose type is its shape, or else None."""
        events, decode = list[Any](), self._decode
        for line in lines:
            try:
                events.append(decode(line))
            except UNDECODABLE:
                events.append(None)
        return events

    def read(self, alike: Sequence[Any]) -> list[Record]:
        """For objects of one type."""
        written = alike[0].__struct_config__.tag
        envelope = _columns(alike)
        details = _columns(envelope.pop("details"))
        # Beside `details` a null is dropped, and without them it is kept.
        if any(None in envelope[key] for key in envelope if not _has_a_field(written, key)):
            raise NotAlikeError
        stated = {key: folded(values) for key, values in (details | envelope).items()}
        known = Objects({key: value for key, value in stated.items() if value is not UNSET})
        return [native.read_identified(written, Objects(known, event_id=Column(envelope["event_id"])))]


def _is_plain(event: Any) -> bool:
    if type(event) is not dict or type(event.get("event_type")) is not str:
        return False
    return all(map(event.get, _ESSENTIAL)) and type(event.get("details", {})) is dict


@lru_cache(1024)
def _may_be_a_shape(written: str, outer: frozenset[str], inner: frozenset[str]) -> bool:
    kind, _, fields = native.declaration_of(native.type_of({"event_type": written}))
    keys = outer | inner
    return (
        kind is not Kind.HEARTBEAT
        and len(keys) == len(outer) + len(inner) <= _MOST_KEYS
        and inner.isdisjoint(("event_type", "details"))
        # msgspec takes no name that JSON would have to escape.
        and all(key.isprintable() and not {*key} & {'"', "\\"} for key in (written, *keys))
        and not (fields is native.USAGE and any(native.may_be_usage(key) for key in keys if key not in fields))
    )


def _has_a_field(written: str, key: str) -> bool:
    return key in ("args", "kwargs") or key in native.declaration_of(native.type_of({"event_type": written}))[2]


def _decoder(keys: dict[str, _Keys]) -> Callable[[bytes], Any]:
    shapes = (_shape(written, *each) for written, each in keys.items())
    return msgspec.json.Decoder(reduce(operator.or_, shapes, type(None))).decode


@lru_cache(1024)
def _shape(written: str, outer: frozenset[str], inner: frozenset[str]) -> Any:
    def field(key: str) -> tuple[str, Any, Any]:
        # Among the attributes, a key that is null differs from one that is absent.
        absent = msgspec.NODEFAULT if key in _ESSENTIAL else None if _has_a_field(written, key) else UNSET
        return key, Any, absent

    details = _struct(map(field, sorted(inner)))
    fields = [*map(field, (*_ESSENTIAL, *sorted(outer - {*_ESSENTIAL}))), ("details", details, details())]
    return _struct(fields, tag=written, tag_field="event_type")


def _struct(fields: Iterable[tuple[str, Any, Any]], **options: Any) -> type[Struct]:
    """Its keys need not be Python names."""
    numbered = [
        (f"field{number}", kind, msgspec.field(default=absent, name=key))
        for number, (key, kind, absent) in enumerate(fields)
    ]
    return msgspec.defstruct("Shape", numbered, forbid_unknown_fields=True, frozen=True, gc=False, **options)


def _columns(structs: Sequence[Any]) -> Columns:
    return as_columns(structs, structs[0].__struct_encode_fields__)
