"""Replaces days of a table, each with one whole file."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

import polars as pl

from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.manifest import Partition
from audit_assets.lake.pieces import Merge, Piece, draft_pieces, join_pieces
from audit_assets.tables import Table

_EDITED_ROWS = 100_000


class Publication:
    """Gathers a table's rows for some days, in any number of pieces, on disk."""

    def __init__(self, lake: Lake, table: Table, days: Sequence[date], merge: Merge | None = None) -> None:
        self._lake, self._table, self._days, self._merge = lake, table, days, merge
        self._pieces: dict[date, list[Piece]] = defaultdict(list)
        self._rows: dict[date, int] = {}
        self._drafts: dict[date, tuple[Path, str]] = {}

    def add(self, rows: pl.DataFrame) -> None:
        for piece in draft_pieces(self._lake.store, self._table, rows, self._days):
            self.add_piece(piece)

    def add_piece(self, piece: Piece) -> None:
        self._pieces[piece.day].append(piece)

    def prepare(self) -> None:
        """Draft each day's file, and mark the days that will change as in doubt. Commit before `publish`."""
        partitions = self._lake.manifest.of(self._table.name)
        present = self._lake.store.names_in(self._table.name) if self._days else set()
        for day in self._days:
            draft, self._rows[day] = join_pieces(self._lake.store, self._table, self._pieces[day], self._merge)
            self._drafts[day] = draft, digest_of(draft)
            old = partitions.get(day)
            if old and (old.digest != self._drafts[day][1] or old.is_suspect or f"{day}.parquet" not in present):
                old.doubt()

    def publish(self, built_from: Mapping[date, str]) -> None:
        """Move in the files that differ. A day that comes out the same leaves what depends on it fresh."""
        partitions = self._lake.manifest.of(self._table.name)
        for day, (draft, digest) in self._drafts.items():
            size = draft.stat().st_size
            if day in partitions and partitions[day].digest == digest:
                draft.unlink()
            else:
                self._lake.store.put(draft, file_of(self._table.name, day))
                self._lake.proven.add((self._table.name, day, digest))
            later_days = partitions[day].later_days if day in partitions else []
            partitions[day] = Partition(digest, self._rows[day], built_from.get(day, ""), later_days, size)


def digest_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]


def edit_day(
    lake: Lake, table: Table, day: date, edit: Callable[[pl.DataFrame], pl.DataFrame], is_forced: bool = False
) -> None:
    """Change a day's rows without building it again, and commit. A day that `edit` leaves alone is not written."""

    def pieces() -> Iterator[pl.DataFrame]:
        rows = lake.scan(table.name, [day])
        total = rows.select(pl.len()).collect().item()
        return (rows.slice(start, _EDITED_ROWS).collect() for start in range(0, total, _EDITED_ROWS))

    before = lake.manifest.of(table.name)[day]
    if not (is_forced or before.is_in_doubt) and all(edit(rows).equals(rows) for rows in pieces()):
        return
    built_from, publication = before.built_from, Publication(lake, table, [day])
    for rows in pieces():
        publication.add(edit(rows))
    publication.prepare()
    lake.commit()
    publication.publish({day: built_from})
    lake.commit()
