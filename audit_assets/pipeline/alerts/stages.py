"""Builds the alerts: a day's signals, what they say of each rule, and the breaches in all of that."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

from msgspec.structs import replace

from audit_assets.alerting.alerts import alerts
from audit_assets.alerting.baseline_samples import baseline_samples
from audit_assets.alerting.coverage import coverage, finished_days, last_days
from audit_assets.alerting.evidence import alert_evidence
from audit_assets.alerting.rules import BASELINE_DAYS, days_back, on_signals
from audit_assets.alerting.samples import SOURCE_TABLES
from audit_assets.alerting.signals import signals
from audit_assets.config import Settings
from audit_assets.config.alerts import Alerts
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.alerts.live_evidence import live_evidence
from audit_assets.pipeline.stage import Input, Rows, Stage, as_unit
from audit_assets.pipeline.staleness import input_days
from audit_assets.pipeline.units import TableUnit, table_units
from audit_assets.pipeline.workers import Unit
from audit_assets.tables.alerts import ALERT_EVIDENCE, ALERTS, BASELINE_SAMPLES, SIGNALS
from audit_assets.tables.rounding import rounded

ALERT_GROUP = "alerts"

_SIGNALS_AT_ONCE = 1_000_000


def alert_stages(settings: Settings, timezone: str) -> list[Stage]:
    # Who is told changes no table.
    watched = replace(settings.alerts, channels={})
    rules = on_signals(watched.active_rules)
    measure = partial(signals, watched.low_confidence, timezone)
    return [
        Stage(
            (SIGNALS.name,),
            ALERT_GROUP,
            tuple(Input(table, by_when_it_happened=table != "field_counts") for table in SOURCE_TABLES),
            partial(table_units, measure),
            measure.args,
        ),
        Stage(
            (BASELINE_SAMPLES.name,),
            ALERT_GROUP,
            (Input(SIGNALS.name),),
            partial(table_units, partial(baseline_samples, rules=rules, impact=watched.impact, timezone=timezone)),
            (rules, watched.impact),
        ),
        Stage(
            (ALERT_EVIDENCE.name,),
            ALERT_GROUP,
            (
                Input(SIGNALS.name, days_before=days_back(rules)),
                Input(BASELINE_SAMPLES.name, days_before=BASELINE_DAYS),
            ),
            partial(_evidence_units, watched),
            (rules, watched.impact),
        ),
        Stage(
            (ALERTS.name,),
            ALERT_GROUP,
            (Input(ALERT_EVIDENCE.name, is_whole=True), Input(SIGNALS.name, is_whole=True)),
            partial(_alert_units, watched),
            (rules, watched.owner, watched.owners),
        ),
    ]


def _evidence_units(settings: Alerts, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[Unit[Rows]]:
    read = {source.table: input_days(lake.manifest, stage, source, days) for source in stage.inputs}
    judge = partial(alert_evidence, rules=on_signals(settings.active_rules), impact=settings.impact)
    for group in lake.manifest.in_groups(SIGNALS.name, days, _SIGNALS_AT_ONCE):
        files = {table: lake.files(table, (each for day in group for each in read[table][day])) for table in read}
        yield TableUnit(stage.name, partial(judge, days=group, timezone=lake.timezone), group, files)


def _alert_units(settings: Alerts, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[Unit[Rows]]:
    logged = {day for day, built in lake.manifest.of(SIGNALS.name).items() if built.rows}
    covered = coverage(lake.scan(SIGNALS.name, last_days(logged)), logged)
    found = alerts(live_evidence(lake, set(finished_days(covered))), covered, settings, lake.timezone)
    yield as_unit(ALERTS.name, rounded(found, digits=9))
