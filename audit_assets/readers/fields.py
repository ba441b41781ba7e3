"""Fills a record from a producer's flat keys, by a table of what each key means."""

from collections.abc import Callable, Mapping
from typing import Any

from audit_assets.readers.record import Record

Convert = Callable[[Any], Any]

# A wrong value in one of these would make a total wrong, so it sends the record to quarantine.
_ESSENTIAL = {"session_id", "producer_id", "ts", "duration_ms", "sample_rate", "reported_cost_usd"}


class FieldMap:
    """For each field of a record: how to convert it, and the keys that may hold it, best first."""

    def __init__(self, **fields: tuple[Convert, str]) -> None:
        self._by_key = {
            key: (field, convert, rank)
            for field, (convert, keys) in fields.items()
            for rank, key in enumerate(keys.split())
        }

    def extended(self, **fields: tuple[Convert, str]) -> "FieldMap":
        """A copy in which these keys have a meaning, or a new one, and rank above all others."""
        extension = FieldMap(**fields)
        outranking = {key: (field, convert, rank - 100) for key, (field, convert, rank) in extension._by_key.items()}
        extension._by_key = self._by_key | outranking
        return extension

    def fill(self, record: Record, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Set the record's fields. Returns the keys that found no place, with their values."""
        ranks: dict[str, int] = {}
        rest: dict[str, Any] = {}
        for key, value in stated.items():
            meaning = self._by_key.get(key)
            if meaning is None:
                rest[key] = value
                continue
            field, convert, rank = meaning
            try:
                converted = convert(value)
            except ValueError as error:
                if field in _ESSENTIAL or field.endswith("_tokens"):
                    raise ValueError(f"{key} {error}") from None
                rest[key] = value
                continue
            if converted is not None and ranks.setdefault(field, rank) >= rank:
                ranks[field] = rank
                setattr(record, field, converted)
        return rest
