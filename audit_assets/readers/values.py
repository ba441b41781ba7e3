"""Turns the JSON values that producers write into the types of a record.

Each function takes null, and gives None for what is unknown. A value that would have to be guessed at
raises `ValueError`, worded to follow the field's name.
"""

import hashlib
import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_from_iso = datetime.fromisoformat
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LATEST = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LARGEST_COUNT = 10**12
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def to_json(value: Any) -> str:
    """JSON with sorted keys, so that equal values give equal text however they were written."""
    return _encode(value).decode()


def parsed(value: Any) -> Any:
    """The object or array that a string holds as JSON; any other value as it is."""
    if type(value) is str and value.startswith(("{", "[")):
        try:
            return _decode(value)
        except (ValueError, RecursionError):
            pass
    return value


def object_at(holder: Any, key: str) -> dict[str, Any]:
    """The object under `key`. Empty if there is none, or if `holder` is no object itself."""
    found = holder.get(key) if isinstance(holder, dict) else None
    return found if isinstance(found, dict) else {}


def content_hash(value: Any) -> str:
    return hashlib.blake2b(_encode(value), digest_size=8).hexdigest()


def text(value: Any) -> str | None:
    return value if value is None or type(value) is str else _encode(value).decode()


def arguments(value: Any) -> str | None:
    return text(parsed(value))


def label(value: Any) -> str | None:
    """A name or an id."""
    if type(value) is str:
        return value or None
    if isinstance(value, dict | list):
        raise ValueError("is not a name or an id")
    return text(value)


def number(value: Any) -> float | None:
    if type(value) is int and abs(value) < _LARGEST_COUNT:
        return float(value)
    if value is None or value == "":
        return None
    try:
        result = float(value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("is not a number") from None
    if isinstance(value, bool):
        raise ValueError("is not a number")
    return result if math.isfinite(result) else None


def count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < _LARGEST_COUNT:
        return value
    result = number(value)
    if result is not None and not (result.is_integer() and 0 <= result < _LARGEST_COUNT):
        raise ValueError("is not a count")
    return None if result is None else int(result)


def flag(value: Any) -> bool | None:
    if value is None or type(value) is bool:
        return value
    try:
        return _FLAGS[str(value).lower()]
    except KeyError:
        raise ValueError("is neither true nor false") from None


def tags(value: Any) -> str | None:
    """A JSON object of strings, from an object or from a list such as `["team:care", "beta"]`."""
    if isinstance(value, list):
        pairs = (re.split("[:=]", str(tag), maxsplit=1) for tag in value)
        value = {key: "".join(tagged) or "true" for key, *tagged in pairs}
    if value is not None and not isinstance(value, dict):
        raise ValueError("is neither an object nor a list")
    stated = {key: text(tagged) for key, tagged in (value or {}).items() if tagged is not None and tagged != ""}
    return to_json(stated) if stated else None


def timestamp(value: Any) -> int | None:
    """Microseconds since the epoch, from ISO 8601 (UTC if it has no zone) or epoch seconds to nanoseconds."""
    try:
        if type(value) is str and value[4:5] == "-":
            moment = _from_iso(value if value[-1] == "Z" else value.removesuffix(" UTC").upper())
            microseconds = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
        elif value is None or value == "":
            return None
        else:
            microseconds = _from_epoch(int(value) if type(value) is str and value.isdigit() else value)
        if 0 < microseconds < _LATEST:
            return microseconds
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError("is not a time in ISO 8601 or since the epoch")


def _from_epoch(value: Any) -> int:
    """Since 1973, the four units have not overlapped in size. A smaller number is some other clock's."""
    size = float(value)
    if size < 1e8:
        raise ValueError
    if size >= 1e17:
        return (value if type(value) is int else int(size)) // 1000
    return round(size * (1e6 if size < 1e11 else 1e3 if size < 1e14 else 1))
