"""The gauges about how things stand, whatever the dates asked for: how fresh and sound the lake is, and what is down.

Times are given as they are, not as ages, so they go on ageing in a text that is no longer renewed.
"""

from datetime import datetime
from itertools import product

import polars as pl

from audit_assets.lake.freshness import newest_events, runs_so_far
from audit_assets.queries.alerts import alerts
from audit_assets.queries.prometheus.gauges import Gauges
from audit_assets.queries.scope import Scope
from audit_assets.tables.alerts import ALERTS

_EVENTS = Gauges(
    ["agent"],
    {"last_event_timestamp_seconds": (pl.col("ts").max().dt.epoch("ms") / 1000, "When the newest event started.")},
)
_RUNS = Gauges(
    [],
    {
        "last_success_timestamp_seconds": (
            pl.col("started_at").filter(status="ok").max().dt.epoch("ms") / 1000,
            "When the last run that succeeded began.",
        ),
        "last_run_failed": (pl.col("status").last() == "failed", "1 if the last run ended in an error, else 0."),
    },
)
_QUARANTINE = Gauges([], {"quarantined_records": (pl.col("records").sum(), "Records that could not be read.")})
_INCIDENTS = Gauges(
    [],
    {"open_incidents": (pl.col("ended_at").null_count(), "Outages of a tool or model with no success since.")},
)
_ALERTS = Gauges(
    ["level", "status"], {"active_alerts": (pl.col("alert_id").count(), "Alerts that have not ended or been closed.")}
)
_LEVELS = next(column.allowed for column in ALERTS.columns if column.name == "level")
_ACTIVE = ("open", "acknowledged", "muted")


def state(scope: Scope, now: datetime) -> list[tuple[Gauges, pl.LazyFrame]]:
    whole = Scope(scope.lake, agent=scope.agent)
    return [
        (_EVENTS, whole.of_agent(newest_events(scope.lake, now))),
        (_RUNS, runs_so_far(scope.lake).lazy()),
        (_QUARANTINE, whole.rows("quarantine").select(records=pl.len())),
        (_INCIDENTS, whole.rows("incidents").select("ended_at")),
        (_ALERTS, _active_alerts(whole, now)),
    ]


def _active_alerts(scope: Scope, now: datetime) -> pl.LazyFrame:
    """With a row for each level and status that has none, since that is known, unless alerts are not built yet."""
    series = list(product(_LEVELS, _ACTIVE)) if scope.lake.files(ALERTS.name) else []
    every = pl.LazyFrame(series, dict.fromkeys(_ALERTS.labels, pl.String), orient="row")
    return every.join(alerts(scope, now).lazy().select(*_ALERTS.labels, "alert_id"), on=_ALERTS.labels, how="left")
