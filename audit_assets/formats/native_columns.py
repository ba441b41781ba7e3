"""Native events that have ids and a time, by columns. Each type of event is decoded into the keys seen in it so far."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import repeat
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from audit_assets.formats import native
from audit_assets.formats.failures import has_error_flag
from audit_assets.formats.fields import coalesce
from audit_assets.formats.record import Columns, as_columns
from audit_assets.formats.responses import may_state_usage
from audit_assets.tables.vocabulary import IdKind, Kind

_Keys = tuple[frozenset[str], frozenset[str]]
"""Those beside `details`, and those inside."""

_ESSENTIAL = ("timestamp", "session_id", "event_id")
_MOST_TYPES, _MOST_KEYS = 100, 100

_decode_only_null: Callable[[bytes], Any] = msgspec.json.Decoder(None).decode
_encode_lines = msgspec.json.Encoder(order="sorted").encode_lines
_outcome = lru_cache(1024, typed=True)(native.outcome)


class NativeColumns:
    """What it has learnt from one file serves for the next."""

    def __init__(self) -> None:
        self._keys: dict[str, _Keys] = {}
        """By `event_type` as it is written."""
        self.decode = _decode_only_null
        """Gives an object whose type is the line's shape. For any other line, None or a `ValueError`."""

    def learn(self, events: Iterable[Any]) -> None:
        known = dict(self._keys)
        for event in filter(_is_plain, events):
            outer, inner = self._keys.get(event["event_type"], (frozenset(), frozenset()))
            outer, inner = outer.union(event) - {"event_type", "details"}, inner.union(event.get("details", ()))
            if len(self._keys) < _MOST_TYPES and _may_be_a_shape(event["event_type"], outer, inner):
                self._keys[event["event_type"]] = outer, inner
        if self._keys != known:
            self.decode = _decoder(self._keys)

    def read(self, alike: Sequence[Any]) -> Columns | None:
        """For objects of one type. If any of them is odd, it returns None or raises as a reader does."""
        written = alike[0].__struct_config__.tag
        envelope = _columns(alike)
        details = _columns(envelope.pop("details"))
        # Beside `details` a null is dropped, and without them it is kept.
        if any(None in envelope[key] for key in envelope if not _has_a_field(written, key)):
            return None
        return _records(written, details | envelope, len(alike))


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


def _records(written: str, stated: Columns, size: int) -> Columns | None:
    """What `native.read_event` and `Identities` give for each."""
    event_type = native.type_of({"event_type": written})
    kind, phase, fields = native.declaration_of(event_type)
    records, rest = fields.fill_columns(stated)
    unknown = [None] * size
    outputs = records.get("output", unknown)
    if not all(all(records[name]) for name in ("ts", "session_id", "producer_id")):
        return None
    if fields is native.USAGE and any(map(may_state_usage, filter(None, outputs))):
        return None
    if phase == "end" and "duration_ms" in records:
        timed = list(zip(records["ts"], records["duration_ms"], strict=True))
        records["ended_at"] = [None if duration is None else ts for ts, duration in timed]
        records["ts"] = [ts if duration is None else native.began_at(ts, duration) for ts, duration in timed]
    if "args" in rest or "kwargs" in rest:
        called = map(native.call_arguments, rest.pop("args", unknown), rest.pop("kwargs", unknown))
        records["input"] = coalesce(called, records.get("input", unknown))
    if phase != "start":
        _add_outcomes(event_type, records, rest, unknown)
    if kind is Kind.TOOL_CALL and "output" in records:
        results = zip(*(stated[key] for key in native.RESULTS if key in stated), strict=True)
        records["is_result_json"] = [
            None if output is None else output not in each for output, each in zip(outputs, results, strict=True)
        ]
    if kind in native.NAMED_BY:
        records["name"] = records.get(native.NAMED_BY[kind], unknown)
    elif event_type not in native.EVENT_TYPES:
        records["name"] = [written] * size
    elif event_type == "SESSION_START":
        records["session_tags"] = records.get("tags", unknown)
    if rest := {key: column for key, column in rest.items() if column != [UNSET] * size}:
        objects = _encode_lines(map(_object_of(tuple(rest)), *rest.values())).decode().split("\n")[:-1]
        records["attributes"] = [None if each == "{}" else each for each in objects]
    records["identity"] = list(
        map(native.own_identity, records["session_id"], repeat(event_type), records["producer_id"])
    )
    return records | {"kind": [kind.value] * size, "phase": [phase] * size, "id_kind": [IdKind.PRODUCER.value] * size}


def _add_outcomes(event_type: str, records: Columns, rest: Columns, unknown: list[Any]) -> None:
    error, error_type, reward, output = (
        records.get(name, unknown) for name in ("error", "error_type", "reward", "output")
    )
    signs = (map(any, zip(error, error_type, strict=True)), map(operator.is_not, reward, unknown))
    flags = map(has_error_flag, output) if "output" in records else repeat(False)
    verdicts = (rest.get(key, unknown) for key in native.VERDICTS)
    statuses, causes, is_known = zip(*map(_outcome, repeat(event_type), *signs, flags, *verdicts), strict=True)
    records["status"] = list(statuses)
    if any(causes):
        records["error_type"] = coalesce(error_type, causes)
    if "status" in rest:
        rest["status"] = [UNSET if known else word for word, known in zip(rest["status"], is_known, strict=True)]


@lru_cache(1024)
def _object_of(keys: tuple[str, ...]) -> type[Struct]:
    """It is encoded without the keys that are `UNSET`."""
    return _struct((key, Any, UNSET) for key in keys)
