"""Rates, quantiles and MTBF over weighted rows, with their 95% intervals."""

import math
from functools import lru_cache
from statistics import NormalDist

import polars as pl

from audit_assets.tables.expressions import ratio, weighted

_Z = 1.959964
_NEWTON_STEPS = 5


def wilson(rate: pl.Expr, observed: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The ends of the interval for a rate, which may be weighted, seen in `observed` trials."""
    spread = _Z**2 / observed
    centre = (rate + spread / 2) / (1 + spread)
    margin = _Z * (rate * (1 - rate) / observed + spread / observed / 4).sqrt() / (1 + spread)
    return (centre - margin).clip(0, 1), (centre + margin).clip(0, 1)


def effective_trials(rate: pl.Expr, observed_hits: pl.Expr, observed: pl.Expr) -> pl.Expr:
    """How many unsampled trials would be as precise. Three successes that stand for 300 are still only three."""
    misses = observed - observed_hits
    matched = 1 / (rate * (1 - rate) * (1 / observed_hits + 1 / misses))
    return pl.when(observed_hits > 0, misses > 0).then(matched).otherwise(observed)


@lru_cache(4096)
def gamma_quantile(shape: int, share: float) -> float:
    """By Newton's method. SciPy has it, but importing that would add a tenth to a small run."""
    # Wilson and Hilferty's approximation.
    x = shape * (1 - 1 / (9 * shape) + NormalDist().inv_cdf(share) / (3 * math.sqrt(shape))) ** 3
    for _ in range(_NEWTON_STEPS):
        density = math.exp((shape - 1) * math.log(x) - x - math.lgamma(shape))
        # The distribution function is the density times this series.
        series, term, count = 0.0, 1.0, shape
        while (term := term * x / count) > series * 1e-17:
            series, count = series + term, count + 1
        x -= series - share / density
    return x


def with_mtbf(totals: pl.DataFrame) -> pl.DataFrame:
    """Add `mtbf_s` and its chi-square interval, from `active_s`, `timed_failures` and `observed_timed_failures`."""
    observed = totals["observed_timed_failures"].fill_null(0).cast(pl.Int64)
    most = pl.Series([gamma_quantile(count + 1, 0.975) for count in observed], dtype=pl.Float64)
    fewest = pl.Series([gamma_quantile(count, 0.025) if count else None for count in observed], dtype=pl.Float64)
    # Sampling scales the estimate. Only the failures that were seen narrow the interval.
    active_s = pl.when(pl.col("active_s") > 0, pl.col("timed_failures").is_not_null()).then("active_s")
    exposure_s = active_s / ratio("timed_failures", "observed_timed_failures").fill_null(1)
    return totals.with_columns(
        mtbf_s=ratio(active_s, "timed_failures"),
        mtbf_low_s=exposure_s / most,
        mtbf_high_s=pl.when(pl.col("timed_failures") > 0).then(exposure_s / fewest),
    )


def weighted_quantile(name: str, share: float) -> pl.Expr:
    """The smallest value that `share` of the weight does not exceed."""
    weight = pl.when(pl.col(name).is_not_null()).then("weight").otherwise(0).sort_by(name, nulls_last=True)
    # The tolerance keeps rounding from skipping a value that reaches the share exactly.
    is_reached = weight.cum_sum() >= weight.sum() * share * (1 - 1e-12)
    return pl.col(name).sort(nulls_last=True).filter(is_reached).first()


def rate(name: str, hits: pl.Expr, trials: pl.Expr, observed_hits: pl.Expr, observed: pl.Expr) -> list[pl.Expr]:
    """The columns `name`, `name_low` and `name_high`: a weighted rate and its 95% interval."""
    share = ratio(hits, trials).clip(0, 1)
    # The formulas name their inputs dozens of times. As fields, each is planned and worked out once.
    seen = pl.struct(share=share, hits=observed_hits, trials=observed)
    sized = seen.struct.with_fields(trials=effective_trials(*map(pl.field, ("share", "hits", "trials"))))
    ends = zip(("low", "high"), wilson(pl.field("share"), pl.field("trials")), strict=True)
    return [
        share.alias(name),
        *(sized.struct.with_fields(end=value).struct.field("end").alias(f"{name}_{end}") for end, value in ends),
    ]


def rate_of_rows(name: str, hits: pl.Expr, trials: pl.Expr) -> list[pl.Expr]:
    """The same over weighted rows, given each row's hits and trials as counts or as conditions."""
    hits, trials = (side.cast(pl.Int64).fill_null(0) for side in (hits, trials))
    return rate(name, weighted(hits), weighted(trials), hits.sum(), trials.sum())
