"""Finds and reads the settings file."""

import codecs
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from audit_assets.config.checking import settings_from
from audit_assets.config.settings import Defaults, Settings
from audit_assets.errors import AuditError

_SLIPS = {
    r"=\s*\d+,\d": "Write a number with a decimal point and no comma.",
    r"=\s*\d\d?[/.-]\d\d?[/.-]\d\d": "The order of day and month is ambiguous: write a date as YYYY-MM-DD.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*\[?\s*[“”‘’]": "Use straight quotes.",
    r'"[^"]*\\[^"]*"': "Put text that has a backslash in 'single quotes'.",
}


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


def _read_file(path: Path) -> Settings:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise AuditError(f"Cannot read settings from {path}: {error.strerror}. Check --config.") from error
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content:
        raise AuditError(f"{path} is UTF-16 text, in whole or in part. Save it as UTF-8.")
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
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
    )


def _advice(text: str, problem: str) -> str:
    place = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next((advice for slip, advice in _SLIPS.items() if re.search(slip, line)), "Correct that line.")


def _beside(settings_file: Path, location: str) -> str:
    """A path in the settings file is relative to that file, wherever the command runs."""
    return location if "://" in location else str(settings_file.parent / Path(location).expanduser())
