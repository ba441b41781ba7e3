"""How many digits a figure keeps."""

from collections.abc import Mapping

import polars as pl

_SIGNIFICANT_DIGITS = 12


def rounded(rows: pl.DataFrame, digits: int = _SIGNIFICANT_DIGITS) -> pl.DataFrame:
    """Without the last bits, in which sums in parallel differ from run to run."""
    return rows.with_columns(pl.col(pl.Float64).round_sig_figs(digits))


def each_rounded(frames: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    return {name: rounded(rows) for name, rows in frames.items()}
