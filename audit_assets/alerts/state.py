"""What logs cannot tell about alerts: those about the audit itself, the notices sent, and what people did."""

from collections.abc import Mapping
from datetime import datetime
from io import BytesIO
from typing import Any, NamedTuple

import polars as pl

from audit_assets.alerts.notices import NOTICE
from audit_assets.alerts.responses import IDENTITY, with_status
from audit_assets.alerts.tables import ALERT_RESPONSES, ALERTS, CONCLUSIONS
from audit_assets.config import Settings
from audit_assets.config.cost import BUDGET_RULES
from audit_assets.errors import AuditError, unknown_name
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.lake.store import Store
from audit_assets.privacy.annotating import record

Alert = Mapping[str, Any]
"""The row that `find_alert` gives."""


class StateFile(NamedTuple):
    name: str
    schema: pl.Schema

    def read(self, store: Store) -> pl.DataFrame:
        content = store.read(self.name)
        try:
            return pl.read_parquet(BytesIO(content)) if content else pl.DataFrame(schema=self.schema)
        except pl.exceptions.PolarsError as error:
            raise AuditError(
                f"{store.url}/{self.name} is damaged. Delete it: recent notices are then sent again."
            ) from error

    def write(self, store: Store, rows: pl.DataFrame) -> None:
        store.write_frame(self.name, rows)


SELF_ALERTS = StateFile("_state/own_alerts.parquet", ALERTS.schema)
NOTICES = StateFile("_state/notices.parquet", NOTICE)


def logged_alerts(lake: Lake) -> pl.DataFrame:
    days = (day for day, built in lake.manifest.of(ALERTS.name).items() if built.rows or built.is_dirty)
    return lake.scan(ALERTS.name, days).collect()


def all_alerts(lake: Lake, now: datetime) -> pl.DataFrame:
    """Those from the logs and those about the audit, each with its `status`."""
    alerts = pl.concat([logged_alerts(lake), SELF_ALERTS.read(lake.store)])
    return with_status(alerts, read_annotations(lake.store, ALERT_RESPONSES), now)


def acknowledge(
    lake: Lake, settings: Settings, alert: Alert, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    """It reopens a closed alert that still breaches."""
    if alert["status"] == "closed" and alert["ended_at"] is not None:
        raise AuditError(f"Alert {alert['alert_id']} is closed and over. To change its conclusion, close it again.")
    return record(lake, settings, ALERT_RESPONSES, [{**_about(alert), "response": "acknowledged", "note": note}], by)


def close(
    lake: Lake, settings: Settings, alert: Alert, conclusion: str, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    if (word := conclusion.strip().lower()) not in CONCLUSIONS:
        raise unknown_name("conclusion", conclusion, CONCLUSIONS)
    row = {**_about(alert), "response": "closed", "conclusion": word, "note": note}
    return record(lake, settings, ALERT_RESPONSES, [row], by)


def mute(
    lake: Lake, settings: Settings, rule: str, until: datetime, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    """It replaces any earlier muting of the rule, so a time that has come ends one."""
    if rule not in (*settings.alerts.active_rules, *BUDGET_RULES.values()):
        raise unknown_name("rule", rule, settings.alerts.active_rules, "List them with `agent-audit alerts rules`.")
    row = {"rule": rule, "response": "muted", "muted_until": until, "note": note}
    return record(lake, settings, ALERT_RESPONSES, [row], by)


def _about(alert: Alert) -> dict[str, object]:
    return {name: alert[name] for name in (*IDENTITY, "rule", "level")}
