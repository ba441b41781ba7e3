"""The `signals` table: all that the rules need of a day, in a size that does not grow with its traffic."""

import math

import polars as pl

from audit_assets.alerting.samples import DEFINITIONS, samples, sources
from audit_assets.tables.alerts import SIGNALS

DAY_MINUTES = 1440

_LATENCY_BIN = math.log(1.1)
_SORT = ["date", "minute", "agent", "subject", "detail"]


def signals(low_confidence: float, timezone: str, **tables: pl.LazyFrame) -> pl.DataFrame:
    rows = sources(tables, low_confidence, timezone)
    counted = pl.collect_all((_counted(name, rows, timezone) for name in DEFINITIONS), engine="in-memory")
    return SIGNALS.conform(pl.concat(counted)).sort("signal", *_SORT, "value")


def _counted(name: str, rows: dict[str, pl.LazyFrame], timezone: str) -> pl.LazyFrame:
    signal, value = DEFINITIONS[name], pl.col("value")
    split = {"rate": value, "p95": ((value.clip(0.1).log() / _LATENCY_BIN).round() * _LATENCY_BIN).exp()}
    # One session's retries are not independent evidence.
    sort = pl.struct("date", "session_id", "subject", "detail", "split", pl.col("ts").dt.truncate("10m"))
    return (
        samples(name, rows, timezone)
        .with_columns(split=split.get(signal.form, pl.lit(0.0)), minute=step_of("ts", signal.step_minutes, timezone))
        .sort("ts")
        .with_columns(is_new=sort.is_first_distinct() | pl.col("session_id").is_null())
        .group_by(*_SORT, "split")
        .agg(
            total=(value * pl.col("weight")).sum(),
            samples=pl.col("weight").sum(),
            observed_samples=pl.len(),
            new_sessions=pl.col("is_new").sum(),
            impact=pl.col("impact").max(),
        )
        .with_columns(
            signal=pl.lit(name), value=pl.col("split") if signal.form in split else pl.col("total") / pl.col("samples")
        )
    )


def step_of(moment: str, minutes: int | pl.Expr, timezone: str) -> pl.Expr:
    """The start of the step that a moment is in. Steps are counted from the start of its `date`."""
    start = start_of_day(timezone)
    return start + pl.duration(minutes=(pl.col(moment) - start).dt.total_minutes() // minutes * minutes)


def start_of_day(timezone: str, day: pl.Expr | None = None) -> pl.Expr:
    """Of `date`, unless another day is given. Where summer time skips midnight, the day starts an hour later."""
    midnight = (pl.col("date") if day is None else day).cast(pl.Datetime("us"))
    if timezone == "UTC":
        return midnight.dt.replace_time_zone("UTC")
    starts = (
        (midnight + pl.duration(hours=hours)).dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        for hours in (0, 1)
    )
    return pl.coalesce(starts).dt.convert_time_zone("UTC")
