"""Reads the fields of a record. One that cannot be read is null and is counted, and takes no other with it."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from audit_assets.formats import values
from audit_assets.formats.columns import Column, Objects, apply, known_or
from audit_assets.formats.passed_over import counted_in as counted_in
from audit_assets.formats.passed_over import note as note
from audit_assets.formats.reader import SHAPE_ERRORS, bad_record
from audit_assets.formats.record import BadRecord, Record

Convert = Callable[[Any], Any]

# Without these a record cannot be placed. Any other field that cannot be read is null.
_ESSENTIAL = {"session_id", "ts"}
_SHAPES_REMEMBERED = 1024


Row = dict[str, Any]
Records = list[Record | BadRecord]
_T = TypeVar("_T")


class _Meaning(NamedTuple):
    rank: int
    field: str
    convert: Convert


class FieldMap:
    """For each field of a record: how to convert it, and the keys that may hold it, best first."""

    def __init__(self, **fields: tuple[Convert, str]) -> None:
        self._by_key = {
            key: _Meaning(rank, field, convert)
            for field, (convert, keys) in fields.items()
            for rank, key in enumerate(keys.split())
        }
        # A producer writes the same few sets of keys over and over.
        self._plan_for = lru_cache(_SHAPES_REMEMBERED)(self._plan)

    def extended(self, **fields: tuple[Convert, str]) -> "FieldMap":
        """A copy in which these keys have a meaning, or a new one, and rank above all others."""
        extension = FieldMap(**fields)
        outranking = {key: meaning._replace(rank=meaning.rank - 100) for key, meaning in extension._by_key.items()}
        extension._by_key = self._by_key | outranking
        return extension

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def fill(self, record: Record, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Set the record's fields. Returns the keys that found no place, with their values."""
        steps, unknown = self._plan_for(tuple(stated))
        rest: dict[str, Any] = Objects() if type(stated) is Objects else {}
        for key, field, convert, keeps_text in steps:
            value = stated[key]
            if keeps_text and type(value) is str and value:
                setattr(record, field, value)
                continue
            if type(value) is Column:
                setattr(record, field, known_or(apply(convert, value), getattr(record, field)))
                continue
            try:
                if (converted := convert(value)) is not None:
                    setattr(record, field, converted)
            except ValueError as error:
                if field in _ESSENTIAL:
                    raise ValueError(f"{key} {error}") from None
                note(key, error)
                rest[key] = value
        for key in unknown:
            rest[key] = stated[key]
        return rest

    def _plan(self, keys: tuple[str, ...]) -> tuple[list[tuple[str, str, Convert, bool]], list[str]]:
        """The steps for the keys that have a meaning, with a field's best key last, and the keys that have none."""
        known = sorted(((key, self._by_key[key]) for key in keys if key in self._by_key), key=lambda it: -it[1].rank)
        steps = [(key, field, convert, convert in (values.label, values.text)) for key, (_, field, convert) in known]
        return steps, [key for key in keys if key not in self._by_key]


def list_in(row: Mapping[str, Any], key: str) -> list[Any]:
    found = values.parsed(row.get(key))
    return found if isinstance(found, list) else []


def field_of(row: Mapping[str, Any], key: str, convert: Callable[[Any], _T | None]) -> _T | None:
    """None if it cannot be read, which is counted."""
    try:
        return apply(convert, row.get(key))
    except ValueError as error:
        note(key, error)
        return None


def required(row: Mapping[str, Any], key: str, convert: Callable[[Any], _T | None]) -> _T:
    """For what a record cannot be placed without."""
    try:
        found = convert(row.get(key))
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None
    if found is None:
        raise ValueError(f"no {key}")
    return found


def read_each(
    read: Callable[..., Iterable[_T | BadRecord]], elements: Iterable[Any] | None, *context: Any
) -> list[_T | BadRecord]:
    """The records of `read(element, *context)` for each element. A bad one never takes its neighbours with it."""
    records: list[_T | BadRecord] = []
    for element in elements_of(elements):
        try:
            records.extend(read(element, *context))
        except SHAPE_ERRORS as error:
            records.append(bad_record(error, element))
    return records


def elements_of(elements: Iterable[Any] | None) -> Iterable[Any]:
    if isinstance(elements, str):
        raise ValueError("text stands where a list should")
    return elements or ()
