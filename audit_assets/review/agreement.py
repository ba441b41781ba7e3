"""What a labelled random sample says of the automatic outcome, of the judge, and of the true success rate."""

import polars as pl

from audit_assets.metrics.intervals import wilson
from audit_assets.tables.expressions import ratio, weighted

_is_success = pl.col("label") == "success"
_could_tell = pl.col("label") != "unknown"
# Kish's: how many sessions of equal weight would be as precise.
_effective_size = pl.col("weight").sum() ** 2 / (pl.col("weight") ** 2).sum()


def _share(condition: pl.Expr) -> pl.Expr:
    return ratio(weighted(condition), pl.col("weight").sum()).clip(0, 1)


def corrected_success(population: pl.DataFrame, sample: pl.DataFrame) -> pl.DataFrame:
    """One row: `corrected_success_rate`, with `_low` and `_high`. Null without a label that says either way.

    How many sessions have each automatic `outcome` is known, so only how many of each truly succeeded is estimated.
    The three Wilson intervals are combined by the method of variance estimates recovery (Zou and Donner, 2008).
    """
    known = sample.filter(_could_tell)
    low, high = wilson(_share(_is_success), _effective_size)
    found = known.group_by("outcome").agg(rate=_share(_is_success), low=low, high=high)
    # An outcome that the sample missed is left as it is, and could be wholly wrong.
    overall = known.select(_share(_is_success)).item()
    uncorrected = pl.col("outcome").replace_strict({"success": 1.0, "failure": 0.0}, default=overall)
    strata = (
        population.group_by("outcome")
        .agg(pl.col("weight").sum())
        .join(found, on="outcome", how="left")
        .select(
            pl.col("rate").fill_null(uncorrected),
            pl.col("low").fill_null(0),
            pl.col("high").fill_null(1),
            part=pl.col("weight") / pl.col("weight").sum(),
        )
    )
    rate = pl.when(not known.is_empty()).then((pl.col("part") * pl.col("rate")).sum())
    below, above = (((pl.col("part") * (pl.col(end) - pl.col("rate"))) ** 2).sum().sqrt() for end in ("low", "high"))
    return strata.select(
        corrected_success_rate=rate, corrected_success_rate_low=rate - below, corrected_success_rate_high=rate + above
    ).select(pl.all().clip(0, 1))


def agreement(graded: pl.DataFrame, *by: str) -> pl.DataFrame:
    """A row for each grader. `graded` has a `label`, a `weight` and `says_success`, null if it cannot say."""
    says = pl.col("says_success")
    same = _share(says == _is_success)
    by_chance = _share(says) * _share(_is_success) + _share(~says) * _share(~_is_success)
    low, high = wilson(same, _effective_size)
    return (
        graded.filter(_could_tell, says.is_not_null())
        .group_by(by)
        .agg(
            sessions=pl.len(),
            false_successes=(says & ~_is_success).sum(),
            false_failures=(~says & _is_success).sum(),
            agreement_rate=same,
            agreement_rate_low=low,
            agreement_rate_high=high,
            kappa=ratio(same - by_chance, (1 - by_chance).round(12)),
        )
        .sort(by)
    )
