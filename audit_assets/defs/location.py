"""Puts the definitions together.

Only the graph and the first partition are fixed when they load. Each run and each tick reads the settings afresh,
so a sensor never disagrees with the runs it starts about what is stale.
"""

import os
import warnings

import dagster as dg

from audit_assets.config import load_settings
from audit_assets.defs.assets import logs_spec, records, stage_asset
from audit_assets.defs.automation import daily_schedule, frequent_schedule, late_files_sensor
from audit_assets.defs.checks import EXPECTATIONS
from audit_assets.defs.journal import journal_asset
from audit_assets.defs.notices import notices_asset
from audit_assets.defs.partitions import daily_partitions
from audit_assets.defs.report import report
from audit_assets.pipeline.stages import stages


def build_definitions() -> dg.Definitions:
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    settings = load_settings()
    days = daily_partitions(settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        assets = [
            records,
            *(stage_asset(stage, days) for stage in stages(settings, days.timezone)),
            journal_asset(days),
        ]
        assets += [notices_asset(assets, days), report]
        everything = dg.AssetSelection.assets(*assets)
        job = dg.define_asset_job("audit", everything, description="Read new logs and update the tables.")
        slow = [key for asset in assets for key in asset.check_keys if key.name == EXPECTATIONS]
        quick_job = dg.define_asset_job(
            "watch",
            everything - dg.AssetSelection.checks(*slow) - dg.AssetSelection.assets(report),
            description="The same, without the expectations and the report.",
        )
        return dg.Definitions(
            assets=[logs_spec(settings), *assets],
            jobs=[job, quick_job],
            schedules=[daily_schedule(job, days), frequent_schedule(quick_job, days)],
            sensors=[late_files_sensor(job, days)],
            # The lake takes one writer at a time, and Polars already uses every core.
            executor=dg.in_process_executor,
        )
