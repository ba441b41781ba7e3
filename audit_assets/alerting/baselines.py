"""What is usual for each series at each hour of a day, from the four weeks before that day."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import polars as pl

from audit_assets.alerting.rules import BASELINE_DAYS, LEAST_HISTORY_DAYS, SERIES
from audit_assets.alerting.samples import DEFINITIONS
from audit_assets.metrics.intervals import weighted_quantile
from audit_assets.tables.alerts import SIGNALS

DAY = [*SERIES, "date"]
HOUR = [*DAY, "hour"]
WEEKS_LATER = range(7, BASELINE_DAYS + 1, 7)

_FEWEST_SAMPLES = 50
_SAMPLES_THAT_SETTLE_AN_HOUR = 200
_FEWEST_WEEKS = 2

_total = (pl.col("value") * pl.col("samples")).sum()
_observed = pl.col("observed_samples").sum()


def seen_from(rows: pl.LazyFrame, days: pl.DataFrame, days_later: Iterable[int]) -> pl.LazyFrame:
    """Each row again under each of `days` that is so many days later. `age` says how many."""
    ages = pl.DataFrame({"age": list(days_later)})
    pairs = days.join(ages, how="cross").select("age", judged="date", date=pl.col("date") - pl.duration(days="age"))
    return rows.join(pairs.lazy(), on="date").drop("date").rename({"judged": "date"})


def with_history_summed(signals: pl.LazyFrame, days: Sequence[date], timezone: str) -> pl.LazyFrame:
    """Days that are only history need no minutes, and hours only if they share a weekday with one of `days`."""
    day, signal = pl.col("date"), pl.col("signal")
    same_weekday = {judged - timedelta(later) for judged in days for later in WEEKS_LATER}
    # Totals are summed over any span, and the tools of a mix are matched up by their minute.
    summed = [name for name, each in DEFINITIONS.items() if each.form != "total" and name != "tool_share"]
    means = [name for name, each in DEFINITIONS.items() if each.form == "mean"]
    is_history = ~day.is_in(days) & signal.is_in(summed)
    history = (
        signals.filter(is_history)
        .group_by(
            *("date", "signal", "agent", "subject", "detail"),
            hour=pl.when(day.is_in(same_weekday)).then(pl.col("minute").dt.convert_time_zone(timezone).dt.hour()),
            split=pl.when(~signal.is_in(means)).then("value"),
        )
        .agg(pl.col("samples", "observed_samples", "new_sessions").sum(), pl.max("minute", "impact"), total=_total)
        .with_columns(value=pl.coalesce("split", pl.col("total") / pl.col("samples")))
    )
    return pl.concat([signals.filter(~is_history), history.select(SIGNALS.schema.names())])


def usual_values(rows: pl.LazyFrame, days: pl.DataFrame) -> pl.DataFrame:
    """Of rates, means and p95s. `usual` is null with too little history.

    The same hour of the same weekday has few samples in a small lake. Until it has enough, it counts only where it is
    worse than all hours together, so that chance cannot make a rule stricter.
    """
    is_p95 = pl.col("form") == "p95"
    p95 = weighted_quantile("value", 0.95)
    parts = [
        _usual(rows.filter(is_p95).with_columns(weight="samples"), days, p95, ["value"]),
        _usual(rows.filter(~is_p95), days, _total / pl.col("samples").sum(), []),
    ]
    return pl.concat(pl.collect_all(parts, engine="streaming"))


def _usual(rows: pl.LazyFrame, days: pl.DataFrame, measure: pl.Expr, kept_apart: list[str]) -> pl.LazyFrame:
    daily = rows.group_by(*DAY, "is_over", *(pl.col(name).alias("bin") for name in kept_apart)).agg(
        _observed, pl.col("samples").sum(), value=_total / pl.col("samples").sum(), weight=pl.col("samples").sum()
    )
    overall = (
        seen_from(daily, days, range(1, BASELINE_DAYS + 1))
        .group_by(*DAY, "is_over")
        .agg(_observed, overall=measure, history=pl.col("age").max())
        .filter(pl.col("history") >= LEAST_HISTORY_DAYS, pl.col("observed_samples") >= _FEWEST_SAMPLES)
    )
    hourly = rows.group_by(*HOUR, "is_over").agg(_observed, value=measure)
    slots = (
        seen_from(hourly, days, WEEKS_LATER)
        .group_by(HOUR)
        .agg(slot=_middle(), fewest=pl.col("observed_samples").min(), weeks=pl.len())
        .filter(pl.col("weeks") >= _FEWEST_WEEKS)
    )
    worse = (
        pl.when("is_over").then(pl.max_horizontal("slot", "overall")).otherwise(pl.min_horizontal("slot", "overall"))
    )
    return (
        _each_hour(overall)
        .join(slots, on=HOUR, how="left", nulls_equal=True)
        .select(*HOUR, usual=pl.when(pl.col("fewest") >= _SAMPLES_THAT_SETTLE_AN_HOUR).then("slot").otherwise(worse))
    )


def usual_totals(rows: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """The `usual` total of each hour, and the `unit` that one sample adds. Only days with samples make a baseline."""
    hourly = rows.lazy().group_by(HOUR).agg(_observed, value=_total)
    active = rows.lazy().group_by(*DAY, "is_over").agg(unit=_total / _observed)
    every_hour = _each_hour(active).join(hourly, on=HOUR, how="left", nulls_equal=True)
    return (
        seen_from(every_hour.with_columns(pl.col("value").fill_null(0)), days, WEEKS_LATER)
        .group_by(HOUR)
        .agg(pl.col("unit").max(), usual=_middle(), weeks=pl.len())
        .filter(pl.col("weeks") >= _FEWEST_WEEKS, pl.col("unit") > 0)
        .collect(engine="in-memory")
    )


def _each_hour(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.join(pl.LazyFrame({"hour": range(24)}, {"hour": pl.Int8}), how="cross")


def _middle() -> pl.Expr:
    """The median, so that one bad week is not taken for usual. Of two middle weeks, the more lenient."""
    value = pl.col("value")
    return (
        pl.when(pl.col("is_over").first()).then(value.quantile(0.5, "higher")).otherwise(value.quantile(0.5, "lower"))
    )
