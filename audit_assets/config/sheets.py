"""Reads a small CSV file as a spreadsheet may have saved it: in its encoding, with its delimiter and its dates."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from audit_assets.charset import encoding_of, text_of
from audit_assets.errors import AuditError

_DAY = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:[ T].*)?")


class Sheet(NamedTuple):
    name: str
    header: list[str]
    rows: dict[int, list[str]]
    """By the line that each ends on, as long as the header. Blank ones are left out."""
    is_continental: bool
    """Semicolons part its cells, as where the day comes before the month."""

    def days(self, texts: Iterable[str]) -> dict[str, date]:
        """The day that each text names. One day over 12 settles the order of day and month for them all."""
        found = {text: _DAY.fullmatch(text) for text in texts}
        turned = [match for match in found.values() if match and len(match[1]) <= 2]
        is_month_first = any(int(match[3]) > 12 for match in turned)
        is_day_first = any(int(match[1]) > 12 or match[2] == "." or self.is_continental for match in turned)
        days = {}
        for text, match in found.items():
            try:
                first, middle, last = map(int, match.group(1, 3, 4) if match else ())
                if first > 99:
                    days[text] = date(first, middle, last)
                elif is_month_first or is_day_first or first == middle:
                    month, day = (first, middle) if is_month_first else (middle, first)
                    days[text] = date(last if last > 99 else 2000 + last, month, day)
                else:
                    raise AuditError(f"{self.name}: '{text}' could be either of two days. Write it as YYYY-MM-DD.")
            except ValueError:
                raise AuditError(f"{self.name}: '{text}' is not a day. Write it as YYYY-MM-DD.") from None
        return days


def decoded(name: str, content: bytes) -> str:
    for encoding in (encoding_of([content]), "cp1252"):
        # One accent is too little for a detector, and is most likely from Excel in the West.
        try:
            return text_of(content, encoding)
        except (UnicodeDecodeError, LookupError):
            continue
    raise AuditError(f"{name} is not text. Save it as CSV, in UTF-8.")


def sheet_from(name: str, content: bytes) -> Sheet:
    text = decoded(name, content)
    if "\0" in text:
        raise AuditError(f"{name} is not text. Save it as CSV, in UTF-8.")
    text = re.sub(r"^sep=.(?=[\r\n])", "", text)
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        rows = {reader.line_num: cells for row in reader if any(cells := [cell.strip() for cell in row])}  # noqa: B035
    except csv.Error as error:
        raise AuditError(f"{name}:{reader.line_num} is not valid CSV ({error}). Correct that line.") from error
    if not rows:
        raise AuditError(f"{name} is empty. Give it a header and rows.")
    header = rows.pop(min(rows))
    for line in (line for line, cells in rows.items() if any(cells[len(header) :])):
        raise AuditError(f"{name}:{line} has more cells than the header. Put a cell that has a {delimiter} in quotes.")
    padded = {line: (cells + [""] * len(header))[: len(header)] for line, cells in rows.items()}
    return Sheet(name, header, padded, delimiter == ";")
