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

# A smaller day is encoded again, so that its file is the same however the work was cut.
LEAST_ROWS_SPLICED = 25_000


class Piece(NamedTuple):
    table: str
    day: date
    name: str
    rows: int


def draft_pieces(store: Store, table: Table, rows: pl.DataFrame, days: Collection[date]) -> list[Piece]:
    """Rows of other days are dropped: they were built from only part of their input."""
    if rows.is_empty():
        return []
    rows = table.conform(rows)
    by_day = rows.partition_by("date") if rows["date"].n_unique() != 1 else [rows]
    return [
        Piece(table.name, day, store.hand_in(store.draft_frame(of_day)), len(of_day))
        for of_day in by_day
        if (day := of_day["date"][0]) in days
    ]


def join_pieces(store: Store, table: Table, pieces: Sequence[Piece], merge: Merge | None) -> tuple[Path, int]:
    """The draft of a day's file, and its number of rows. The pieces are used up."""
    names, count = [piece.name for piece in pieces], sum(piece.rows for piece in pieces)
    paths = store.local_paths(names)
    if len(pieces) == 1:
        return paths[0], count
    if merge or count < LEAST_ROWS_SPLICED:
        rows = store.scan(names, table.schema).collect()
        rows = table.conform(merge(rows)) if merge else rows
        joined = store.draft_frame(rows), len(rows)
    else:
        joined = store.draft_spliced(paths), count
    for path in paths:
        path.unlink()
    return joined
