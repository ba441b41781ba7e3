"""What rules do while their alerts are open. What is in force follows from the alerts, so no run can repeat it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from audit_assets.alerts.actions_inputs import failed_inputs
from audit_assets.alerts.channels import post
from audit_assets.alerts.grouping import digest
from audit_assets.alerts.responses import IDENTITY, followed, with_status
from audit_assets.alerts.state import logged_alerts
from audit_assets.alerts.tables import ALERT_ACTIONS, ALERT_RESPONSES, AVOID, ENDED, STANDING, STARTED, WEBHOOK
from audit_assets.config import Settings
from audit_assets.config.alerts import AlertRule, Alerts
from audit_assets.lake.annotations import annotate, read_annotations
from audit_assets.lake.lake import Lake

Row = Mapping[str, Any]

_SAME = ["alert_id", "rule", "action", "subject", "agent", "standing", "webhook_env"]
_SENT_OF_AN_ALERT = (
    *("alert_id", "rule", "level", "signal", "subject", "agents", "summary", "owner", "action"),
    *("value", "threshold", "started_at", "ended_at"),
)
_RECORDED_BY = "agent-audit"
_RETRIED_FOR = timedelta(days=7)
# An alert further ahead comes from a wrong clock, and would hold until that time had come and gone.
_CLOCK_SLACK = timedelta(hours=1)


def named_by(rule: AlertRule, subject: str | None, agents: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A tool that is down is down for every agent, but only those that were hit lose standing."""
    if avoided := (subject if rule.avoid is True else rule.avoid):
        yield {"action": AVOID, "subject": avoided, "agent": rule.agent}
    for agent in ([rule.agent] if rule.agent else agents) if rule.standing else ():
        yield {"action": STANDING, "standing": rule.standing, "agent": agent}
    if rule.webhook_env:
        yield {"action": WEBHOOK, "webhook_env": rule.webhook_env}


def called_for(alerts: pl.DataFrame, settings: Alerts, now: datetime) -> pl.DataFrame:
    """`alerts` have their status. A breach too old for a notice is too old to act on, so a backfill does nothing."""
    rules, lasts = settings.active_rules, timedelta(hours=settings.max_notice_age_hours)
    current = alerts.filter(
        "is_active", pl.col("last_breach_at") > now - lasts, pl.col("started_at") < now + _CLOCK_SLACK
    )
    rows = [
        {
            **{name: alert[name] for name in IDENTITY},
            **action,
            "action_id": digest(alert["alert_id"], name, action),
            "rule": name,
            "is_drill": False,
            "cause": f"{alert['level']} alert {alert['alert_id']}: {alert['summary']}",
            "expires_at": alert["last_breach_at"] + lasts,
        }
        for alert in current.sort("started_at", "alert_id").to_dicts()
        # A rule acts even if a more urgent one speaks for the alert.
        for name in (alert["rule"], *alert["other_rules"])
        if name in rules
        for action in named_by(rules[name], alert["subject"], alert["agents"])
    ]
    return pl.DataFrame(rows, ALERT_ACTIONS.schema)


def unended(record: pl.DataFrame) -> pl.DataFrame:
    return record.unique("action_id", keep="last", maintain_order=True).filter(event=STARTED)


