"""Which rules earn their keep, and which others would?"""

from datetime import date, datetime, timedelta

import polars as pl

from audit_assets.alerting.proposals import proposals
from audit_assets.alerting.responses import mutes
from audit_assets.alerting.rules import BASELINE_DAYS, LEAST_HISTORY_DAYS
from audit_assets.alerting.samples import DEFINITIONS
from audit_assets.alerting.wording import condition
from audit_assets.config import Settings
from audit_assets.config.alert_rules import AlertRule
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.queries.alerts import alerts
from audit_assets.queries.scope import Answer, Scope
from audit_assets.tables.alerts import ALERT_RESPONSES

_NOISE_THAT_RETIRES = 3
_IGNORED_THAT_RETIRE = 10
_DAYS_PROPOSED_FROM = 90


def rule_record(scope: Scope, settings: Settings, now: datetime) -> pl.DataFrame:
    """Each rule's `state`, how often it `fired`, was `acted_on` or was `noise`, and any `advice` to retire it."""
    rules, seen = settings.alerts.active_rules, _signal_days(scope.lake)
    described = pl.DataFrame(
        [(name, rule.level or "P2", condition(rule), *_state(rule, seen, settings)) for name, rule in rules.items()],
        dict.fromkeys(("rule", "level", "condition", "state", "reason"), pl.String),
        orient="row",
    )
    is_noise = pl.col("conclusion").is_in(["noise", "expected"]).fill_null(False)
    is_acted_on = pl.col("responded_at").is_not_null() & ~is_noise
    every = alerts(scope, now)
    counts = every.group_by("rule").agg(
        fired=pl.len(), acted_on=is_acted_on.sum(), noise=is_noise.sum(), last_fired_at=pl.col("fired_at").max()
    )
    fired, acted_on, noise = map(pl.col, ("fired", "acted_on", "noise"))
    advice = (
        pl.when(noise >= _NOISE_THAT_RETIRES, noise > 2 * acted_on)
        .then(pl.format("{} of its {} alerts needed no action", noise, fired))
        # In a lake where nobody answers any alert, silence says nothing of a rule.
        .when(fired >= _IGNORED_THAT_RETIRE, acted_on == 0, (acted_on + noise).sum() > 0)
        .then(pl.format("nobody acted on any of its {} alerts", fired))
    )
    return (
        described.join(counts, on="rule", how="left", maintain_order="left")
        .join(mutes(read_annotations(scope.lake.store, ALERT_RESPONSES), now), on="rule", how="left")
        .with_columns(pl.col("fired", "acted_on", "noise").fill_null(0))
        .with_columns(advice=advice)
        .sort("fired", "level", "rule", descending=[True, False, False])
    )


def _recent_signals(lake: Lake, days: int) -> pl.LazyFrame:
    logged = [day for day, built in lake.manifest.of("signals").items() if built.rows]
    return lake.scan("signals", (day for day in logged if max(logged) - day <= timedelta(days)))


def _signal_days(lake: Lake) -> pl.DataFrame:
    rows = _recent_signals(lake, BASELINE_DAYS).group_by("signal", "agent", "subject")
    return rows.agg(pl.col("date").min(), pl.col("impact").max(), last_day=pl.col("date").max()).collect()


def _state(rule: AlertRule, seen: pl.DataFrame, settings: Settings) -> tuple[str, str | None]:
    """`watching`, `learning` or `idle`, and why it is not watching."""
    if rule.signal == "missing_heartbeat" and not settings.monitors:
        return "idle", "no agent is set as always on"
    if rule.signal not in DEFINITIONS or rule.signal == "safety_findings":
        return "watching", None
    wanted = {"signal": rule.signal, "agent": rule.agent, "subject": rule.subject}
    own = seen.filter(**{name: value for name, value in wanted.items() if value})
    if own.is_empty():
        return "idle", "the logs have no samples for it"
    critical = [name for name, impact in settings.alerts.impact.items() if impact == "critical"]
    is_critical = pl.any_horizontal(pl.col("impact") > 0, pl.col("agent", "subject").is_in(critical))
    if rule.critical_only and own.filter(is_critical).is_empty():
        return "idle", "nothing is marked critical"
    history = (max(own["last_day"], default=date.min) - min(own["date"])).days
    if rule.factor is not None and history < LEAST_HISTORY_DAYS:
        return "learning", f"too little history: {history} of {LEAST_HISTORY_DAYS} days"
    return "watching", None


def proposed_rules(lake: Lake, settings: Settings) -> Answer:
    """The `proposals`, each with its `toml`, and the alerts that they `would_have_fired` in the last 90 days."""
    signals = _recent_signals(lake, _DAYS_PROPOSED_FROM).collect()
    proposed, fired = proposals(signals, settings.alerts, lake.timezone)
    return {"proposals": proposed, "would_have_fired": fired}
