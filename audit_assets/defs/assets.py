"""The ingest asset, and an asset for each table."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import dagster as dg

from audit_assets.config import Settings, load_settings
from audit_assets.defs.metadata import column_schema, description, figures_by_day
from audit_assets.defs.partitions import bounds
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import LEDGER, RECORDS
from audit_assets.lake.sources import list_sources
from audit_assets.lake.writing import writing
from audit_assets.pipeline.build import build_days, verify
from audit_assets.pipeline.checks import CHECKS, Check, Discrepancy
from audit_assets.pipeline.ingest import ingest
from audit_assets.pipeline.progress import silent
from audit_assets.pipeline.run import records_before
from audit_assets.pipeline.stage import Input, Stage
from audit_assets.pipeline.stages import stages
from audit_assets.pipeline.staleness import stale_days
from audit_assets.tables import TABLES

CATCH_UP_TAG = "agent_audit/catch_up"
"""A run with this tag builds every stale day, whichever partitions it names."""

_WAIT_FOR_LAKE_S = 3600

Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


def logs_spec(settings: Settings) -> dg.AssetSpec:
    sources = ", ".join(settings.sources) or "not set"
    return dg.AssetSpec("logs", group_name="ingest", description="The agents' own logs.", metadata={"sources": sources})


@dg.asset(name=RECORDS, deps=["logs"], group_name="ingest", kinds={"polars"})
def records(context: dg.AssetExecutionContext) -> dg.MaterializeResult:  # type: ignore[type-arg]
    """Reads the log files that are new or changed, masks them, and stages their records."""
    with _open_lake() as (lake, settings):
        if not settings.sources:
            raise AuditError("No logs to read. Set AUDIT_SOURCES, or `sources` in audit.toml.")
        found = ingest(lake, list_sources(settings.sources, lake.store.url), settings, silent, os.cpu_count() or 1)
        figures = {
            "files_read": sum(reading.status == "read" for reading in found.readings),
            "files_skipped": sum(reading.status == "skipped" for reading in found.readings),
            "quarantined": sum(reading.quarantined for reading in found.readings),
            "records_before_first_day": records_before(lake, settings.first_day),
        }
        for name in ("files_skipped", "quarantined", "records_before_first_day"):
            if figures[name]:
                context.log.warning(f"{name}: {figures[name]}")
        total = sum(partition.rows for partition in lake.manifest.of(RECORDS).values())
        return dg.MaterializeResult(metadata={**figures, "days_touched": len(found.days), "dagster/row_count": total})


def stage_asset(declared: Stage, days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    deps = [_dependency(source) for source in declared.inputs]

    @dg.multi_asset(
        name=declared.name,
        specs=[
            dg.AssetSpec(
                table,
                deps=deps,
                group_name=declared.group,
                description=description(TABLES[table]),
                metadata=column_schema(TABLES[table]),
                kinds={"polars", "parquet"},
                partitions_def=days,
                skippable=True,
            )
            for table in declared.outputs
        ],
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=check.table, description=check.description, blocking=True)
            for check in CHECKS
            if check.table in declared.outputs
        ],
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def build(context: dg.AssetExecutionContext) -> Results:
        with _open_lake() as (lake, settings):
            stage = next(stage for stage in stages(settings, lake.timezone) if stage.name == declared.name)
            results = list(_materialize(context, lake, stage, settings, bounds(days)))
        yield from results

    return build


def _dependency(source: Input) -> dg.AssetDep:
    if source.table in (RECORDS, LEDGER):
        return dg.AssetDep(RECORDS)
    if source.is_whole:
        # Declaring every partition would split a backfill into several runs. Each run refreshes all its days.
        return dg.AssetDep(source.table)
    before = source.days_before + (load_settings().sessions.max_days if source.by_when_it_happened else 0)
    window = dg.TimeWindowPartitionMapping(
        start_offset=-before, end_offset=source.days_after, allow_nonexistent_upstream_partitions=True
    )
    return dg.AssetDep(source.table, partition_mapping=window if before or source.days_after else None)


def _materialize(
    context: dg.AssetExecutionContext, lake: Lake, stage: Stage, settings: Settings, offered: tuple[date, date]
) -> Results:
    is_for_days = context.has_partition_key or context.has_partition_key_range
    asked = [date.fromisoformat(key) for key in context.partition_keys] if is_for_days else []
    is_catching_up = CATCH_UP_TAG in context.run.tags or not asked
    # Besides the days asked for: a day that is already published must not contradict them, as it would if a
    # session had moved out of it, and a day with no partition could never be asked for.
    due = {
        day: fingerprint
        for day, fingerprint in stale_days(lake, stage, settings.first_day).items()
        if is_catching_up or day in asked or day in lake.manifest.of(stage.name) or not offered[0] <= day <= offered[1]
    }
    due = due if context.selected_asset_keys else {}
    before = {day: built.digest for day, built in lake.manifest.of(stage.name).items()}
    build_days(lake, stage, due)
    checked = verify(lake, stage, sorted({*asked, *due} or lake.manifest.of(stage.name)))
    changed = [day for day in due if lake.manifest.of(stage.name)[day].digest != before.get(day)]
    others = [day for day in changed if day not in asked and offered[0] <= day <= offered[1]]

    for key in sorted(context.selected_asset_keys):
        for day, figures in figures_by_day(lake, key.path[-1], [*asked, *others]).items():
            if day in others:
                context.log_event(dg.AssetMaterialization(key, partition=str(day), metadata=figures))
            else:
                context.add_asset_metadata(figures, asset_key=key, partition_key=str(day))
        yield dg.MaterializeResult(asset_key=key)
    for check, found in checked.items():
        if dg.AssetCheckKey(dg.AssetKey(check.table), check.name) in context.selected_asset_check_keys:
            yield _check_result(check, found)


def _check_result(check: Check, found: list[Discrepancy]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=check.table,
        check_name=check.name,
        passed=not found,
        description="; ".join(map(str, found[:5])) or None,
        metadata={"discrepancies": len(found)},
    )


@contextmanager
def _open_lake() -> Iterator[tuple[Lake, Settings]]:
    try:
        settings = load_settings()
        with writing(settings, wait_s=_WAIT_FOR_LAKE_S) as lake:
            yield lake, settings
    except AuditError as error:
        raise dg.Failure(str(error)) from error
