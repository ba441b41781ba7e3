"""Alerts about the audit itself. They depend on the clock and on past runs, so they are not in the `alerts` table."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from audit_assets.alerting.alerts import as_alerts, assignment
from audit_assets.alerting.grouping import digest, level_of
from audit_assets.alerting.rules import IMPACTS
from audit_assets.config import Settings
from audit_assets.config.alert_rules import Condition
from audit_assets.config.alerts import Alerts
from audit_assets.tables.expressions import start_of_day
from audit_assets.tables.vocabulary import NONE

_ENDS = ("ended_at", "last_breach_at")
_WITH_RULES_OF_THEIR_OWN = ("freshness", "heartbeats", "volume", "field_drift")


class Fault(NamedTuple):
    signal: Condition
    summary: str
    started_at: datetime | None = None
    """None if all that is known is that it holds now."""
    ended_at: datetime | None = None
    agent: str | None = None
    subject: str | None = None


def stale_data(last_event_at: datetime | None, settings: Settings, now: datetime) -> Iterator[Fault]:
    """With `last_partition`, no more logs are expected."""
    hours = settings.feed.max_age_hours
    if last_event_at and not settings.last_partition and (due_at := last_event_at + timedelta(hours=hours)) < now:
        yield Fault("stale_data", f"no event in over {hours:g} h, since {last_event_at:%Y-%m-%d %H:%M} UTC", due_at)


def missing_heartbeats(active_periods: pl.DataFrame, monitors: Mapping[str, float], now: datetime) -> Iterator[Fault]:
    """Each silence that was too long, the present one included."""
    for agent, minutes in monitors.items():
        periods, gap = active_periods.filter(agent=agent).sort("started_at"), timedelta(minutes=minutes)
        if periods.is_empty():
            yield Fault("missing_heartbeat", f"{agent}: no heartbeat has been seen", agent=agent)
        silences = periods.select(since=pl.col("ended_at").cum_max(), until=pl.col("started_at").shift(-1))
        for since, until in silences.filter(pl.col("until").fill_null(now) - pl.col("since") > gap).iter_rows():
            summary = f"{agent}: no heartbeat in over {minutes:g} min, since {since:%Y-%m-%d %H:%M} UTC"
            yield Fault("missing_heartbeat", summary, since + gap, until, agent)


def failed_checks(failures: pl.DataFrame, now: datetime, timezone: str) -> Iterator[Fault]:
    """From the rows of `quality_checks` that failed. A doubt about the feed counts for that day and the next."""
    is_recent = start_of_day(timezone) > now - timedelta(days=2)
    is_doubt = is_recent & ~pl.col("check_name").is_in(_WITH_RULES_OF_THEIR_OWN)
    checks = failures.filter((pl.col("severity") == "error") | is_doubt).select("check_name", "table_name").unique()
    for check, table in checks.sort(pl.all()).iter_rows():
        yield Fault("failed_check", f"the check {check} failed on {table}", subject=f"{table}.{check}")


def schema_changes(failures: pl.DataFrame, now: datetime, timezone: str) -> Iterator[Fault]:
    """One for each agent's run of days with a changed field."""
    day, until = pl.col("date"), start_of_day(timezone, pl.col("date") + timedelta(days=1))
    changes = (
        failures.filter(check_name="field_drift")
        .with_columns(agent=pl.col("subject").str.split(": ").list.first())
        .sort("agent", "date")
        .with_columns(run=(day.diff() > timedelta(days=1)).fill_null(True).cum_sum().over("agent"))
        .group_by("agent", "run", maintain_order=True)
        .agg(fields=pl.col("subject").n_unique(), since=start_of_day(timezone).min(), until=until.max())
    )
    for agent, _, fields, since, ends_at in changes.iter_rows():
        summary = f"{agent}: {fields} of its fields appeared, vanished or changed type"
        yield Fault(
            "schema_change", summary, since, ends_at if ends_at <= now else None, None if agent == NONE else agent
        )


def own_alerts(
    known: pl.DataFrame, faults: Iterable[Fault], settings: Alerts, now: datetime, timezone: str
) -> pl.DataFrame:
    """`known` brought up to date: one that is no longer among the faults has ended, and is kept for the record."""
    open_since = dict(known.filter(pl.col("ended_at").is_null()).select("topic", "started_at").iter_rows())
    found = as_alerts((row for fault in faults for row in _rows(fault, settings, open_since, now)), timezone)
    ends = (pl.when(pl.col("ended_at").is_null()).then(now).otherwise(name).alias(name) for name in _ENDS)
    return pl.concat([known.join(found, on="alert_id", how="anti").with_columns(ends), found]).sort(
        "started_at", "alert_id"
    )


def _rows(
    fault: Fault, settings: Alerts, open_since: Mapping[str, datetime], now: datetime
) -> Iterator[dict[str, object]]:
    impact = settings.impact.get(fault.agent or "", "normal")
    for name, rule in settings.active_rules.items():
        if rule.signal == fault.signal and rule.agent in (None, fault.agent) and rule.subject in (None, fault.subject):
            topic = digest(name, fault.agent, fault.subject)
            # Old logs that are read late leave the data stale, and start no new alert.
            goes_on = fault.started_at is None or fault.signal == "stale_data"
            started_at = (open_since.get(topic) if goes_on else None) or fault.started_at or now
            yield {
                **fault._asdict(),
                **assignment(rule, settings, [fault.agent]),
                **dict.fromkeys(("started_at", "fired_at"), started_at),
                # Notices go by this, so logs that were old when they were first read send none.
                "last_breach_at": fault.ended_at or started_at,
                "rule": name,
                "topic": topic,
                "level": level_of(rule, IMPACTS[impact]),
                "impact": impact,
                "agents": [fault.agent] if fault.agent else [],
                "other_rules": [],
            }
