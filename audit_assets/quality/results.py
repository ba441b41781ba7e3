"""What validation found on a day. It holds counts, never a value from the logs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from audit_assets.tables.declaration import Table
from audit_assets.tables.journal import QUALITY_CHECKS


@dataclass
class DayResult:
    rows: int = 0
    unexpected: Counter[str] = field(default_factory=Counter)
    """Rows, for each subject that failed."""
    details: dict[str, str] = field(default_factory=dict)

    def fail(self, subject: str, rows: int, detail: str | None = None) -> None:
        self.unexpected[subject] += rows
        if detail:
            self.details[subject] = detail

    @property
    def status(self) -> str:
        return "failed" if self.unexpected else "passed" if self.rows else "skipped"


def as_quality_checks(table: Table, results: Mapping[date, DayResult]) -> pl.DataFrame:
    """For each day, a summary with no subject and then each expectation that failed."""
    check = {"table_name": table.name, "check_name": "expectations", "severity": "error"}
    rows = [
        check | {"date": day, "comparison": "=", "expected": 0} | row
        for day, result in results.items()
        for row in _rows(result)
    ]
    return pl.DataFrame(rows, schema=QUALITY_CHECKS.schema)


def _rows(result: DayResult) -> Iterator[dict[str, Any]]:
    yield {"status": result.status, "observed": None if result.status == "skipped" else len(result.unexpected)}
    for subject, rows in sorted(result.unexpected.items()):
        yield {"subject": subject, "status": "failed", "observed": rows, "detail": result.details.get(subject)}
