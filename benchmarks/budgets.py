"""Backtests the forecast of a month's cost on simulated months: `python -m benchmarks.budgets [SEED]`."""

import sys
from collections.abc import Callable
from datetime import date, timedelta

import numpy as np

from audit_assets.cost.budgets import month_end
from audit_assets.lake.conditions import month_of

MONTHS = 500
ASKED_ON = (5, 15, 25)
_OFFICE = np.array([1, 1.1, 1.1, 1, 0.8, 0.1, 0.1])
_DAYS = 100


def _noise(random: np.random.Generator, spread: float) -> np.ndarray:
    return random.lognormal(0, spread, _DAYS)


def _step(random: np.random.Generator) -> np.ndarray:
    """Once, in the month or the one before it, the level moves by up to a factor of two."""
    return np.where(np.arange(_DAYS) >= random.integers(_DAYS - 60, _DAYS), 2 ** random.uniform(-1, 1), 1)


# Each takes the random numbers, and each day's factor for an office's week.
WORLDS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "steady, every day": lambda random, week: _noise(random, 0.1),
    "office hours": lambda random, week: week * _noise(random, 0.2),
    "a few people": lambda random, week: week * _noise(random, 0.8) * (random.random(_DAYS) < 0.8),
    "growing 5% a week": lambda random, week: week * _noise(random, 0.2) * 1.05 ** (np.arange(_DAYS) / 7),
    "wandering": lambda random, week: week * _noise(random, 0.2) * np.exp(random.normal(0, 0.04, _DAYS).cumsum()),
    "a sudden change": lambda random, week: week * _noise(random, 0.2) * _step(random),
    "new, 10 days before the month": lambda random, week: week * _noise(random, 0.2) * (np.arange(_DAYS) >= _DAYS - 41),
}


def backtest(world: str, day_asked: int, seed: int, months: int = MONTHS) -> tuple[float, float, float]:
    """The median error of the forecast, that of the month's daily mean so far, and how often the interval held."""
    random, results = np.random.default_rng(seed), []
    for number in range(months):
        first, last = month_of(date(2000 + number // 12, number % 12 + 1, 1))
        days = [last - timedelta(back) for back in reversed(range(_DAYS))]
        costs = dict(zip(days, WORLDS[world](random, _OFFICE[[day.weekday() for day in days]]), strict=True))
        # The question comes at noon, so that day is half over.
        today = first.replace(day=day_asked)
        known = {day: cost / (2 if day == today else 1) for day, cost in costs.items() if day <= today}
        actual, so_far = (sum(cost for day, cost in each.items() if day >= first) for each in (costs, known))
        end = month_end(known, first, today, today)
        assert end, "every world has a week of history"
        run_rate = so_far / (day_asked - 0.5) * last.day
        results.append((abs(end.expected / actual - 1), abs(run_rate / actual - 1), end.low <= actual <= end.high))
    errors, naive, held = zip(*results, strict=True)
    return float(np.median(errors)), float(np.median(naive)), float(np.mean(held))


def main(seed: int) -> None:
    print(f"{MONTHS} months each. Median error (that of the run rate), and how often the likely range held.\n")
    print("| Spending |", " | ".join(f"On day {day}" for day in ASKED_ON), "|\n|---|---|---|---|")
    for world in WORLDS:
        cells = ("{:.1%} ({:.1%}), {:.0%}".format(*backtest(world, day, seed)) for day in ASKED_ON)
        print(f"| {world.capitalize()} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2026)
