"""The checks that block: no record is lost, and cost adds up the same whichever way it is summed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import load_ledger
from audit_assets.lake.manifest import RECORDS
from audit_assets.metrics.attribution import DIMENSIONS


@dataclass(frozen=True)
class Discrepancy:
    day: date | None
    what: str
    observed: float
    expected: float

    def __str__(self) -> str:
        return (
            f"{self.what}{f' on {self.day}' if self.day else ''}: {self.observed:,.10g}, expected {self.expected:,.10g}"
        )


Comparison = tuple[date | None, str, float, float]


@dataclass(frozen=True)
class Check:
    name: str
    table: str
    description: str
    compare: Callable[[Lake, Sequence[date]], Iterator[Comparison]]

    def discrepancies(self, lake: Lake, days: Sequence[date]) -> list[Discrepancy]:
        built = sorted(lake.manifest.of(self.table).keys() & set(days))
        return [
            Discrepancy(day, what, observed, expected)
            for day, what, observed, expected in self.compare(lake, built)
            if not math.isclose(observed, expected, rel_tol=1e-9, abs_tol=1e-12)
        ]


def _daily(rows: pl.LazyFrame, total: pl.Expr, day: str = "date") -> dict[date, float]:
    return dict(rows.group_by(day).agg(total).collect().iter_rows())


def _files_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    files = lake.scan("source_files", days)
    found = _daily(files, pl.col("records").sum())
    settled = _daily(files, (pl.col("accepted") + pl.col("ignored")).sum())
    quarantined = _daily(lake.scan("quarantine", days), pl.len())
    for day in days:
        yield (
            day,
            "records accepted, ignored or in quarantine",
            settled.get(day, 0) + quarantined.get(day, 0),
            found.get(day, 0),
        )
    staged = sum(partition.rows for partition in lake.manifest.of(RECORDS).values())
    yield None, "records staged", staged, sum(reading.staged for reading in load_ledger(lake))


def _records_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    placed = _daily(lake.scan("record_counts", days), pl.sum_horizontal("used", "duplicates", "excluded").sum())
    staged, built = lake.manifest.of(RECORDS), lake.manifest.of("events")
    for day in days:
        yield day, "records used, dropped as copies or excluded", placed.get(day, 0), staged[day].rows
        distinct = lake.scan("events", [day]).select(pl.col("event_id").n_unique()).collect().item()
        yield day, "distinct events", distinct, built[day].rows


def _call_costs(lake: Lake, days: Sequence[date]) -> pl.LazyFrame:
    columns = ("date", "call_date", "cost_usd", "weight")
    return pl.concat(lake.scan(table, days).select(columns) for table in ("llm_calls", "tool_calls"))


def _sessions_reconcile(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    over_calls = _daily(_call_costs(lake, days), pl.col("cost_usd").sum())
    over_sessions = _daily(lake.scan("sessions", days), pl.col("cost_usd").sum())
    for day in days:
        yield day, "cost over sessions", over_sessions.get(day, 0), over_calls.get(day, 0)


def _dimensions_reconcile(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    reaching = lake.manifest.days_reaching("events")
    calls = _call_costs(lake, [filed for day in days for filed in reaching.get(day, ())])
    over_calls = _daily(calls, (pl.col("cost_usd") * pl.col("weight")).sum(), day="call_date")
    attributed = lake.scan("cost_attribution", days).group_by("date", "dimension").agg(pl.col("cost_usd").sum())
    totals = {(day, dimension): 0.0 for day in days for dimension in DIMENSIONS}
    totals |= {(day, dimension): cost for day, dimension, cost in attributed.collect().iter_rows()}
    for (day, dimension), cost in totals.items():
        yield day, f"cost by {dimension}", cost, over_calls.get(day, 0)


CHECKS = (
    Check(
        "records_accounted_for",
        "source_files",
        "Each record of each file was accepted, ignored or quarantined.",
        _files_accounted_for,
    ),
    Check(
        "records_accounted_for", "events", "Each staged record is in one event, or is a copy.", _records_accounted_for
    ),
    Check("cost_reconciles", "sessions", "Cost over sessions equals cost over calls.", _sessions_reconcile),
    Check(
        "cost_reconciles", "cost_attribution", "Each dimension sums to the day's weighted cost.", _dimensions_reconcile
    ),
)
