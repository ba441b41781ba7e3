"""Checks that a table's files are the ones that were published."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import polars as pl

from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import digest_of
from audit_assets.pipeline.checks import Check, Comparison
from audit_assets.tables import TABLES


def files_intact(table: str) -> Check:
    return Check(
        "files_intact", table, "Each day has the file that was written, and no other.", partial(_compare, table)
    )


def _compare(table: str, lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    present = {name for name in lake.store.names_in(table) if name.endswith(".parquet")}
    for day in days:
        fault = _fault(lake, table, day) if f"{day}.parquet" in present else "it is missing"
        yield Comparison(day, "faults in the file", fault is not None, 0, fault)
    # A glob would count their rows too.
    strays = sorted(present - {f"{day}.parquet" for day in lake.manifest.of(table)})
    yield Comparison(days[-1], "files of no known day", len(strays), 0, f"such as {strays[0]}" if strays else None)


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
    if published.is_in_doubt:
        return "it failed a check, or a run stopped while replacing it"
    if count != published.rows:
        return f"it has {count:,} rows, not {published.rows:,}"
    return None if digest_of(path) == published.digest else "it has changed since it was written"
