"""The stages of reliability."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine import units
from audit_assets.engine.shards import Tables
from audit_assets.engine.stage import Input, Stage, happened
from audit_assets.engine.units import Compute, TableUnit, day_groups, day_units, table_stage, total_stage
from audit_assets.lake.lake import Lake
from audit_assets.reliability.incidents import incidents
from audit_assets.reliability.metrics import (
    call_health,
    error_distribution,
    error_subtotals,
    failed_calls,
    reliability,
    reliability_subtotals,
)
from audit_assets.reliability.tables import ERROR_DISTRIBUTION, RELIABILITY
from audit_assets.sessions.stages import CALL_TABLES, CALLS_OF_THE_DAY, scan_calls
from audit_assets.tables.declaration import TIMESTAMP
from audit_assets.tables.expressions import start_of_hour


def stages(settings: Settings, timezone: str) -> list[Stage]:
    # The time between two heartbeats may cross midnight.
    beat_days = math.ceil(max(settings.monitors.values(), default=0) / 1440)
    hourly = partial(table_stage, "metrics", _hour_units)
    return [
        total_stage("metrics", ERROR_DISTRIBUTION, partial(error_subtotals), error_distribution, *CALLS_OF_THE_DAY),
        hourly(partial(call_health, timezone=timezone), *CALLS_OF_THE_DAY),
        total_stage(
            "metrics",
            RELIABILITY,
            partial(reliability_subtotals, monitors=settings.monitors, timezone=timezone),
            reliability,
            happened("active_periods", days_before=beat_days, days_after=beat_days),
            happened("sessions"),
            *CALLS_OF_THE_DAY,
        ),
        hourly(partial(failed_calls, timezone=timezone), *CALLS_OF_THE_DAY, Input("call_health")),
        table_stage(
            "metrics",
            day_units,
            partial(incidents),
            *(Input("failed_calls", is_whole=True), Input("call_health", is_whole=True)),
        ),
    ]


def _hour_units(compute: Compute, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[TableUnit]:
    """Percentiles and places in a timeline cannot be added up over sessions, so a big day is cut into hours."""
    for group in day_groups(lake, stage, days):
        whole = group.unit(compute, lake, stage)
        if not group.is_big:
            yield whole
            continue
        calls = scan_calls(lake, sorted(group.reads["llm_calls"]), "call_date", "ts")
        counted = calls.filter(pl.col("call_date").is_in(group.days)).group_by(hour=start_of_hour(lake.timezone)).len()
        runs = (
            counted.sort("hour")
            .with_columns(run=pl.col("len").cum_sum() // units.UNIT_ROWS)
            .collect(engine="streaming")
        )
        for run in runs.partition_by("run"):
            yield replace(whole, shard=partial(_in_hours, run["hour"].to_list(), lake.timezone))


def _in_hours(hours: Sequence[datetime | None], timezone: str, tables: Tables) -> Tables:
    """None stands for the calls that have no time."""
    is_theirs = start_of_hour(timezone).is_in(pl.Series(hours, dtype=TIMESTAMP).implode(), nulls_equal=True)
    if None not in hours:
        # By this, a scan passes over the rest of the file.
        is_theirs &= pl.col("ts").is_between(min(filter(None, hours)), max(filter(None, hours)) + timedelta(hours=1))
    return {**tables, **{table: tables[table].filter(is_theirs) for table in CALL_TABLES}}
