"""Judges each metric. One is worse if chance does not explain its change, and that change exceeds its tolerance."""

import math
from collections import Counter
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl

from audit_assets.config.compare import Compare
from audit_assets.releases.estimates import (
    Contrast,
    Power,
    Sample,
    compare_counts,
    compare_means,
    compare_p95,
    compare_shares,
    figure,
)
from audit_assets.releases.metrics import UP, Key, Metric, Readings, metric_for, metrics
from audit_assets.releases.pairing import FEWEST_UNITS


class Verdict(StrEnum):
    WORSE = "worse"
    UNCLEAR = "unclear"
    OK = "ok"
    BETTER = "better"
    TOO_FEW = "too_few"
    UNKNOWN = "unknown"
    NOT_GATED = "not_gated"


_FIGURES = (
    *("baseline", "candidate", "difference", "difference_low", "difference_high", "change", "change_low"),
    *("change_high", "tolerance", "p_value", "p_limit", "detectable"),
)
SCHEMA = pl.Schema(
    dict.fromkeys(("metric", "subject", "label", "unit", "verdict"), pl.String())
    | dict.fromkeys(_FIGURES, pl.Float64())
    | {"is_relative": pl.Boolean(), "is_higher_worse": pl.Boolean()}
    | dict.fromkeys(("baseline_sessions", "candidate_sessions", "sessions_needed"), pl.Int64())
)

# How the false alarms are shared out. Success keeps its power however many tools and rules there are.
_BUDGET = {"success": 0.5, "wholes": 0.3, "parts": 0.2}
_NEGLIGIBLY_UNPRICED = 0.01
_CLEARLY_MORE = 1.25


def verdicts_on(readings: Readings, unpriced: tuple[float, float], settings: Compare) -> pl.DataFrame:
    """A row for each metric and subject. `unpriced` is each side's share of model calls that have no price."""
    order = list(metrics(settings))
    groups = {key: rows for key, rows in readings.items() if _says_something(*key, rows)}
    keys = sorted(groups, key=lambda key: (order.index(key[0]), key[1] or ""))
    chosen = {key: metric_for(*key, settings) for key in keys}
    samples = {key: (_sample(groups[key], False), _sample(groups[key], True)) for key in keys}
    contrasts = {key: _contrast(chosen[key], *samples[key]) for key in keys}
    tested = Counter(
        _family(key)
        for key, contrast in contrasts.items()
        if chosen[key].tolerance is not None and contrast and contrast.effective_units >= FEWEST_UNITS
    )
    rows = []
    for key in keys:
        p_limit = settings.false_alarm_rate * _BUDGET[_family(key)] / max(tested[_family(key)], 1)
        row = _description(key, chosen[key], groups[key], samples[key])
        if contrast := contrasts[key]:
            row |= _differences(contrast) | _judgement(chosen[key], contrast, p_limit)
            row |= _reach(chosen[key], contrast, p_limit, row["baseline_sessions"], row["candidate_sessions"])
        if chosen[key].unit == "usd" and _is_spoilt(row["verdict"], *unpriced):
            row |= {"verdict": Verdict.UNKNOWN, "detectable": None, "sessions_needed": None}
        if chosen[key].tolerance is None:
            row["verdict"] = Verdict.NOT_GATED
        rows.append(row)
    finite = (pl.when(pl.col(name).is_finite()).then(name).alias(name) for name in _FIGURES)
    return _with_cost_excused(pl.DataFrame(rows, SCHEMA).with_columns(finite))


def _with_cost_excused(judged: pl.DataFrame) -> pl.DataFrame:
    """Dearer tasks are no regression if they buy enough successes."""
    is_past_tolerance = (pl.col("difference") > pl.col("tolerance") * pl.col("baseline")).fill_null(False)
    is_bearable = ((pl.col("metric") == "cost_per_success_usd") & ~is_past_tolerance).any()
    is_excused = is_bearable & is_past_tolerance & (pl.col("metric") == "cost_per_task_usd")
    return judged.with_columns(verdict=pl.when(is_excused).then(pl.lit(Verdict.NOT_GATED.value)).otherwise("verdict"))


def _says_something(name: str, subject: str | None, rows: pl.DataFrame) -> bool:
    """Not so of a tool that never failed on either side, or of outcomes that are all unknown."""
    if not rows["trials"].sum():
        return False
    if name == "unknown_rate":
        return rows["value"].n_unique() > 1
    is_always_shown = name in ("success_rate", "measure") or (name, subject) == ("tool_failure_rate", None)
    return is_always_shown or bool((rows["value"] != 0).any())


