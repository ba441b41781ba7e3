"""The `alert_evidence` table: each rule applied to each step of a day.

A day's rows depend on that day and on a fixed number before it, whichever other days are judged along with it.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import polars as pl

from audit_assets.alerting import scores
from audit_assets.alerting.baselines import DAY, seen_from, usual_values, with_history_summed
from audit_assets.alerting.rules import BASELINE_DAYS, LEAST_HISTORY_DAYS, Rules, as_frame, days_back
from audit_assets.alerting.signals import step_of
from audit_assets.alerting.totals import against_usual, in_windows
from audit_assets.config.alerts import Impact
from audit_assets.tables.alerts import ALERT_EVIDENCE
from audit_assets.tables.expressions import ratio

IMPACTS: dict[Impact, int] = {"low": -1, "normal": 0, "critical": 1}

_form, _value, _samples, _observed = map(pl.col, ("form", "value", "samples", "observed_samples"))
_day = pl.struct(DAY).hash().alias("day")
"""One series on one day. A number is much quicker to group, join and sort by than its names."""


def alert_evidence(
    signals: pl.LazyFrame, days: Sequence[date], rules: Rules, impact: Mapping[str, Impact], timezone: str
) -> pl.DataFrame:
    judged, read = pl.DataFrame({"date": days}, {"date": pl.Date}), signals.select(pl.col("date").unique()).collect()
    has_history = any((day - min(read["date"], default=day)).days >= LEAST_HISTORY_DAYS for day in days)
    table = as_frame(rules).filter(pl.col("factor").is_null() | has_history)
    signals = signals.filter(pl.col("signal").is_in(table["signal"].implode()))
    if set(read["date"]) - set(days):
        signals = with_history_summed(signals, days, timezone).collect(engine="streaming").lazy()
    rows = _by_rule(signals, table, impact, timezone)
    parts = [pl.DataFrame(schema=ALERT_EVIDENCE.schema)]
    if len(sampled := rows.filter(_form.is_in(["rate", "p95", "mean"]))):
        parts.append(_calm_runs_joined(_of_samples(_with_other_tools(sampled, judged), judged, timezone)))
    if len(windows := rows.filter(form="window")):
        steps = in_windows(windows, table, judged, days_back(rules), timezone)
        parts.append(_calm_runs_joined(steps.with_columns(_day).sort("day", "minute")))
    if len(totals := rows.filter(form="total")):
        parts.append(against_usual(totals, table, judged, timezone))
    return pl.concat(map(ALERT_EVIDENCE.conform, parts)).sort(ALERT_EVIDENCE.key)


def _by_rule(signals: pl.LazyFrame, rules: pl.DataFrame, impact: Mapping[str, Impact], timezone: str) -> pl.DataFrame:
    """The rows that each rule watches, under the series that it judges them in."""
    ranks = {name: IMPACTS[word] for name, word in impact.items()}
    set_for = (pl.col(name).replace_strict(ranks, default=None, return_dtype=pl.Int64) for name in ("subject", "agent"))
    is_wanted = (
        pl.col(f"only_{name}").is_null() | (pl.col(f"only_{name}") == pl.col(name)) for name in ("agent", "subject")
    )
    rows = signals.with_columns(
        impact=pl.coalesce(*(set_for if ranks else ()), "impact", 0),
        hour=pl.col("minute").dt.convert_time_zone(timezone).dt.hour(),
    ).collect(engine="in-memory")
    has_critical = (rows["impact"] > 0).any()
    is_critical = (pl.col("impact") > 0).any().over("date", "signal", "agent", "subject") if has_critical else False
    return (
        rows.lazy()
        .with_columns(is_critical=is_critical)
        .join(rules.filter(has_critical | ~pl.col("critical_only")).lazy(), on="signal")
        .filter(*is_wanted, pl.col("is_critical") | ~pl.col("critical_only"))
        .with_columns(
            own_agent="agent",
            agent=pl.when("by_agent").then("agent"),
            subject=pl.when("by_subject").then("subject"),
            # One critical tool does not make all tools together critical.
            impact=pl.when(pl.any_horizontal("by_agent", "by_subject", "critical_only")).then("impact").otherwise(0),
        )
        .drop("is_critical", "critical_only", "only_agent", "only_subject", "by_agent", "by_subject")
        .collect(engine="streaming")
    )


def _with_other_tools(rows: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """In `tool_share`, a call of one tool is a sample with value 0 for each of the others."""
    group, mix = ["rule", "agent", "subject"], rows.filter(signal="tool_share")
    if mix.is_empty():
        return rows.with_columns(is_in_mix=True)
    step, counts = [*group, "own_agent", "minute"], ["samples", "observed_samples", "new_sessions"]
    own = mix.group_by(*step, "detail").agg(pl.col(counts).sum().name.prefix("own_"))
    others = (
        mix.group_by(step)
        .agg(pl.col(counts).sum(), pl.exclude(*counts, "detail").first())
        .join(mix.select(*group, "detail").unique(), on=group, nulls_equal=True)
        .join(own, on=[*step, "detail"], how="left", nulls_equal=True)
        .with_columns(*(pl.col(name) - pl.col(f"own_{name}").fill_null(0) for name in counts), value=0.0)
    )
    # A tool is part of a mix from its first call until four weeks after its last.
    in_mix = seen_from(mix.lazy().select(DAY).unique(), days, range(BASELINE_DAYS + 1)).select(_day).collect()
    absent = others.filter(_observed > 0).select(*rows.columns, is_in_mix=_day.is_in(in_mix["day"].implode()))
    return pl.concat([rows.with_columns(is_in_mix=True), absent])


def _of_samples(rows: pl.DataFrame, days: pl.DataFrame, timezone: str) -> pl.DataFrame:
    threshold, is_over = pl.col("threshold"), pl.col("is_over")
    is_bad = (
        pl.when(_form == "rate")
        .then((_value == 1) == is_over)
        .otherwise(pl.when(is_over).then(_value > threshold).otherwise(_value < threshold))
    )
    allowed = pl.when(_form == "p95").then(0.05).when(is_over).then(threshold).otherwise(1 - threshold)
    steps = (
        _with_thresholds(rows, days)
        .with_columns(is_bad=is_bad, minute=step_of("minute", pl.col("step"), timezone))
        .with_columns(bad_agent=pl.when("is_bad").then("own_agent"))
        .group_by("day", "minute")
        .agg(
            pl.first(*DAY, "form", "is_over", "step", "minutes"),
            pl.col("samples", "observed_samples", "new_sessions").sum(),
            pl.col("threshold", "usual").min(),
            pl.col("impact").max(),
            total=(_value * _samples).sum(),
            bad=(pl.col("is_bad") * _samples).sum(),
            observed_bad=(pl.col("is_bad") * _observed).sum(),
            new_bad=(pl.col("is_bad") * pl.col("new_sessions")).sum(),
            agents="bad_agent",
        )
        .sort("day", "minute")
        .with_columns(
            value=pl.when(_form == "p95").then("bad").otherwise("total") / _samples,
            since="minute",
            odds=allowed / (1 - allowed),
        )
    )
    if not rows["samples"].equals(rows["observed_samples"]):
        steps = steps.join(_good_weights(rows, days), on="day", how="left", maintain_order="left")
        steps = steps.with_columns(pl.col("odds") * _oversampling())
    good = _observed - pl.col("observed_bad")
    as_share = scores.of_share(pl.col("new_bad"), good, pl.col("odds"))
    as_mean = scores.of_mean(_value, threshold, pl.col("new_sessions"))
    return steps.with_columns(
        pl.when(_form == "mean").then(as_mean[pace]).otherwise(as_share[pace]).alias(pace) for pace in scores.PACES
    ).collect(engine="in-memory")


def _with_thresholds(rows: pl.DataFrame, days: pl.DataFrame) -> pl.LazyFrame:
    """The rows of the days to judge. A relative rule has none until it has a baseline."""
    is_relative = pl.col("factor").is_not_null()
    judged = rows.lazy().filter(pl.col("date").is_in(days["date"].implode()), "is_in_mix").with_columns(_day)
    if rows["factor"].count():
        usual = usual_values(rows.lazy().filter(is_relative), days).select(_day, "hour", "usual")
        judged = judged.join(usual.lazy(), on=["day", "hour"], how="left")
    else:
        judged = judged.with_columns(usual=pl.lit(None, pl.Float64))
    both = ("absolute", pl.col("usual") * pl.col("factor"))
    threshold = pl.when("is_over").then(pl.max_horizontal(both)).otherwise(pl.min_horizontal(both))
    return judged.filter(~is_relative | pl.col("usual").is_not_null()).with_columns(
        threshold=pl.when(_form == "rate").then(threshold.clip(0, 1)).otherwise(threshold)
    )


def _good_weights(rows: pl.DataFrame, days: pl.DataFrame) -> pl.LazyFrame:
    """The good samples of the days before, since a day may open with a run of bad ones."""
    good = rows.lazy().filter(_form == "rate", (_value == 1) != pl.col("is_over"))
    daily = good.group_by(DAY).agg(earlier_good=_samples.sum(), earlier_observed=_observed.sum())
    return seen_from(daily, days, range(1, 8)).group_by(_day).agg(pl.col("earlier_good", "earlier_observed").sum())


def _oversampling() -> pl.Expr:
    """How many times likelier a bad sample is to be logged than a good one. Only what was logged is evidence."""

    def so_far(values: pl.Expr) -> pl.Expr:
        return values.cum_sum().over("day")

    bad, observed_bad = pl.col("bad"), pl.col("observed_bad")
    good_weight = ratio(
        so_far(_samples - bad) + pl.col("earlier_good").fill_null(0),
        so_far(_observed - observed_bad) + pl.col("earlier_observed").fill_null(0),
    )
    return good_weight.fill_null(1) / ratio(so_far(bad), so_far(observed_bad)).fill_null(1)


def _calm_runs_joined(steps: pl.DataFrame) -> pl.DataFrame:
    """Steps that only lower the evidence can be added up beforehand. That leaves few rows for a quiet day.

    `steps` are in order of `day` and `minute`.
    """
    is_calm = pl.max_horizontal(*scores.PACES) <= 0
    opens = ~is_calm | ~is_calm.shift(fill_value=False) | pl.col("day").ne_missing(pl.col("day").shift())
    marked = steps.lazy().with_columns(opens=opens, is_calm=is_calm, run=opens.cum_sum())
    runs = marked.group_by("run").agg(
        pl.col("samples", "observed_samples", *scores.PACES).sum(),
        pl.col("impact").max(),
        value=ratio((_value * _samples).sum(), _samples.sum()).fill_null(0),
    )
    agents = pl.when(~pl.col("is_calm")).then("agents").list.drop_nulls().list.unique().list.sort()
    firsts = marked.filter("opens").with_columns(agents=agents)
    return runs.join(firsts, on="run", suffix="_of_first").collect(engine="in-memory")
