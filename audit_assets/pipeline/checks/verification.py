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
from audit_assets.lake.manifest import RECORDS
from audit_assets.pipeline.checks.accounting import CHECKS, unique_keys
from audit_assets.pipeline.checks.check import Check, Comparison, all_results, is_failure
from audit_assets.pipeline.checks.feed import judge_feed
from audit_assets.pipeline.checks.integrity import STRAYS, files_intact
from audit_assets.pipeline.progress import Progress, silent
from audit_assets.pipeline.run_log import Run, running
from audit_assets.pipeline.status import all_stale_days
from audit_assets.tables import TABLES
from audit_assets.tables.journal import QUALITY_CHECKS

if TYPE_CHECKING:
    from audit_assets.quality.validator import Validator

_UNREADABLE = (AuditError, pl.exceptions.PolarsError)


@dataclass(frozen=True)
class Verification:
    results: pl.DataFrame
    """Rows of `quality_checks`."""
    stale_days: list[date]
    has_data: bool
    docs: Path | None


def verify(
    settings: Settings, since: date, until: date, docs_dir: Path | None = None, progress: Progress = silent
) -> Verification:
    """A day that fails is left for the next run to build again."""
    with running(settings, "check") as run:
        lake, validator = run.lake, new_validator(docs_dir)
        if lake.manifest.unfiled:
            file_notes(lake)
        with run.step("check") as step:
            known = {day for table in (RECORDS, *TABLES) for day in lake.manifest.of(table)}
            days = sorted(day for day in known if since <= day <= until)
            stale = [day for day in all_stale_days(lake, settings) if since <= day <= until]
            found = [files_intact(RECORDS).results(lake, days)]
            for done, table in enumerate(TABLES):
                progress(f"Checking {table}", done, len(TABLES))
                found.append(_table_results(lake, validator, table, days))
            results = all_results([*found, _feed_results(run, days).filter(pl.col("date").is_between(since, until))])
            note(lake, QUALITY_CHECKS, results)
            errors = results.filter(is_failure, severity="error")
            for table, day in errors.filter(pl.col("subject").ne_missing(STRAYS))["table_name", "date"].iter_rows():
                if table in TABLES:
                    lake.manifest.of(table)[day].suspect()
            step.days, step.rows_out = len(days), len(results)
            step.error = f"{len(errors):,} of its results are failures: see quality_checks" if len(errors) else None
        sizes = (
            lake.manifest.of(table).get(day) for table in ("events", "sessions", "cost_attribution") for day in days
        )
        has_data = any(built and built.rows for built in sizes)
        return Verification(results, stale, has_data, validator.write_docs() if docs_dir else None)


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
    readable = lake.readable_days(table, days)
    return all_results(
        [
            files_intact(table).results(lake, days),
            expectation_results(lake, validator, table, readable),
            *(_results_or_failures(lake, check, readable) for check in own.values()),
        ]
    )


def _results_or_failures(lake: Lake, check: Check, days: list[date]) -> pl.DataFrame:
    try:
        return check.results(lake, days)
    except _UNREADABLE:
        if len(days) > 1:
            return all_results(_results_or_failures(lake, check, [day]) for day in days)
        return check.as_results([Comparison(days[0], "unreadable inputs", 1, 0, "see files_intact")])


def _feed_results(run: Run, days: list[date]) -> pl.DataFrame:
    # A damaged file has failed its own check by now.
    with suppress(*_UNREADABLE):
        return judge_feed(run.lake, run.settings, datetime.now(UTC), run.lake.manifest.feed_checked.keys() & days)
    return all_results([])
