"""The rules that watch signals, with what each leaves unsaid filled in."""

import math
from collections.abc import Mapping

import polars as pl

from audit_assets.alerting.samples import DEFINITIONS
from audit_assets.alerting.signals import DAY_MINUTES
from audit_assets.config.alert_rules import AlertRule
from audit_assets.config.alerts import Impact

Rules = Mapping[str, AlertRule]

SERIES = ["rule", "agent", "subject", "detail"]
"""What is judged apart."""
IMPACTS: dict[Impact, int] = {"low": -1, "normal": 0, "critical": 1}
BASELINE_DAYS = 28
LEAST_HISTORY_DAYS = 14

_STEPS = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 480, DAY_MINUTES)
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("rule", "signal", "form", "only_agent", "only_subject"), pl.String()),
        **dict.fromkeys(("by_agent", "by_subject", "critical_only", "is_over"), pl.Boolean()),
        **dict.fromkeys(("absolute", "factor"), pl.Float64()),
        **dict.fromkeys(("minutes", "step", "min_samples"), pl.Int64()),
    }
)


def minutes_of(rule: AlertRule) -> int:
    return rule.minutes or 15


def form_of(rule: AlertRule) -> str:
    """That of its signal, but `window` for a total with no baseline, which is exact and needs no statistics."""
    form = DEFINITIONS[str(rule.signal)].form
    return "window" if form == "total" and rule.factor is None else form


def min_samples_of(rule: AlertRule) -> int:
    return rule.min_samples or (1 if form_of(rule) == "window" else 5)


def on_signals(rules: Rules) -> dict[str, AlertRule]:
    return {name: rule for name, rule in rules.items() if rule.signal in DEFINITIONS}


def days_back(rules: Rules) -> int:
    """How many days of signals it takes to judge the one after them."""
    windows = [math.ceil(minutes_of(rule) / DAY_MINUTES) for rule in rules.values() if form_of(rule) == "window"]
    return max(BASELINE_DAYS, max(windows, default=0) + LEAST_HISTORY_DAYS)


def as_frame(rules: Rules) -> pl.DataFrame:
    """So that all are judged in one pass."""
    return pl.DataFrame([_row(name, rule) for name, rule in rules.items()], _SCHEMA)


def _row(name: str, rule: AlertRule) -> dict[str, object]:
    signal = DEFINITIONS[str(rule.signal)]
    per = rule.per or signal.per
    # Three steps make up its duration, so that no single one can raise an alert.
    steps = [step for step in _STEPS if step % signal.step_minutes == 0 and step * 3 <= minutes_of(rule)]
    return {
        "rule": name,
        "signal": rule.signal,
        "form": form_of(rule),
        "only_agent": rule.agent,
        "only_subject": rule.subject,
        "by_agent": per in ("agent", "both") or rule.agent is not None,
        "by_subject": per in ("subject", "both") or rule.subject is not None,
        "critical_only": bool(rule.critical_only),
        "is_over": rule.is_over,
        "absolute": rule.threshold,
        "factor": rule.factor,
        "minutes": minutes_of(rule),
        "step": signal.step_minutes if form_of(rule) == "window" else max(steps, default=signal.step_minutes),
        "min_samples": min_samples_of(rule),
    }
