"""A piece is some of a day's rows, on its way from the unit that built it into the day's one file."""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import polars as pl

from audit_assets.lake.store import Store
from audit_assets.tables import Table

Merge = Callable[[pl.DataFrame], pl.DataFrame]
"""Makes one row of those that different units have for the same key."""

# Below this, a second encoding costs more in overhead than Arrow saves.
_LEAST_ROWS_AS_ARROW = 10_000


class Piece(NamedTuple):
    table: str
    day: date
    name: str
    rows: int
    is_parquet: bool
    """It may serve as the day's file. Otherwise it is Arrow, which is cheaper to write and to read again."""


def draft_pieces(
    store: Store, table: Table, rows: pl.DataFrame, days: Collection[date], expects_more: bool = False
) -> list[Piece]:
    """Rows of other days are dropped: they were built from only part of their input."""
    rows, pieces = table.conform(rows), []
    present = rows["date"].unique().sort()
    for day in filter(days.__contains__, present):
        of_day = rows.filter(date=day) if len(present) > 1 else rows
        is_parquet = not expects_more or len(of_day) < _LEAST_ROWS_AS_ARROW
        draft = store.draft_frame(of_day) if is_parquet else store.draft_arrow(_known_columns(of_day))
        pieces.append(Piece(table.name, day, store.hand_in(draft), len(of_day), is_parquet))
    return pieces


def join_pieces(store: Store, table: Table, pieces: Sequence[Piece], merge: Merge | None) -> tuple[Path, int]:
    """The draft of a day's file, and its number of rows. The pieces are used up."""
    paths = store.local_paths([piece.name for piece in pieces])
    if len(pieces) == 1 and pieces[0].is_parquet:
        return paths[0], pieces[0].rows
    scans = (
        pl.scan_parquet(path, glob=False, hive_partitioning=False)
        if piece.is_parquet
        else pl.scan_ipc(path, glob=False, hive_partitioning=False).match_to_schema(
            table.schema, missing_columns="insert"
        )
        for piece, path in zip(pieces, paths, strict=True)
    )
    rows = pl.concat([pl.LazyFrame(schema=table.schema), *scans], parallel=False)
    if merge:
        merged = table.conform(merge(rows.collect()))
        joined = store.draft_frame(merged), len(merged)
    else:
        joined = store.draft_frame(rows), sum(piece.rows for piece in pieces)
    for path in paths:
        path.unlink()
    return joined


def _known_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(column.name for column in rows if column.null_count() == len(rows))
