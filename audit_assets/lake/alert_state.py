"""What logs cannot tell about alerts: those about the audit itself, and the notices sent. No table depends on these."""

from datetime import datetime
from io import BytesIO
from typing import NamedTuple

import polars as pl

from audit_assets.alerting.notices import NOTICE
from audit_assets.alerting.responses import with_status
from audit_assets.errors import AuditError
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.lake.store import Store
from audit_assets.tables.alerts import ALERT_RESPONSES, ALERTS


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


OWN_ALERTS = StateFile("_state/own_alerts.parquet", ALERTS.schema)
NOTICES = StateFile("_state/notices.parquet", NOTICE)


def logged_alerts(lake: Lake) -> pl.DataFrame:
    days = (day for day, built in lake.manifest.of(ALERTS.name).items() if built.rows or built.is_in_doubt)
    return lake.scan(ALERTS.name, days).collect()


def all_alerts(lake: Lake, now: datetime) -> pl.DataFrame:
    """Those from the logs and those about the audit, each with its `status`."""
    alerts = pl.concat([logged_alerts(lake), OWN_ALERTS.read(lake.store)])
    return with_status(alerts, read_annotations(lake.store, ALERT_RESPONSES), now)
