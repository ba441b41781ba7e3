"""A whole run: ingest, then every stale day of every stage."""

from dataclasses import dataclass
from datetime import date

from audit_assets.config import Settings
from audit_assets.errors import AuditError, CheckFailedError
from audit_assets.lake.filesystems import locate
from audit_assets.lake.lake import Lake, find_lake
from audit_assets.lake.manifest import RECORDS
from audit_assets.lake.sources import list_sources
from audit_assets.lake.writing import writing
from audit_assets.pipeline.build import build_days, verify
from audit_assets.pipeline.ingest import Ingested, ingest
from audit_assets.pipeline.progress import Progress, silent
from audit_assets.pipeline.stages import stages
from audit_assets.pipeline.staleness import stale_days


@dataclass(frozen=True)
class RunResult:
    ingested: Ingested
    days_built: list[date]
    records_before_first_day: int


def run(settings: Settings, progress: Progress = silent, workers: int = 1) -> RunResult:
    """With no sources, it only brings an existing lake in line with the settings."""
    if not settings.sources and find_lake(settings.lake) is None:
        raise AuditError("No logs to read. Name a file, folder or s3:// prefix: agent-audit run LOGS")
    files = list_sources(settings.sources, locate(settings.lake))
    with writing(settings) as lake:
        ingested = ingest(lake, files, settings, progress, workers)
        built: set[date] = set()
        steps = stages(settings, lake.timezone)
        for done, stage in enumerate(steps):
            progress(f"Building {stage.name}", done, len(steps))
            if stale := stale_days(lake, stage, settings.first_day):
                build_days(lake, stage, stale)
                for check, found in verify(lake, stage, list(stale)).items():
                    if found:
                        raise CheckFailedError(
                            f"Check {check.name} failed on {check.table}: {found[0]}. Later tables were not updated."
                        )
                built.update(() if stage.group == "ingest" or stage.reads_whole_lake else stale)
        return RunResult(ingested, sorted(built), records_before(lake, settings.first_day))


def records_before(lake: Lake, first_day: date | None) -> int:
    return sum(partition.rows for day, partition in lake.manifest.of(RECORDS).items() if day < (first_day or date.min))
