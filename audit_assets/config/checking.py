"""Turns a TOML document into settings. It forgives what has one meaning, and names the place of anything else."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, get_args
from zoneinfo import available_timezones

import msgspec
from msgspec import inspect

from audit_assets.config.mappings import KindName
from audit_assets.config.settings import Settings
from audit_assets.errors import AuditError, unknown_name

Place = tuple[str | int, ...]
Checked = TypeVar("Checked")


def settings_from(document: dict[str, Any]) -> Settings:
    if not document:
        return Settings()
    settings: Settings = _checked(document, inspect.type_info(Settings), ())
    return settings


def section_from(table: dict[str, Any], kind: type[Checked], place: Place) -> Checked:
    """For a table whose settings are declared elsewhere."""
    checked: Checked = _checked(table, inspect.type_info(kind), place) if table else kind()
    return checked


def _checked(value: Any, kind: inspect.Type, place: Place) -> Any:
    if isinstance(kind, inspect.AnyType):
        return value
    if isinstance(kind, inspect.UnionType):
        choices = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        kind = choices[0] if len(choices) == 1 else kind
    if isinstance(kind, inspect.StructType):
        return _section(_table(value, place), kind, place)
    if isinstance(kind, inspect.DictType):
        if isinstance(kind.key_type, inspect.LiteralType):
            _require_keys(_table(value, place), map(str, kind.key_type.values), place)
        return {key: _checked(each, kind.value_type, (*place, key)) for key, each in _table(value, place).items()}
    if isinstance(kind, inspect.VarTupleType):
        if not isinstance(value, list):
            return (_checked(value, kind.item_type, place),)
        return tuple(_checked(each, kind.item_type, (*place, number)) for number, each in enumerate(value, 1))
    if isinstance(kind, inspect.LiteralType):
        return _choice(value, map(str, kind.values), "value", place)
    if isinstance(value, dict):
        raise AuditError(f'`{_dotted(place)}` must be a value, not a table. Put a key that has a dot in "quotes".')
    return _scalar(value, kind, place)


def _section(table: dict[str, Any], kind: inspect.StructType, place: Place) -> Any:
    types = {field.name: field.type for field in kind.fields}
    _require_keys(table, types, place)
    checked = {key: _checked(value, types[key], (*place, key)) for key, value in table.items()}
    if missing := [field.name for field in kind.fields if field.required and field.name not in table]:
        raise AuditError(f"`{_dotted(place)}` has no `{missing[0]}`. Add it.")
    try:
        return msgspec.convert(checked, kind.cls, strict=False)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$.")
        where = (*place, *re.findall(r"^\w+", inner))
        raise AuditError(f"{problem} in `{_dotted(where)}`. Correct that setting.") from error


def _scalar(value: Any, kind: inspect.Type, place: Place) -> Any:
    if isinstance(kind, inspect.StrType) and place[-1] == "timezone" and value:
        return _choice(value, available_timezones(), "timezone", place)
    if place[0] == "mappings" and place[2:] == ("defaults", "kind"):
        return _choice(value, get_args(KindName), "kind", place)
    if isinstance(kind, inspect.DateType) and re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", str(value)):
        raise AuditError(f"The order of day and month is ambiguous in `{_dotted(place)}`. Write it as YYYY-MM-DD.")
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        if isinstance(value, str) and "," in value:
            raise AuditError(f"The comma in `{_dotted(place)}` is ambiguous. Write a decimal point, and no comma.")
        with suppress(ValueError, TypeError, OverflowError):
            if not math.isfinite(float(value)):
                raise AuditError(f"`{_dotted(place)}` is not a finite number. Correct that setting.")
    return value.strip() if isinstance(value, str) and not isinstance(kind, inspect.StrType) else value


def _choice(value: Any, choices: Iterable[str], what: str, place: Place) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    if (chosen := by_lower_case.get(str(value).strip().lower())) is None:
        near = str(value).lower() if all(map(str.islower, by_lower_case.values())) else str(value)
        raise AuditError(f"In `{_dotted(place)}`: {unknown_name(what, near, by_lower_case.values())}")
    return chosen


def _table(value: Any, place: Place) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise AuditError(f"`{_dotted(place)}` must be a table. Write it as [{_dotted(place)}], with its keys below.")
    return value


def _require_keys(table: dict[str, Any], keys: Iterable[str], place: Place) -> None:
    known = list(keys)
    for key in table:
        if key in known:
            continue
        what = f"[{_dotted(place)}] setting" if place else "setting"
        if (respelt := key.lower().replace("-", "_")) in known:
            raise AuditError(f"Unknown {what} '{key}'. Did you mean '{respelt}'?")
        # In TOML a key belongs to the last header above it, which is easily overlooked.
        homes = [home for home, name in _homes(inspect.type_info(Settings), ()) if name == key]
        homes.sort(key=lambda home: home[:1] != place[:1])
        if homes and (not place or homes[0][:1] in ((), place[:1])):
            where = f"under [{_dotted(homes[0])}]" if homes[0] else "above the first table"
            raise AuditError(f"Unknown {what} '{key}'. It belongs {where}.")
        raise unknown_name(what, key, known)


def _homes(kind: inspect.Type, place: Place) -> Iterator[tuple[Place, str]]:
    """Every key that there is, with its table."""
    if isinstance(kind, inspect.StructType):
        yield from ((place, field.name) for field in kind.fields)
        for field in kind.fields:
            yield from _homes(field.type, (*place, field.name))
    elif isinstance(kind, inspect.DictType) and isinstance(kind.key_type, inspect.LiteralType):
        yield from ((place, str(key)) for key in kind.key_type.values)
    elif isinstance(kind, inspect.DictType):
        yield from _homes(kind.value_type, (*place, "NAME"))
    elif isinstance(kind, inspect.VarTupleType):
        yield from _homes(kind.item_type, place)


def _dotted(place: Place) -> str:
    """Entries of a list are numbered from 1."""
    parts = (
        f" #{part}"
        if isinstance(part, int)
        else f".{part if re.fullmatch(r'[A-Za-z0-9_-]+', part) else json.dumps(part)}"
        for part in place
    )
    return "".join(parts).removeprefix(".")
