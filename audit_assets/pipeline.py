"""The one list of features, and a whole run: ingest, then every stale day of every stage."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache, partial

import polars as pl

from audit_assets.alerts.actions import act
from audit_assets.alerts.notices import Delivery
from audit_assets.alerts.self_monitoring import reporting_failure, watch
from audit_assets.alerts.stages import stages as alerts_stages
from audit_assets.checks.feed import check_feed
from audit_assets.checks.stages import stages as checks_stages
from audit_assets.config import Settings
from audit_assets.cost.stages import stages as cost_stages
from audit_assets.engine.build import catch_up
from audit_assets.engine.checks import is_failure
from audit_assets.engine.cluster import Cluster
from audit_assets.engine.run import Progress, Run, silent
from audit_assets.engine.settings import given_or_remembered, require_patterns
from audit_assets.engine.stage import Stage
from audit_assets.engine.workers import LocalWorkers, Workers
from audit_assets.errors import AuditError, cause_of
from audit_assets.findings.catalog import catalog
from audit_assets.findings.stages import stages as findings_stages
from audit_assets.ingest.ingest import Ingested, ingest, records_before, records_too_late
from audit_assets.ingest.salvage import salvage_texts
from audit_assets.ingest.sources import list_sources
from audit_assets.ingest.stages import stages as ingest_stages
from audit_assets.lake.filesystems import locate
from audit_assets.lake.journal import flush_journal
from audit_assets.lake.lake import find_lake
from audit_assets.lake.writing import writing
from audit_assets.migrations import migrate
from audit_assets.oversight.publishing import publish_standing
from audit_assets.oversight.stages import stages as oversight_stages
from audit_assets.privacy.enforcement import require_sealed_files
from audit_assets.reliability.stages import stages as reliability_stages
from audit_assets.sessions.stages import stages as sessions_stages
from audit_assets.sessions.text_release import release_texts
from audit_assets.support.stages import stages as support_stages

FEATURES = (
    ingest_stages,
    sessions_stages,
    cost_stages,
    reliability_stages,
    support_stages,
    checks_stages,
    findings_stages,
    alerts_stages,
    oversight_stages,
)
"""In the order that they run."""

# Memory grows with the workers, so a big machine's cores are not all taken unasked.
_MOST_WORKERS = 8


def stages(settings: Settings, timezone: str) -> list[Stage]:
    return [stage for feature in FEATURES for stage in feature(settings, timezone)]


@contextmanager
def running(
    settings: Settings,
    command: str,
    run_id: str | None = None,
    wait_s: float = 0,
    may_spawn: bool = False,
    accepts_loss: bool = False,
) -> Iterator[Run]:
    """With no settings file, the run has the settings of the lake's last."""
    # Rules check their own settings. A mistake there must stop the run before the lake remembers it.
    catalog(settings)
    with writing(settings, wait_s) as lake, ExitStack() as closing:
        migrate(lake)
        if command in ("run", "dagster"):
            require_patterns(lake, settings)
        settings = given_or_remembered(lake, settings)
        workers: Workers = (
            Cluster(lake.store, settings.scheduler, closing)
            if settings.scheduler
            else LocalWorkers(lake.store, settings.workers or min(pl.thread_pool_size(), _MOST_WORKERS), may_spawn)
        )
        run = Run(lake, settings, command, run_id or str(uuid.uuid4()), workers, stages)
        try:
            if accepts_loss:
                require_sealed_files(run, accepts_loss)
            if command != "check":
                salvage_texts(run, accepts_loss)
            yield run
        except KeyboardInterrupt:
            lake.roll_back()
            with suppress(AuditError):
                lake.commit()
            raise
        except Exception as error:
            lake.roll_back()
            if not any(step.error for step in run.steps):
                with run.step(command, has_work=False) as between_stages:
                    between_stages.error = cause_of(error)
            # What stopped the run may stop this too, and is the error worth reporting.
            with suppress(AuditError):
                _close(run)
            raise
        _close(run)


def _close(run: Run) -> None:
    run.note_steps()
    flush_journal(run.lake)
    if run.command != "check":
        release_texts(run)


@dataclass(frozen=True)
class RunResult:
    ingested: Ingested
    days_built: list[date]
    records_too_early: int
    records_too_late: int
    settings: Settings
    warnings: list[str]
    """The checks on the feed that failed on what this run judged."""
    delivery: Delivery


def run(
    settings: Settings,
    progress: Progress = silent,
    reread: bool = False,
    accepts_loss: bool = False,
    owns_process: bool = False,
) -> RunResult:
    """With no sources, it only brings an existing lake in line with the settings."""
    with reporting_failure(settings):
        return _run(settings, progress, reread, accepts_loss, owns_process)


def _run(settings: Settings, progress: Progress, reread: bool, accepts_loss: bool, owns_process: bool) -> RunResult:
    files = cache(partial(list_sources, settings.sources, locate(settings.lake)))
    existing = find_lake(settings.lake)
    if not settings.sources and (reread or not existing):
        raise AuditError("No logs to read. Name a file, folder or s3:// prefix: agent-audit run LOGS")
    if not existing:
        # A mistyped source must not leave a new lake behind.
        files()
    with running(settings, "run", may_spawn=owns_process, accepts_loss=accepts_loss) as current:
        settings = current.settings
        ingested = ingest(current, files, progress, reread)
        built = catch_up(current, progress, owns_process)
        warnings = check_feed(current).filter(is_failure)["check_name"].unique().sort().to_list()
        too_early, too_late = records_before(current.lake, settings.first_day), records_too_late(current.lake)
        delivery = conclude(current)
        return RunResult(ingested, built, too_early, too_late, settings, warnings, delivery)


def conclude(run: Run) -> Delivery:
    """The end of a run that went well: what runtimes and people are told."""
    publish_standing(run.lake, run.settings)
    delivery = watch(run.lake, run.settings, now := datetime.now(UTC))
    delivery.problems += [f"{problem} The next run tries again." for problem in act(run.lake, run.settings, now)]
    return delivery
