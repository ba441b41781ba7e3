"""Cuts big days and joins small ones, so that each batch fits in memory and is worth the fixed cost of validating."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import count
from typing import NamedTuple

import polars as pl

CHUNK_ROWS = 250_000


class Chunk(NamedTuple):
    day: date
    rows: pl.DataFrame


def chunks_of(day: date, rows: pl.LazyFrame, columns: Collection[str]) -> Iterator[Chunk]:
    """Those of `columns` that the day has, to its real end."""
    wanted = rows.select(pl.selectors.by_name(*columns, require_all=False))
    for offset in count(0, CHUNK_ROWS):
        chunk = wanted.slice(offset, CHUNK_ROWS).collect()
        if chunk.height:
            yield Chunk(day, chunk)
        if chunk.height < CHUNK_ROWS:
            return


def batches_of(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Runs of chunks that have one schema, and at most `CHUNK_ROWS` rows together."""
    batch: list[Chunk] = []
    height = 0
    for chunk in chunks:
        if batch and (height + chunk.rows.height > CHUNK_ROWS or chunk.rows.schema != batch[0].rows.schema):
            yield batch
            batch, height = [], 0
        batch.append(chunk)
        height += chunk.rows.height
    if batch:
        yield batch
