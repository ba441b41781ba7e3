"""Validates a table against its suite, day by day and in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

import polars as pl

from audit_assets.quality.chunks import Chunk, batches_of, chunks_of
from audit_assets.quality.data_docs import write_data_docs
from audit_assets.quality.engine import Engine
from audit_assets.quality.results import DayResult, as_quality_checks
from audit_assets.quality.suites import COLUMNS, Suite, column_of, suite_of
from audit_assets.tables.declaration import Table

Scan = Callable[[Sequence[date]], pl.LazyFrame]


class Validator:
    def __init__(self, docs_dir: Path | None = None) -> None:
        self._docs_dir = docs_dir
        self._engine = Engine()
        self._results: dict[Table, dict[date, DayResult]] = {}

    def validate(self, table: Table, rows_by_day: Mapping[date, int], scan: Scan) -> pl.DataFrame:
        """Rows of `quality_checks`. A failure that cannot be put on single rows counts all that it covers."""
        results = _Validation(self._engine, table, rows_by_day, scan).run()
        self._results.setdefault(table, {}).update(results)
        return as_quality_checks(table, results)

    def write_docs(self) -> Path:
        """Data Docs of all that was validated so far. Returns the index page."""
        if self._docs_dir is None:
            raise ValueError("This Validator was given no docs_dir.")
        return write_data_docs(self._results, self._docs_dir)


class _Validation:
    def __init__(self, engine: Engine, table: Table, rows_by_day: Mapping[date, int], scan: Scan) -> None:
        self._engine, self._rows_by_day, self._scan = engine, rows_by_day, scan
        self._of_values = suite_of(table)
        self._of_columns: Suite = {COLUMNS: self._of_values.pop(COLUMNS)}
        self._days_by_columns: dict[tuple[str, ...], list[date]] = {}
        self._results = {day: DayResult() for day in sorted(rows_by_day)}

    def run(self) -> dict[date, DayResult]:
        for batch in batches_of(self._read()):
            self._check_values(batch)
        self._check_columns()
        return self._results

    def _read(self) -> Iterator[Chunk]:
        """A day at a time, since a scan of several shows only the columns of the first."""
        wanted = {column for expectation in self._of_values.values() if (column := column_of(expectation))}
        for day, result in self._results.items():
            if not self._rows_by_day[day]:
                continue
            try:
                rows = self._scan([day])
                for chunk in chunks_of(day, rows, sorted(wanted)):
                    result.rows += chunk.rows.height
                    yield chunk
                self._days_by_columns.setdefault(tuple(rows.collect_schema()), []).append(day)
            except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                result.rows = self._rows_by_day[day]
                result.fail(COLUMNS, result.rows, f"The file could not be read ({type(error).__name__}).")

    def _check_values(self, batch: list[Chunk]) -> None:
        failures = self._engine.failures(self._of_values, pl.concat(chunk.rows for chunk in batch))
        if not failures:
            return
        failed = {subject: self._of_values[subject] for subject in failures}
        for day, rows in batch:
            for subject, unexpected in (self._engine.failures(failed, rows) if len(batch) > 1 else failures).items():
                if unexpected is None:
                    self._results[day].fail(subject, rows.height, "The column is missing or of another type.")
                else:
                    self._results[day].fail(subject, unexpected)

    def _check_columns(self) -> None:
        for names, days in self._days_by_columns.items():
            if self._engine.failures(self._of_columns, pl.DataFrame(schema=list(names))):
                for day in days:
                    self._results[day].fail(COLUMNS, self._rows_by_day[day], f"Found {', '.join(names)}.")
