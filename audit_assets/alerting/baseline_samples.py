"""The `baseline_samples` table: the little that later days need to know of a day."""

from collections.abc import Mapping

import polars as pl

from audit_assets.alerting.baselines import DAY, HOUR, mean, p95
from audit_assets.alerting.rules import Rules, as_frame
from audit_assets.alerting.series import by_rule
from audit_assets.config.alerts import Impact
from audit_assets.tables.alerts import BASELINE_SAMPLES

_form, _is_relative = pl.col("form"), pl.col("factor").is_not_null()
_counts = pl.col("samples", "observed_samples").sum()


def baseline_samples(signals: pl.LazyFrame, rules: Rules, impact: Mapping[str, Impact], timezone: str) -> pl.DataFrame:
    # Any rate needs the weights of earlier days, if the logs are sampled.
    table = as_frame(rules).filter(_is_relative | (_form == "rate"))
    rows = by_rule(_hourly(signals, timezone), table, impact, timezone).lazy()
    daily = (
        rows.filter(_form != "total")
        .group_by(*DAY, split=pl.when(_form != "mean").then("value"))
        .agg(_counts, value=mean)
        .with_columns(value=pl.coalesce("split", "value"))
    )
    means = rows.filter(_is_relative, _form != "p95").group_by(HOUR).agg(_counts, value=mean)
    p95s = rows.filter(_is_relative, _form == "p95").with_columns(weight="samples").group_by(HOUR)
    parts = pl.collect_all([daily, means, p95s.agg(_counts, value=p95)], engine="in-memory")
    return BASELINE_SAMPLES.conform(pl.concat(parts, how="diagonal")).sort(BASELINE_SAMPLES.key)


def _hourly(signals: pl.LazyFrame, timezone: str) -> pl.LazyFrame:
    """The steps added up by hour, so that far fewer are repeated for each rule. `minute` is the hour's first."""
    hour = pl.col("minute").dt.convert_time_zone(timezone).dt.hour().alias("hour")
    steps = signals.group_by("date", hour, "signal", "agent", "subject", "detail", "value")
    return steps.agg(_counts, pl.min("minute"), pl.max("impact")).collect(engine="in-memory").lazy()
