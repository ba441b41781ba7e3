"""Finds and reads the settings file. It forgives what has one meaning, and names the place of anything else."""

import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args
from zoneinfo import available_timezones

import msgspec
from msgspec import inspect

from audit_assets.charset import UTF8, text_of
from audit_assets.config.mappings import KindName
from audit_assets.config.settings import Defaults, Settings
from audit_assets.errors import AuditError, unknown_name

Place = tuple[str | int, ...]
Checked = TypeVar("Checked")


_SLIPS = {
    r"=\s*\d+,\d": "Write a number with a decimal point and no comma.",
    r"=\s*\d\d?[/.-]\d\d?[/.-]\d\d": "The order of day and month is ambiguous: write a date as YYYY-MM-DD.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*\[?\s*[“”‘’]": "Use straight quotes.",
    r'"[^"]*\\[^"]*"': "Put text that has a backslash in 'single quotes'.",
}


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
        raise AuditError(f"{problem}{f' in `{_dotted(where)}`' if where else ''}. Correct that setting.") from error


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


def load_settings(sources: Sequence[str] = (), lake: str | None = None, config: str | None = None) -> Settings:
    """Combine the arguments, which are the flags, with the environment and the settings file."""
    named = config or os.environ.get("AUDIT_CONFIG")
    path = Path(named or "audit.toml").expanduser()
    settings = _read_file(path) if named or path.exists() else Defaults()
    from_environment = [part.strip() for part in os.environ.get("AUDIT_SOURCES", "").split(",") if part.strip()]
    return msgspec.structs.replace(
        settings,
        sources=tuple(sources or from_environment or settings.sources),
        lake=lake or os.environ.get("AUDIT_LAKE") or settings.lake,
        hash_key=os.environ.get("AUDIT_HASH_KEY") or settings.hash_key,
        scheduler=os.environ.get("AUDIT_SCHEDULER") or settings.scheduler,
    )


def load_file_alone(path: Path) -> Settings:
    """For one of several lakes in a process: the environment's locations cannot be meant for them all."""
    stated = _read_file(path.absolute())
    if stated.lake == Settings().lake:
        raise AuditError(f"{path} does not say where its lake is. Set `lake` in it.")
    return msgspec.structs.replace(load_settings(config=str(path)), sources=stated.sources, lake=stated.lake)


def _read_file(path: Path) -> Settings:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise AuditError(f"Cannot read settings from {path}: {error.strerror}. Check the path.") from error
    # TOML is always UTF-8, and so are the rules that we append to this file.
    if b"\0" in content:
        raise AuditError(f"{path} is UTF-16 text, in whole or in part. Save it as UTF-8.")
    try:
        text = text_of(content, UTF8).replace("\r\n", "\n").replace("\r", "\n")
        document = tomllib.loads(text)
        settings = settings_from(document)
    except UnicodeDecodeError as error:
        raise AuditError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise AuditError(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}") from error
    except AuditError as error:
        raise AuditError(f"{path}: {error}") from error
    return msgspec.structs.replace(
        settings,
        sources=tuple(_beside(path, source) for source in settings.sources),
        lake=_beside(path, settings.lake) if "lake" in document else settings.lake,
        # In full, since the lake remembers them for commands that run elsewhere.
        owners=tuple(
            msgspec.structs.replace(owner, table=owner.table and _beside(path.absolute(), owner.table))
            for owner in settings.owners
        ),
        expectations={
            table: tuple(_beside(path.absolute(), suite) for suite in suites)
            for table, suites in settings.expectations.items()
        },
    )


def _advice(text: str, problem: str) -> str:
    place = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next((advice for slip, advice in _SLIPS.items() if re.search(slip, line)), "Correct that line.")


def _beside(settings_file: Path, location: str) -> str:
    """A path in the settings file is relative to that file, wherever the command runs."""
    return location if "://" in location else str(settings_file.parent / Path(location).expanduser())
