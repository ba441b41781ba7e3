"""A frame as CSV that is safe to open in a spreadsheet."""

import msgspec
import polars as pl

# What a spreadsheet would run as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_csv(rows: pl.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    columns = []
    for column in rows:
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            cells = [
                None if cell is None else msgspec.json.encode(cell, enc_hook=str).decode() for cell in column.to_list()
            ]
            column = pl.Series(column.name, cells, pl.String)
        columns.append(column.str.replace(_FORMULA, "'$1") if column.dtype == pl.String else column)
    return pl.DataFrame(columns).write_csv()
