"""What a cell of text may stand for."""

import ast
import re
import warnings
from typing import Any

import msgspec

from audit_assets.formats import values
from audit_assets.formats.reader import LogFile, Reader, ReadValue
from audit_assets.formats.values import NULLS

# Parsing Python takes a hundred times the text's size in memory.
_LONGEST_LITERAL = 2**20
_DATABASE_NULLS = ("NULL", "\\N")
_NAN = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|\bnan\b""")


def is_null(cell: Any, is_free_text: bool = False) -> bool:
    """A person or a tool may well say `None` or `N/A`, so in free text only a database's marks count."""
    if is_free_text:
        return cell in (None, "", *_DATABASE_NULLS)
    return cell is None or (type(cell) is str and cell.strip() in NULLS)


def structure(cell: Any) -> Any:
    """The object or list that a cell holds, as JSON or as pandas writes one. Any other cell as it is."""
    found = values.parsed(cell)
    if type(found) is not str or not cell.startswith(("{", "[")) or len(cell) > _LONGEST_LITERAL:
        return found
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(_NAN.sub(lambda match: match[1] or "None", cell))
        return msgspec.json.decode(msgspec.json.encode(literal))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return cell


def of_rows(reader: Reader) -> Reader:
    """The same reader, for rows in which an object may be a Python literal, or be spread over columns."""

    def start(file: LogFile) -> ReadValue:
        read = reader.start(file)
        return lambda row: read(_with_objects({key: _value(cell) for key, cell in row.items()}))

    return reader.started_by(start)


def _value(cell: Any) -> Any:
    if type(cell) is not str:
        return cell
    if cell in _DATABASE_NULLS:
        return None
    return structure(cell) if cell.startswith(("{'", "['", "[{'")) else cell


def _with_objects(row: dict[str, Any]) -> dict[str, Any]:
    """A column `usage.in` also gives an object `usage`. The column stays, since the dot may be part of its name."""
    objects: dict[str, Any] = {}
    for column in [column for column, cell in row.items() if "." in column and cell is not None]:
        holder, key = objects, column
        while "." in key:
            outer, _, rest = key.partition(".")
            if not isinstance(inner := holder.setdefault(outer, {}), dict):
                break
            holder, key = inner, rest
            # These are flat, and their names have dots.
            if outer in ("attributes", "tags"):
                break
        holder[key] = row[column]
    return row | {key: each for key, each in objects.items() if row.get(key) is None} if objects else row
