"""The schedules, and the sensor for late files."""

import time
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import takewhile
from typing import Any

import dagster as dg

from audit_assets.config import load_settings
from audit_assets.defs.assets import CATCH_UP_TAG
from audit_assets.defs.partitions import bounds
from audit_assets.pipeline.pending import pending_days

_SENSOR_INTERVAL_S = 300
_PROMPT_RETRIES = 3
_LATER_RETRY_S = 3600


def daily_schedule(job: Any, days: dg.DailyPartitionsDefinition) -> dg.ScheduleDefinition:
    # Late enough for most of yesterday's logs, and an hour that summer time neither skips nor repeats.
    @dg.schedule(job=job, cron_schedule="0 4 * * *", execution_timezone=days.timezone)
    def daily_audit(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        """Builds yesterday, and whatever else is stale."""
        return _request([context.scheduled_execution_time.date() - timedelta(1)], days)

    return daily_audit


def frequent_schedule(job: Any, days: dg.DailyPartitionsDefinition) -> dg.ScheduleDefinition:
    @dg.schedule(job=job, cron_schedule="*/5 * * * *", execution_timezone=days.timezone)
    def five_minute_watch(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Builds today, and whatever else is stale. It runs with no new logs too, since silence may be the alert."""
        latest = context.instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=1)
        # A run whose process died is never marked as finished, and must not end all alerts.
        if latest and not latest[0].dagster_run.is_finished and _age_s(latest[0]) < _LATER_RETRY_S:
            return dg.SkipReason("A run is in progress.")
        return _request([context.scheduled_execution_time.date()], days)

    return five_minute_watch


def late_files_sensor(job: Any, days: dg.DailyPartitionsDefinition) -> dg.SensorDefinition:
    @dg.sensor(job=job, minimum_interval_seconds=_SENSOR_INTERVAL_S)
    def late_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Builds the days that new files, late files or new settings have made stale."""
        recent = context.instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=_PROMPT_RETRIES)
        if recent and not recent[0].dagster_run.is_finished:
            return dg.SkipReason("A run is in progress.")
        failed = list(takewhile(lambda run: run.dagster_run.is_failure, recent))
        if len(failed) == _PROMPT_RETRIES and _age_s(failed[0]) < _LATER_RETRY_S:
            return dg.SkipReason(f"The last {len(failed)} runs failed. Trying again an hour after the last.")
        # There is no run key, since Dagster never reuses one. A failed run leaves its days stale, which asks again.
        pending = pending_days(load_settings())
        return _request(pending, days) if pending else dg.SkipReason("The lake is up to date.")

    return late_files


def _age_s(run: dg.RunRecord) -> float:
    return time.time() - run.create_timestamp.timestamp()


def _request(wanted: Sequence[date], days: dg.DailyPartitionsDefinition) -> dg.RunRequest:
    first, last = bounds(days)
    start, end = (str(min(max(day, first), last)) for day in (wanted[0], wanted[-1]))
    tags = {CATCH_UP_TAG: "true"}
    if start == end:
        return dg.RunRequest(partition_key=start, tags=tags)
    span = {"dagster/asset_partition_range_start": start, "dagster/asset_partition_range_end": end}
    return dg.RunRequest(tags=tags | span)
