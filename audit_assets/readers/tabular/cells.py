"""What a cell of text may stand for."""

import ast
import re
import warnings
from dataclasses import replace
from typing import Any

import msgspec

from audit_assets.readers import values
from audit_assets.readers.reader import LogFile, Reader, ReadValue
from audit_assets.readers.spellings import NULLS

# Parsing Python takes a hundred times the text's size in memory.
_LONGEST_LITERAL = 2**20
_NAN = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|\bnan\b""")


def is_null(cell: Any, is_free_text: bool = False) -> bool:
    """A person or a tool may well say `None` or `N/A`, so in free text only a database's marks count."""
    if is_free_text:
        return cell in (None, "", "NULL", "\\N")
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
    """The same reader, for rows in which pandas may have written an object as a Python literal."""

    def start(file: LogFile) -> ReadValue:
        read = reader.start(file)
        return lambda row: read({key: structure(cell) if _is_literal(cell) else cell for key, cell in row.items()})

    return replace(reader, start=start)


def _is_literal(cell: Any) -> bool:
    return type(cell) is str and cell.startswith(("{'", "['", "[{'"))
