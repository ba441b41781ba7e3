"""`check`: every check there is, on the lake as it stands."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.lake.journal import file_notes, note
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.accounting import CHECKS, unique_keys
from audit_assets.pipeline.build import doubt
from audit_assets.pipeline.checks import Check, Comparison, all_results, is_failure
from audit_assets.pipeline.feed_checks import judge_feed
from audit_assets.pipeline.integrity import files_intact
from audit_assets.pipeline.progress import Progress, silent
from audit_assets.pipeline.run_log import running
from audit_assets.pipeline.stages import stages
from audit_assets.tables import TABLES
from audit_assets.tables.journal import QUALITY_CHECKS

if TYPE_CHECKING:
    from audit_assets.quality.validator import Validator


@dataclass(frozen=True)
class Verification:
    results: pl.DataFrame
    """Rows of `quality_checks`."""
    has_data: bool
    docs: Path | None


def verify(
    settings: Settings, since: date, until: date, docs_dir: Path | None = None, progress: Progress = silent
) -> Verification:
    """A day that a rebuild could mend is made stale, if it fails."""
    with running(settings, "check") as run, run.step("check") as step:
        lake, validator = run.lake, new_validator(docs_dir)
        file_notes(lake)
        known = {day for table in TABLES for day in lake.manifest.of(table)}
        days = sorted(day for day in known if since <= day <= until)
        found = []
        for done, table in enumerate(TABLES):
            progress(f"Checking {table}", done, len(TABLES))
            found.append(_table_results(lake, validator, table, days))
        # It may need a file that has just been found damaged.
        with suppress(AuditError, pl.exceptions.PolarsError):
            found.append(judge_feed(lake, settings, datetime.now(UTC), lake.manifest.feed_checked.keys() & days))
        results = all_results(found)
        mendable = results.filter(is_failure, pl.col("check_name") != "expectations", severity="error")
        for stage in stages(settings, lake.timezone):
            for table in stage.outputs:
                doubt(lake.manifest, stage, [table], mendable.filter(table_name=table)["date"])
        note(lake, QUALITY_CHECKS, results)
        step.days, step.rows_out = len(days), len(results)
        if errors := len(results.filter(is_failure, severity="error")):
            step.error = f"{errors:,} of its results are failures: see quality_checks"
        has_data = any(
            built.rows and since <= day <= until
            for table in ("events", "sessions", "cost_attribution")
            for day, built in lake.manifest.of(table).items()
        )
        return Verification(results, has_data, validator.write_docs() if docs_dir else None)


def new_validator(docs_dir: Path | None = None) -> "Validator":
    # Great Expectations takes seconds to import.
    from audit_assets.quality.validator import Validator

    return Validator(docs_dir)


def expectation_results(lake: Lake, validator: "Validator", table: str, days: Iterable[date]) -> pl.DataFrame:
    built = lake.manifest.of(table)
    rows_by_day = {day: built[day].rows for day in sorted(built.keys() & set(days))}
    return validator.validate(TABLES[table], rows_by_day, partial(lake.scan, table))


def _table_results(lake: Lake, validator: "Validator", table: str, days: list[date]) -> pl.DataFrame:
    own = {check.name: check for check in (unique_keys(table), *CHECKS) if check.table == table}
    readable = [day for day in days if day in lake.manifest.of(table) and _is_readable(lake, table, day)]
    return all_results(
        [
            files_intact(table).results(lake, days),
            expectation_results(lake, validator, table, readable),
            *(_unless_unreadable(lake, check, readable) for check in own.values()),
        ]
    )


def _is_readable(lake: Lake, table: str, day: date) -> bool:
    try:
        lake.scan(table, [day]).head(1).collect()
    except (AuditError, pl.exceptions.PolarsError):
        return False
    return True


def _unless_unreadable(lake: Lake, check: Check, days: list[date]) -> pl.DataFrame:
    try:
        return check.results(lake, days)
    except (AuditError, pl.exceptions.PolarsError):
        return check.as_results(Comparison(day, "", None, None, "a file that it needs cannot be read") for day in days)
