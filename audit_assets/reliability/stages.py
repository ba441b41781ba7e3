"""The stages of reliability."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine import units
from audit_assets.engine.shards import Tables
from audit_assets.engine.stage import Input, Stage, happened
from audit_assets.engine.units import Compute, TableUnit, day_units, table_stage, total_stage
from audit_assets.lake.lake import Lake
from audit_assets.reliability.incidents import in_order, incidents
from audit_assets.reliability.metrics import (
    by_hour_and_name,
    call_health,
    error_distribution,
    error_subtotals,
    failed_calls,
    measured_calls,
    reliability,
    reliability_subtotals,
    timelines,
)
from audit_assets.reliability.tables import CALL_HEALTH, ERROR_DISTRIBUTION, FAILED_CALLS, RELIABILITY
from audit_assets.sessions.stages import CALLS_OF_THE_DAY


def stages(settings: Settings, timezone: str) -> list[Stage]:
    # The time between two heartbeats may cross midnight.
    beat_days = math.ceil(max(settings.monitors.values(), default=0) / 1440)
    hourly = partial(total_stage, "metrics", spread=by_hour_and_name)
    return [
        total_stage("metrics", ERROR_DISTRIBUTION, partial(error_subtotals), error_distribution, *CALLS_OF_THE_DAY),
        hourly(CALL_HEALTH, partial(measured_calls, timezone=timezone), call_health, *CALLS_OF_THE_DAY),
        total_stage(
            "metrics",
            RELIABILITY,
            partial(reliability_subtotals, monitors=settings.monitors, timezone=timezone),
            reliability,
            happened("active_periods", days_before=beat_days, days_after=beat_days),
            happened("sessions"),
            *CALLS_OF_THE_DAY,
        ),
        hourly(
            FAILED_CALLS, partial(timelines, timezone=timezone), failed_calls, *CALLS_OF_THE_DAY, Input("call_health")
        ),
        table_stage(
            "metrics",
            _name_units,
            partial(incidents),
            *(Input("failed_calls", is_whole=True), Input("call_health", is_whole=True)),
            merges={"incidents": in_order},
        ),
    ]


def _name_units(compute: Compute, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[TableUnit]:
    """An outage may last any time, so a big lake is cut by tool and model."""
    whole = next(day_units(compute, lake, stage, days))
    if lake.manifest.rows("failed_calls", lake.manifest.of("failed_calls")) <= units.UNIT_ROWS:
        yield whole
        return
    counts = lake.scan("failed_calls").group_by("name").len().collect(engine="streaming").sort("len", "name")
    for run in counts.with_columns(run=pl.col("len").cum_sum() // units.UNIT_ROWS).partition_by("run"):
        yield replace(whole, shard=partial(_named, run["name"]))


def _named(names: pl.Series, tables: Tables) -> Tables:
    return {table: rows.filter(pl.col("name").is_in(names.implode())) for table, rows in tables.items()}
