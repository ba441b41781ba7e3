"""What the rest of a month will cost, from the days before it. `benchmarks/budgets.py` backtests it."""

from collections.abc import Sequence
from typing import NamedTuple

HISTORY_DAYS = 56
CONFIDENCE = 0.9

_WEEK = 7
_HALF_LIFE_DAYS = 7
# By how much the level is taken to wander in a week, until there are weeks enough to show it.
_USUAL_DRIFT, _PRIOR_WEEKS = 0.1, 2
# The same for the spread of one day about its weekday's mean.
_USUAL_NOISE, _PRIOR_DAYS = 0.3, 2


class Forecast(NamedTuple):
    low: float
    expected: float
    high: float


def forecast(history: Sequence[float], days: int) -> Forecast | None:
    """The sum of the `days` that follow `history`, which has each day's cost. It takes a week to know the weekdays.

    Each day is a level times its weekday's factor. The level is a mean that favours recent days.
    """
    # Most commands need neither, and they are slow to import.
    import numpy as np
    from scipy.special import stdtrit  # type: ignore[import-untyped]

    spent = np.trim_zeros(np.array(history, float), "f")[-HISTORY_DAYS:]
    if len(spent) < _WEEK:
        return None
    if not (spent.any() and days):
        return Forecast(0, 0, 0)
    weekday = np.arange(-len(spent), days) % _WEEK
    means = np.bincount(weekday[: len(spent)], spent) / np.bincount(weekday[: len(spent)])
    past, coming = np.split((means / means.mean())[weekday], [len(spent)])
    weights = 0.5 ** (np.arange(len(spent))[::-1] / _HALF_LIFE_DAYS)
    level = weights @ spent / (weights @ past)
    expected = float(level * coming.sum())
    if not expected:
        return Forecast(0, 0, 0)

    # Errors are shares of the level. They come from the days ahead, the days behind, and the level's drift and trend.
    weeks = spent[len(spent) % _WEEK :].reshape(-1, _WEEK)
    shape, totals = past[-_WEEK:], weeks.sum(axis=1, keepdims=True)
    freedom = (len(weeks) - 1) * (np.count_nonzero(shape) - 1)
    # The only spending may have come before the first whole week.
    scale = ((totals / _WEEK) ** 2).mean() or level**2
    misfit = ((weeks - totals * shape / _WEEK) ** 2).sum() / scale / (shape**2).mean()
    noise = (misfit * np.count_nonzero(shape) / _WEEK + _PRIOR_DAYS * _USUAL_NOISE**2) / (freedom + _PRIOR_DAYS)
    ahead, behind = (coming**2).sum() / coming.sum() ** 2, ((weights * past) ** 2).sum() / (weights @ past) ** 2
    totals = totals.ravel()
    steps = np.diff(totals) / np.maximum((totals[1:] + totals[:-1]) / 2, 1e-12)
    wandering = max((steps**2).sum() - len(steps) * 2 * noise * (shape**2).sum() / _WEEK**2, 0)
    drift = (wandering + _PRIOR_WEEKS * _USUAL_DRIFT**2) / (len(steps) + _PRIOR_WEEKS)
    # A trend is not extended, since it may end. If it goes on, the level lags it by its own age and half the days.
    trend = steps.sum() / (len(steps) + _PRIOR_WEEKS) * (_HALF_LIFE_DAYS / np.log(2) + days / 2) / _WEEK
    variance = noise * (ahead + behind) + drift * (_HALF_LIFE_DAYS / 1.4 + days / 3) / _WEEK + trend**2
    margin = float(np.exp(stdtrit(freedom + _PRIOR_DAYS + 2, (1 + CONFIDENCE) / 2) * np.log1p(variance) ** 0.5))
    return Forecast(expected / margin, expected, expected * margin)
