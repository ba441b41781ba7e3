"""Rules and breaches, in words."""

from audit_assets.alerting.rules import form_of, minutes_of
from audit_assets.alerting.samples import DEFINITIONS
from audit_assets.alerting.stretches import Stretch
from audit_assets.config.alert_rules import AlertRule


def figure(signal: str, value: float) -> str:
    if DEFINITIONS[signal].form == "rate":
        return _percent(value)
    if signal.endswith("_ms"):
        return f"{value:,.0f} ms"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"${number}" if signal.endswith("_usd") else number


def condition(rule: AlertRule) -> str:
    """Such as "tool failure rate over 5% for 3 min"."""
    if rule.signal not in DEFINITIONS:
        return str(rule.signal).replace("_", " ")
    side = "over" if rule.is_over else "under"
    limits = [] if rule.threshold is None else [f"{side} {figure(rule.signal, rule.threshold)}"]
    limits += [] if rule.factor is None else [f"{_percent(abs(rule.factor - 1))} {side} usual"]
    of = "".join(f" of {name}" for name in (rule.subject, rule.agent) if name)
    during = f"{'in' if form_of(rule) == 'window' else 'for'} {_span(minutes_of(rule))}"
    only = ", if critical" if rule.critical_only else ""
    return f"{DEFINITIONS[rule.signal].words}{of} {' and '.join(limits)} {during}{only}"


def summary(rule: AlertRule, stretch: Stretch) -> str:
    name, form = str(rule.signal), form_of(rule)
    about = " / ".join(part for part in (stretch.agent, stretch.subject, stretch.detail) if part)
    limit = f"{'over' if rule.is_over else 'under'} {figure(name, stretch.threshold)}"
    if form == "p95":
        found = f"{limit}: {_percent(stretch.value)} of calls took longer"
    elif form in ("window", "total"):
        found = f"{figure(name, stretch.value)} in {_span(minutes_of(rule))}, {limit}"
    else:
        found = f"{figure(name, stretch.value)}, {limit}"
    usual = "" if stretch.usual is None else f" (usually {figure(name, stretch.usual)})"
    return f"{about}{': ' if about else ''}{DEFINITIONS[name].words} {found}{usual}"


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%" if share < 9.99 else f"{share:,.0%}"


def _span(minutes: int) -> str:
    size, unit = next((size, unit) for size, unit in ((1440, "d"), (60, "h"), (1, "min")) if minutes % size == 0)
    return f"{minutes // size} {unit}"
