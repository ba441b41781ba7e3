"""Keeps one copy of each record."""

import polars as pl


def drop_copies(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The most complete copy of each record, and the copies that were dropped.

    The one kept takes the earliest time of them all: a streamed reply began with its first line, and a replay is
    not when it happened. Nothing here depends on the order in which the copies arrived.
    """
    key = ("run", "record_id")
    is_copied = records.select(key).is_duplicated()
    if not is_copied.any():
        return records, records.clear()
    # A running total only grows.
    completeness = ("sealed_as", "output_tokens", "input_tokens", "reported_cost_usd", "known_fields", "text_bytes")
    copies = (
        records.with_row_index("row")
        .filter(is_copied)
        .sort(
            *completeness,
            "ts",
            "copy_id",
            "source_file",
            "source_line",
            descending=[True] * len(completeness) + [False] * 4,
            nulls_last=True,
        )
        .with_columns(pl.col("ts", "position").min().over(key), first_day=pl.col("day").min().over(key))
    )
    is_best = copies.select(pl.struct(key).is_first_distinct()).to_series()
    best, dropped = copies.filter(is_best), copies.filter(~is_best)
    # Changed in place, since a frame in two parts is slow to gather from.
    earliest = (records[name].clone().scatter(best["row"], best[name]) for name in ("ts", "position", "first_day"))
    is_kept = (~is_copied).scatter(best["row"], True)
    return records.with_columns(earliest).filter(is_kept), dropped.drop("row")
