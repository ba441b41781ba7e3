"""Any one producer leaves most columns empty."""

import polars as pl


def sparse(rows: pl.DataFrame) -> pl.DataFrame:
    """The same rows, with each column of nothing but nulls held as one value. It is then free to sort and filter."""
    empty = [column for column in rows if column.null_count() == len(rows)]
    return rows.with_columns(pl.lit(None, column.dtype).alias(column.name) for column in empty)
