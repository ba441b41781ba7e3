"""What a check is, and those that any table can have: its files are the ones written, and its keys are unique."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from audit_assets.errors import AuditError, CheckFailedError
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.journal import note
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import digest_of
from audit_assets.tables.journal import QUALITY_CHECKS

is_failure = pl.col("status") == "failed"

_NO_RESULTS = pl.DataFrame(schema=QUALITY_CHECKS.schema)


STRAYS = "files of no known day"

ROWS_AT_ONCE = 2_000_000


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


def files_intact(table: str) -> Check:
    description = "Each file is the one that was written, and there is no other."
    return Check("files_intact", table, description, partial(_compare, table))


def first_changed(lake: Lake, table: str, days: Iterable[date]) -> date | None:
    """The first of the days whose file is not the one that was written."""
    built = lake.manifest.of(table)
    unproven = sorted(day for day in days if (table, day, built[day].digest) not in lake.proven)
    for day, path in zip(unproven, lake.store.local_paths(lake.files(table, unproven)), strict=True):
        if digest_of(path) != built[day].digest:
            return day
        lake.proven.add((table, day, built[day].digest))
    return None


def require_intact(lake: Lake, table: str, days: Iterable[date]) -> None:
    """Whatever is built from a changed file would still look fresh once that file had been mended."""
    if day := first_changed(lake, table, days):
        results = files_intact(table).results(lake, [day])
        note(lake, QUALITY_CHECKS, results)
        lake.manifest.of(table)[day].mark_corrupt()
        lake.commit()
        raise CheckFailedError(
            f"Check files_intact failed on {file_of(table, day)}: {results.filter(is_failure)['detail'][0]}."
            " Run again to rebuild it. If its day is sealed, restore it."
        )


def _compare(table: str, lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    present = {name for name in lake.store.names_in(table) if name.endswith(".parquet")}
    for day in days:
        fault = _fault(lake, table, day) if f"{day}.parquet" in present else "it is missing"
        yield Comparison(day, "damaged files", fault is not None, 0, fault)
    # A glob would count their rows too.
    strays = sorted(present - {f"{day}.parquet" for day in lake.manifest.of(table)})
    yield Comparison(days[-1], STRAYS, len(strays), 0, f"move {strays[0]} out of the folder" if strays else None)


def _fault(lake: Lake, table: str, day: date) -> str | None:
    published, declared = lake.manifest.of(table)[day], TABLES[table].schema
    try:
        [path] = lake.store.local_paths([file_of(table, day)])
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        found, count = rows.collect_schema(), rows.select(pl.len()).collect().item()
    except (AuditError, OSError, pl.exceptions.PolarsError):
        return "it cannot be read as Parquet"
    if odd := [name for name in {**declared, **found} if declared.get(name) != found.get(name)]:
        return f"its column {odd[0]} is not as declared"
    if published.is_dirty:
        return "it failed a check, or a run stopped while replacing it"
    if count != published.rows:
        return f"it has {count:,} rows, not {published.rows:,}"
    return None if digest_of(path) == published.digest else "it has changed since it was written"


def daily(rows: pl.LazyFrame, total: pl.Expr, day: str = "date") -> dict[date, float | None]:
    return dict(rows.group_by(day).agg(total).collect(engine="streaming").iter_rows())


def _keys_are_unique(table: str, across_days: bool, lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    partitions, key = lake.manifest.of(table), TABLES[table].key
    groups = [sorted(partitions)] if across_days else lake.manifest.in_groups(table, days, ROWS_AT_ONCE)
    repeated: Counter[date] = Counter()
    rows: Counter[date] = Counter()
    for group in groups:
        keys = lake.scan(table, group).select("date", key=pl.struct(key))
        # Hashes are a tenth of the size. Only the keys that share one are compared.
        hashes = keys.select("date", pl.col("key").hash()).collect(engine="streaming")
        rows.update(dict(hashes["date"].value_counts().iter_rows()))
        ordered = hashes["key"].sort()
        if not (shared := ordered.filter(ordered == ordered.shift())).is_empty():
            suspects = keys.filter(pl.col("key").hash().is_in(shared.implode())).collect(engine="streaming")
            repeated.update(dict(suspects.filter(pl.col("key").is_duplicated())["date"].value_counts().iter_rows()))
    for day in days:
        observed, expected = (repeated[day], 0) if rows[day] else (None, None)
        yield Comparison(day, f"rows that share their {', '.join(key)}", observed, expected)


def unique_keys(table: str, across_days: bool = False) -> Check:
    return Check("unique_keys", table, "No two rows have the same key.", partial(_keys_are_unique, table, across_days))
