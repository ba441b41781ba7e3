"""Keeps the number of series within a bound, whatever the logs hold."""

from collections.abc import Sequence

import polars as pl

from audit_assets.tables.vocabulary import NONE

OTHER = "(other)"
MOST_VALUES = {"agent": 20, "model": 20, "tool": 50, "rule": 50, "error_class": 20}
"""The labels whose values come from logs or settings. The others have a fixed set."""

_LONGEST_VALUE = 100
_RECENT = ["today", "30d"]


def bounded(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Each label keeps the same values in every frame, so gauges can be divided. The rest become `(other)`."""
    frames = [rows.with_columns(_plain(label) for label in MOST_VALUES if label in rows) for rows in frames]
    kept = {label: _busiest(label, frames) for label in MOST_VALUES}
    return [
        rows.with_columns(
            pl.when(pl.col(label).is_in(values)).then(label).otherwise(pl.lit(OTHER))
            for label, values in kept.items()
            if label in rows
        )
        for rows in frames
    ]


def _plain(label: str) -> pl.Expr:
    """Prometheus takes an empty value for no label."""
    printable = pl.col(label).str.head(_LONGEST_VALUE).str.replace_all(r"\p{Cc}", " ")
    return printable.replace("", NONE).fill_null(NONE)


def _busiest(label: str, frames: Sequence[pl.DataFrame]) -> list[str]:
    """Recent calls count first, so that a new tool takes the place of a retired one."""
    uses = [rows.select(label, pl.col("^(period|calls)$")) for rows in frames if label in rows]
    nothing = pl.DataFrame(schema={label: pl.String, "period": pl.String, "calls": pl.Float64})
    is_recent = pl.col("period").is_in(_RECENT)
    ranks = (
        pl.concat([nothing, *uses], how="diagonal")
        .group_by(label)
        .agg((pl.col("calls") * is_recent).sum().round().alias("recent"), pl.col("calls").sum().round(), pl.len())
        .sort("recent", "calls", "len", label, descending=[True, True, True, False])
    )
    return ranks[label].head(MOST_VALUES[label]).to_list()
