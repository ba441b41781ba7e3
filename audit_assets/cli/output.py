"""Standard output, and the local files that commands read and write."""

import io
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from audit_assets.answers import Frames
from audit_assets.errors import AuditError
from audit_assets.tables.spreadsheet import as_csv as as_csv


def write(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(text: str) -> None:
    print(f"agent-audit: warning: {text}", file=sys.stderr)


def as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2).decode() + "\n"


def sections_as_json(answer: Frames, single_rows: Collection[str] = ("summary",)) -> str:
    return as_json(
        {
            name: next(iter(rows.to_dicts()), None) if name in single_rows else records(rows)
            for name, rows in answer.items()
        }
    )


def records(rows: pl.DataFrame) -> list[dict[str, Any]]:
    # DuckDB sums integers into decimals, which JSON would carry as strings.
    plain = [
        column.cast(pl.Float64 if column.dtype.scale else pl.Int128) if isinstance(column.dtype, pl.Decimal) else column
        for column in rows
    ]
    return pl.DataFrame(plain).to_dicts()


def local_path(name: str) -> Path:
    if "://" in name:
        raise AuditError(f"{name} is not a local file. Name one, and copy it there afterwards.")
    return Path(name).expanduser()


def read_file(name: str) -> bytes:
    try:
        return local_path(name).read_bytes()
    except OSError as error:
        raise AuditError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


def write_file(name: str, content: bytes) -> None:
    """A file is replaced whole or not at all. A pipe or a device is written to."""
    path = local_path(name)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        temp_file = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            temp_file.write_bytes(content)
            if path.exists():
                temp_file.chmod(path.stat().st_mode)
            temp_file.replace(path)
        finally:
            temp_file.unlink(missing_ok=True)
    except OSError as error:
        raise AuditError(f"Cannot write {name}: {error.strerror}. Name another file.") from error
