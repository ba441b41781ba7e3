"""The `alerts` table."""

from collections.abc import Iterable

import polars as pl

from audit_assets.alerting.grouping import Trouble, digest, troubles
from audit_assets.alerting.rules import IMPACTS, on_signals
from audit_assets.alerting.stretches import stretches
from audit_assets.alerting.wording import summary
from audit_assets.config.alert_rules import AlertRule
from audit_assets.config.alerts import Alerts
from audit_assets.tables.alerts import ALERTS
from audit_assets.tables.expressions import day_of

_IMPACT_WORDS = {rank: word for word, rank in IMPACTS.items()}


def alerts(evidence: pl.DataFrame, covered: pl.DataFrame, settings: Alerts, timezone: str) -> pl.DataFrame:
    """Over the whole lake, since a breach may last any time. `covered` is what `coverage` gives."""
    rules = on_signals(settings.active_rules)
    found = troubles(stretches(evidence, rules, covered), rules)
    return as_alerts((_described(trouble, settings) for trouble in found), timezone)


def as_alerts(rows: Iterable[dict[str, object]], timezone: str) -> pl.DataFrame:
    named = [{**row, "alert_id": digest(row["topic"], row["started_at"])} for row in rows]
    dated = pl.DataFrame(named, ALERTS.schema).with_columns(date=day_of("started_at", timezone))
    return dated.unique("alert_id", keep="first").sort("started_at", "alert_id")


def assignment(rule: AlertRule, settings: Alerts, names: Iterable[str | None]) -> dict[str, str]:
    """Who should do what. `names` are those of the subject and the agents."""
    owners = (settings.owners[name] for name in names if name in settings.owners)
    return {
        "owner": rule.owner or next(owners, settings.owner),
        "action": rule.action or "Read the sessions that caused it.",
    }


def _described(trouble: Trouble, settings: Alerts) -> dict[str, object]:
    lead, rule, agents = trouble.lead, trouble.rule, trouble.agents
    return {
        **{name: getattr(lead, name) for name in ALERTS.schema if hasattr(lead, name)},
        **assignment(rule, settings, [lead.subject, *agents]),
        "topic": trouble.topic,
        "signal": rule.signal,
        "level": trouble.level,
        "agent": agents[0] if len(agents) == 1 else None,
        "agents": agents,
        "started_at": trouble.started_at,
        "fired_at": trouble.stretches[0].fired_at,
        "last_breach_at": trouble.last_breach_at,
        "ended_at": trouble.ended_at,
        "other_rules": sorted({*(each.rule for each in trouble.stretches), *trouble.symptoms} - {lead.rule}),
        "impact": _IMPACT_WORDS[lead.impact],
        "summary": summary(rule, lead),
    }
