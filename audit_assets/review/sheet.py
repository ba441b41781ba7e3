"""Reads labels from CSV, as spreadsheets save it."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from audit_assets.errors import AuditError
from audit_assets.review.labels import Label

_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 10
_FIELDS = {
    **dict.fromkeys(("session_id", "session"), "session_id"),
    **dict.fromkeys(("event_id", "step", "seq"), "step"),
    **dict.fromkeys(("note", "notes", "comment"), "note"),
    **dict.fromkeys(("recorded_by", "by", "reviewer"), "by"),
    "label": "label",
}
# Our own CSV puts an apostrophe before what a spreadsheet would take for a formula.
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")


def decoded(content: bytes, name: str, encoding: str | None = None) -> str:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise AuditError(f"{name} is a workbook. Save it as CSV.")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode(encoding or ("utf-16" if is_utf16 else "utf-8")).removeprefix("\ufeff")
    except LookupError as error:
        raise AuditError(f"Unknown encoding '{encoding}'. Try cp1252 or gbk.") from error
    except UnicodeError as error:
        # A wrong guess would garble notes for good, since labels are never edited.
        raise AuditError(
            f"{name} is not {encoding or 'UTF-8'} text. Save it as CSV UTF-8, or give --encoding, such as cp1252."
        ) from error


def read_sheet(text: str, name: str) -> list[Label]:
    """One for each row that has a label. Other columns are ignored, so the queue's own CSV can be filled in."""
    rows, header = _below_header(text, name)
    labels = []
    for number, cells in rows:
        origin = f"{name}, row {number}: "
        if any(map(str.strip, cells[len(header) :])):
            raise AuditError(f"{origin}It has more cells than the header. Put a note that has a comma in quotes.")
        said: dict[str, str] = {}
        for field, cell in zip(header, cells, strict=False):
            if field and cell.strip():
                said.setdefault(field, _GUARD.sub("", cell.strip()))
        if "label" in said:
            labels.append(Label(**{"session_id": "", **said}, origin=origin))
        elif "note" in said:
            raise AuditError(f"{origin}It has a note and no label. Give one, even if it is `unknown`.")
    return labels


def _below_header(text: str, name: str) -> tuple[Iterator[tuple[int, list[str]]], list[str | None]]:
    for delimiter in _DELIMITERS:
        rows = _rows(text, name, delimiter, is_strict=False)
        for number, cells in islice(rows, _MOST_TITLE_ROWS + 1):
            header = [_FIELDS.get(re.sub(r"[\s-]+", "_", cell.strip().lower())) for cell in cells]
            if {"session_id", "label"} <= set(header):
                if header.count("label") > 1:
                    raise AuditError(f"{name} has two columns named label. Keep one.")
                return islice(_rows(text, name, delimiter, is_strict=True), number, None), header
    raise AuditError(f"{name} has no header with `session_id` and `label`. Start from `agent-audit review --csv`.")


def _rows(text: str, name: str, delimiter: str, is_strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Numbered as a spreadsheet shows them. Unless it is strict, a quote left open swallows the rows after it."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=is_strict)
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise AuditError(f"{name}, line {reader.line_num}: It is not valid CSV ({error}). Check its quotes.") from error
