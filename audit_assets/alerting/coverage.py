"""How far the logs reach, so that what has not been logged yet is not taken for silence."""

from collections.abc import Collection
from datetime import date, timedelta

import polars as pl


def last_days(days: Collection[date]) -> list[date]:
    """Those of the days with samples whose logs may be unfinished, since the next day has none."""
    return sorted(day for day in days if day + timedelta(1) not in days)


def coverage(signals: pl.LazyFrame, days: Collection[date]) -> pl.DataFrame:
    """Each day with samples, and for each of the `last_days` its `last_minute`. It needs only their signals.

    The lake's latest minute will not do, since one wrong clock would put it far ahead.
    """
    ends = (
        signals.filter(pl.col("date").is_in(last_days(days))).group_by("date").agg(last_minute=pl.col("minute").max())
    )
    logged = pl.DataFrame({"date": sorted(days)}, {"date": pl.Date})
    later_days = pl.int_range(pl.len()).reverse()
    return logged.with_columns(later_days=later_days).join(ends.collect(), on="date", how="left")


def finished_days(covered: pl.DataFrame) -> list[date]:
    return covered.filter(pl.col("last_minute").is_null())["date"].to_list()