def _family(key: Key) -> str:
    name, subject = key
    return "success" if name == "success_rate" else "wholes" if subject is None or name == "measure" else "parts"


def _sample(rows: pl.DataFrame, is_candidate: bool) -> Sample | None:
    is_own = rows["is_candidate"].to_numpy() == is_candidate
    units, weights, values, trials = (rows[name].to_numpy()[is_own] for name in ("unit", "weight", "value", "trials"))
    return Sample(units.astype(np.intp), weights, values, trials) if trials.any() else None


def _contrast(metric: Metric, baseline: Sample | None, candidate: Sample | None) -> Contrast | None:
    if not (baseline and candidate):
        return None
    if metric.is_p95:
        return compare_p95(baseline, candidate, metric.tolerance or 0)
    return {"share": compare_shares, "count": compare_counts}.get(metric.unit, compare_means)(baseline, candidate)


def _description(
    key: Key, metric: Metric, rows: pl.DataFrame, samples: tuple[Sample | None, Sample | None]
) -> dict[str, Any]:
    baseline, candidate = (figure(sample, metric.is_p95) if sample else None for sample in samples)
    sessions = rows["session"].n_unique()
    candidate_sessions = rows["session"].filter(rows["is_candidate"]).n_unique()
    return {
        "metric": key[0],
        "subject": key[1],
        "label": metric.label,
        "unit": metric.unit,
        "verdict": Verdict.UNKNOWN,
        "baseline": baseline,
        "candidate": candidate,
        "tolerance": metric.tolerance,
        "is_relative": metric.is_relative,
        "is_higher_worse": None if metric.tolerance is None else metric.worse == UP,
        "baseline_sessions": sessions - candidate_sessions,
        "candidate_sessions": candidate_sessions,
    }


def _differences(contrast: Contrast) -> dict[str, float]:
    return {
        f"{name}{end}": value
        for name, values in (("difference", contrast.difference), ("change", contrast.change))
        if values
        for end, value in zip(("", "_low", "_high"), values, strict=True)
    }


def _allowance(metric: Metric, contrast: Contrast) -> float:
    """The tolerance, in the metric's own unit."""
    return (metric.tolerance or 0) * (abs(contrast.baseline.estimate) if metric.is_relative else 1)


def _judgement(metric: Metric, contrast: Contrast, p_limit: float) -> dict[str, Any]:
    if metric.tolerance is None or contrast.effective_units < FEWEST_UNITS:
        return {"verdict": Verdict.TOO_FEW}
    p_worse, p_better = (contrast.p_rise, contrast.p_drop)[:: metric.worse]
    worsening, allowance = contrast.difference.estimate * metric.worse, _allowance(metric, contrast)
    if worsening > allowance and not math.isclose(worsening, allowance, abs_tol=1e-12):
        verdict = Verdict.WORSE if p_worse <= p_limit else Verdict.UNCLEAR
    else:
        verdict = Verdict.BETTER if worsening < 0 and p_better <= p_limit else Verdict.OK
    return {"verdict": verdict, "p_value": p_worse, "p_limit": p_limit}


def _reach(metric: Metric, contrast: Contrast, p_limit: float, *sessions: int) -> dict[str, Any]:
    """The least change that this much data would catch, and the sessions a side that the change in question needs."""
    gap, low, high = contrast.difference
    if metric.tolerance is None or math.isinf(high - low):
        return {}
    power, allowance = Power(contrast, metric.worse, p_limit), _allowance(metric, contrast)
    target = max(allowance, gap * metric.worse)
    a_side = 2 / sum(1 / count for count in sessions)
    needed = a_side * max(power.times_the_data(target), FEWEST_UNITS / contrast.effective_units) if target else None
    return {"detectable": power.detectable(allowance), "sessions_needed": needed and math.ceil(min(needed, 1e15))}


def _is_spoilt(verdict: Verdict, baseline: float, candidate: float) -> bool:
    """Missing prices make a side look cheap. A rise stands unless they may be what made the baseline look so."""
    if verdict == Verdict.WORSE:
        return baseline > max(_NEGLIGIBLY_UNPRICED, candidate * _CLEARLY_MORE)
    return max(baseline, candidate) > _NEGLIGIBLY_UNPRICED
