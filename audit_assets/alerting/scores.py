"""How strongly one step of time speaks for a breach.

A score is the log of how much likelier the step is if the true value is past the threshold by some factor than if it
is at the threshold. Summed, that is Page's CUSUM: while a rule holds, a sum of E takes over e^E samples by chance.
"""

import math
from collections.abc import Callable

import polars as pl

PACES = {"sharp": 16.0, "steady": 3.0, "slow": 1.2}
"""The factors. A large one finds an outage in a few calls, and a small one finds a slight excess in the end."""
FULL = 1_000_000
"""The evidence that raises an alert. In whole numbers, sums are the same in any order."""

_EVIDENCE = 10.0
"""The same as a log-likelihood ratio. benchmarks/alerts.py shows the misses and false alarms that it gives."""
_NEAREST_TO_CERTAIN = 1e-4


def of_share(bad: pl.Expr, good: pl.Expr, allowed_odds: pl.Expr) -> dict[str, pl.Expr]:
    odds = allowed_odds.clip(_NEAREST_TO_CERTAIN, 1 / _NEAREST_TO_CERTAIN)
    return _paced(lambda factor: bad * math.log(factor) - (bad + good) * ((1 + factor * odds) / (1 + odds)).log())


def of_mean(mean: pl.Expr, allowed: pl.Expr, samples: pl.Expr) -> dict[str, pl.Expr]:
    """Each sample is taken to vary as much as it is large, as in an exponential distribution."""

    def score(factor: float) -> pl.Expr:
        shift = _towards_breach(factor)
        return samples * ((1 - 1 / shift) * mean / allowed.clip(1e-12) - shift.log())

    return _paced(score)


def of_count(count: pl.Expr, allowed: pl.Expr) -> dict[str, pl.Expr]:
    """As in a Poisson distribution."""
    return _paced(lambda factor: count * _towards_breach(factor).log() - allowed * (_towards_breach(factor) - 1))


def of_certainty(is_breached: pl.Expr) -> dict[str, pl.Expr]:
    return dict.fromkeys(PACES, pl.when(is_breached).then(FULL).otherwise(-FULL).cast(pl.Int64))


def _towards_breach(factor: float) -> pl.Expr:
    return pl.when("is_over").then(factor).otherwise(1 / factor)


def _paced(score: Callable[[float], pl.Expr]) -> dict[str, pl.Expr]:
    """However much traffic there is, a step counts for no more than its share of the rule's duration."""
    most = (FULL * pl.col("step") / pl.col("minutes")).ceil().clip(upper_bound=FULL)
    return {
        pace: (score(factor) * FULL / _EVIDENCE).clip(-most, most).round().cast(pl.Int64)
        for pace, factor in PACES.items()
    }
