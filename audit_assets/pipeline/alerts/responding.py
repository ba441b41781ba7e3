"""What people do about alerts, from the commands and the pages alike. It needs no lock, and sends nothing."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import polars as pl

from audit_assets.alerting.responses import IDENTITY
from audit_assets.config import Settings
from audit_assets.errors import AuditError, unknown_name
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.annotating import record
from audit_assets.pipeline.remembered import remembered
from audit_assets.pipeline.standing.published import publish_standing
from audit_assets.tables.alerts import ALERT_RESPONSES, CONCLUSIONS

Alert = Mapping[str, Any]
"""The row that `queries.alerts.find_alert` gives."""


def acknowledge(
    lake: Lake, settings: Settings, alert: Alert, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    if alert["status"] == "closed":
        raise AuditError(f"Alert {alert['alert_id']} is closed. To change its conclusion, close it again.")
    return record(lake, settings, ALERT_RESPONSES, [{**_about(alert), "response": "acknowledged", "note": note}], by)


def close(
    lake: Lake, settings: Settings, alert: Alert, conclusion: str, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    if (word := conclusion.strip().lower()) not in CONCLUSIONS:
        raise unknown_name("conclusion", conclusion, CONCLUSIONS)
    row = {**_about(alert), "response": "closed", "conclusion": word, "note": note}
    recorded = record(lake, settings, ALERT_RESPONSES, [row], by)
    # Recorders keep more detail while the file says that an alert is open.
    publish_standing(lake, remembered(lake, settings))
    return recorded


def mute(
    lake: Lake, settings: Settings, rule: str, until: datetime, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    """It replaces any earlier muting of the rule, so a time that has come ends one."""
    if rule not in settings.alerts.active_rules:
        raise unknown_name("rule", rule, settings.alerts.active_rules, "List them with `agent-audit alerts rules`.")
    row = {"rule": rule, "response": "muted", "muted_until": until, "note": note}
    return record(lake, settings, ALERT_RESPONSES, [row], by)


def _about(alert: Alert) -> dict[str, object]:
    return {name: alert[name] for name in (*IDENTITY, "rule", "level")}
