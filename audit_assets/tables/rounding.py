"""How many digits a figure keeps."""

import polars as pl

_SIGNIFICANT_DIGITS = 12


def rounded(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the last bits, in which sums in parallel differ from run to run."""
    return rows.with_columns(pl.col(pl.Float64).round_sig_figs(_SIGNIFICANT_DIGITS))