def changes(wanted: pl.DataFrame, record: pl.DataFrame, alerts: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """The rows that bring the record in line with what is `wanted`, the endings first."""
    begun = unended(record)
    real = followed(begun.filter(~pl.col("is_drill")), alerts)
    status = pl.col("alert_id").replace_strict(alerts["alert_id"], alerts["status"], default=None)
    why = (
        pl.when(status.is_null())
        .then(pl.lit("The alert no longer stands"))
        .when(status.is_in(["ended", "closed"]))
        .then("The alert is " + status.replace("ended", "over"))
        .otherwise(pl.lit("The rule no longer names it, or the last breach is too long ago"))
    )
    over = [
        real.join(wanted, on=_SAME, how="anti", nulls_equal=True).with_columns(cause=why),
        begun.filter("is_drill", pl.col("expires_at") <= now).with_columns(cause=pl.lit("The drill is over")),
    ]
    new = wanted.join(real, on=_SAME, how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat([pl.concat(over).with_columns(event=pl.lit(ENDED)), new.with_columns(event=pl.lit(STARTED))])


def alerts_now(lake: Lake, now: datetime) -> pl.DataFrame:
    return with_status(logged_alerts(lake), read_annotations(lake.store, ALERT_RESPONSES), now)


def in_force(lake: Lake, alerts: pl.DataFrame, settings: Alerts, now: datetime) -> pl.DataFrame:
    """Those of the alerts, and those of drills."""
    drills = unended(read_annotations(lake.store, ALERT_ACTIONS)).filter("is_drill", pl.col("expires_at") > now)
    return pl.concat([drills, called_for(alerts, settings, now)])


def act(lake: Lake, settings: Settings, now: datetime) -> list[str]:
    """For the holder of the lock. Calls the webhooks that are due, records each change, and gives any problems."""
    record = read_annotations(lake.store, ALERT_ACTIONS)
    if unended(record).is_empty() and not any(rule.acts for rule in settings.alerts.active_rules.values()):
        return []
    alerts = alerts_now(lake, now)
    due = changes(called_for(alerts, settings.alerts, now), record, alerts, now)
    return carry_out(lake, settings, due.to_dicts(), {row["alert_id"]: row for row in alerts.to_dicts()}, now)


def carry_out(
    lake: Lake, settings: Settings, due: Sequence[Row], alerts: Mapping[str, Row], now: datetime
) -> list[str]:
    """A webhook is recorded once it is delivered, so one that fails is still due, and is tried by the next run."""
    rows = [{**row, "recorded_by": _RECORDED_BY} for row in due]
    annotate(lake.store, ALERT_ACTIONS, [row for row in rows if row["action"] != WEBHOOK])
    problems: dict[str, str] = {}
    for row in (row for row in rows if row["action"] == WEBHOOK):
        variable = row["webhook_env"]
        # Each further call could take as long to fail.
        if variable in problems:
            continue
        is_given_up = now > row["expires_at"] + _RETRIED_FOR
        if not is_given_up and (problem := _call(lake, settings, row, alerts.get(row["alert_id"]))):
            problems[variable] = f"webhook of the rule {row['rule']}: {problem}."
        else:
            annotate(lake.store, ALERT_ACTIONS, [row | {"cause": "Given up, undelivered"} if is_given_up else row])
    return list(problems.values())


def _call(lake: Lake, settings: Settings, action: Row, alert: Row | None) -> str | None:
    if not (url := os.environ.get(action["webhook_env"], "").strip()):
        return f"{action['webhook_env']} is not set"
    message = {name: action[name] for name in ("event", "action_id", "rule", "is_drill", "cause")}
    message["alert"] = alert and {name: alert[name] for name in _SENT_OF_AN_ALERT}
    rule = settings.alerts.active_rules.get(action["rule"])
    if rule and rule.send_inputs and action["event"] == STARTED:
        message["failed_inputs"] = failed_inputs(lake, settings, alert) if alert else []
    return post(url, message)


def actions_of(lake: Lake, alert: pl.DataFrame) -> pl.DataFrame:
    """What one alert has made happen, oldest first."""
    record = followed(read_annotations(lake.store, ALERT_ACTIONS).filter(~pl.col("is_drill")), alert)
    shown = ("recorded_at", "event", "action", "rule", "subject", "agent", "standing", "cause")
    return record.filter(alert_id=alert["alert_id"].item()).select(shown)


def in_words(action: Row) -> str:
    return {
        AVOID: f"{action['agent'] or 'all agents'} to avoid {action['subject']}",
        STANDING: f"{action['agent']} lowered to {action['standing']}",
        WEBHOOK: "webhook called",
    }[action["action"]]
