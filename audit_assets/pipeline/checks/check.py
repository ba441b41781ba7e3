"""What a check is, and how its comparisons become rows of `quality_checks`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from audit_assets.lake.lake import Lake
from audit_assets.tables.journal import QUALITY_CHECKS

is_failure = pl.col("status") == "failed"

_NO_RESULTS = pl.DataFrame(schema=QUALITY_CHECKS.schema)


class Comparison(NamedTuple):
    """Two figures that must be equal. None means that there was nothing to add up."""

    day: date
    subject: str
    observed: float | None
    expected: float | None
    detail: str | None = None

    @property
    def status(self) -> str:
        if self.observed is None or self.expected is None:
            return "skipped" if self.observed == self.expected else "failed"
        return "passed" if math.isclose(self.observed, self.expected, rel_tol=1e-9, abs_tol=1e-12) else "failed"


@dataclass(frozen=True)
class Check:
    name: str
    table: str
    description: str
    compare: Callable[[Lake, Sequence[date]], Iterator[Comparison]]

    def results(self, lake: Lake, days: Iterable[date]) -> pl.DataFrame:
        built = sorted(lake.manifest.of(self.table).keys() & set(days))
        return self.as_results(self.compare(lake, built) if built else ())

    def as_results(self, comparisons: Iterable[Comparison]) -> pl.DataFrame:
        about = {"table_name": self.table, "check_name": self.name, "severity": "error", "comparison": "="}
        rows = [about | each._asdict() | {"date": each.day, "status": each.status} for each in comparisons]
        return pl.DataFrame(rows, QUALITY_CHECKS.schema)


def all_results(results: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([_NO_RESULTS, *results])


def in_words(result: dict[str, Any], is_brief: bool = False) -> str:
    """One row of `quality_checks`. In brief, the first clause of its detail stands for the figures."""
    observed, expected = (
        "nothing" if figure is None else f"{figure:,.10g}" if result["comparison"] == "=" else f"{figure:,.4g}"
        for figure in (result["observed"], result["expected"])
    )
    bound = {"=": "", "<=": "at most ", ">=": "at least "}[result["comparison"]]
    subject = f"{result['subject']} on " if result["subject"] else ""
    if is_brief and result["detail"]:
        return f"{subject}{result['date']}: {result['detail'].partition(';')[0]}"
    detail = f" ({result['detail']})" if result["detail"] else ""
    return f"{subject}{result['date']}: {observed}, expected {bound}{expected}{detail}"


def failing(results: pl.DataFrame) -> pl.DataFrame:
    """For each check that has failed, its latest failure and on how many `days` it has. Errors come first."""
    return (
        results.filter(is_failure)
        .sort("date", "subject", descending=[True, False])
        .group_by("table_name", "check_name", maintain_order=True)
        .agg(pl.exclude("status").first(), days=pl.col("date").n_unique())
        .sort("severity", maintain_order=True)
    )
