"""Each series has a gauge for each pace, which evidence fills and drains between empty and full."""

from collections.abc import Collection
from datetime import date

import polars as pl

from audit_assets.alerting.scores import FULL, PACES
from audit_assets.alerting.series import series


def gauge(scores: pl.Series, is_first: pl.Series) -> pl.Series:
    """The running sum of the scores, held between 0 and FULL, and starting again from 0 at each first row.

    Adding and then clipping twice is the same as doing so once with other bounds. So each pass doubles how many rows
    back every row has taken in, until none depends on what came before.
    """
    add, low, high = map(pl.col, ("add", "low", "high"))
    fixed = pl.when("is_first").then(add.clip(0, FULL))
    steps = pl.DataFrame({"add": scores, "is_first": is_first}).select(
        add, low=fixed.otherwise(0), high=fixed.otherwise(FULL)
    )
    reach = 1
    while not steps["low"].equals(steps["high"]):
        steps = steps.select(
            add + add.shift(reach, fill_value=0),
            *((bound.shift(reach, fill_value=0) + add).clip(low, high) for bound in (low, high)),
        )
        reach *= 2
    return steps["low"]


def live_part(evidence: pl.DataFrame, finished: Collection[date]) -> pl.DataFrame:
    """The rows that a breach does or yet may depend on, a series at a time. Each series' rows must be in order of time.

    A gauge with no top is simple to work out, and never lower. Where it goes from empty to empty at every pace
    without filling, the rows say nothing, and that is true of most.
    """
    # On an unfinished day some steps will not count, so none may drain the gauge here.
    is_finished = pl.col("date").is_in(list(finished))
    scores = (pl.when(is_finished).then(pace).otherwise(pl.col(pace).clip(0)).alias(pace) for pace in PACES)
    sums = [pl.col(pace) for pace in PACES]
    level, is_first = pl.col("level"), pl.col("series").ne_missing(pl.col("series").shift())
    is_open = (level > 0) & is_first.shift(-1, fill_value=True)
    rise = (is_first | (level.shift() == 0)).cum_sum()
    live = (
        evidence.select(series, *scores)
        .with_row_index()
        .sort("series", maintain_order=True)
        .with_columns(each.cum_sum().over("series") for each in sums)
        .with_columns(level=pl.max_horizontal(each - each.cum_min().over("series").clip(None, 0) for each in sums))
        .filter(rise.is_in(rise.filter((level >= FULL) | is_open).implode()))
    )
    return evidence[live["index"]]
