"""Checks that the lake's files are the ones that were written."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial

import polars as pl

from audit_assets.errors import AuditError, CheckFailedError
from audit_assets.lake.batches import scan_bad_records, scan_records, scan_threads
from audit_assets.lake.journal import note
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.ledger import load_ledger
from audit_assets.lake.manifest import RECORDS
from audit_assets.lake.publish import digest_of
from audit_assets.pipeline.checks.check import Check, Comparison, is_failure
from audit_assets.tables import TABLES
from audit_assets.tables.journal import QUALITY_CHECKS

STRAYS = "files of no known day"


def files_intact(table: str) -> Check:
    compare = _compare_state if table == RECORDS else partial(_compare, table)
    return Check("files_intact", table, "Each file is the one that was written, and there is no other.", compare)


def require_intact(lake: Lake, table: str, days: Iterable[date]) -> None:
    """Whatever is built from a changed file would still look fresh once that file had been mended."""
    built = lake.manifest.of(table)
    unproven = sorted(day for day in days if (table, day, built[day].digest) not in lake.proven)
    for day, path in zip(unproven, lake.store.local_paths(lake.files(table, unproven)), strict=True):
        if digest_of(path) != built[day].digest:
            results = files_intact(table).results(lake, [day])
            note(lake, QUALITY_CHECKS, results)
            built[day].suspect()
            lake.commit()
            raise CheckFailedError(
                f"Check files_intact failed on {file_of(table, day)}: {results.filter(is_failure)['detail'][0]}."
                " Run again to rebuild it. If its day is sealed, restore it."
            )
        lake.proven.add((table, day, built[day].digest))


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
    if published.is_in_doubt:
        return "it failed a check, or a run stopped while replacing it"
    if count != published.rows:
        return f"it has {count:,} rows, not {published.rows:,}"
    return None if digest_of(path) == published.digest else "it has changed since it was written"


def _compare_state(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    """Batches belong to no day, so the result is filed under the last."""
    fault = None
    try:
        bad_batches = [batch for reading in load_ledger(lake) for batch in reading.bad_batches]
        scan_bad_records(lake.store, bad_batches)
        for batch in lake.manifest.batches:
            scan_records(lake.store, [batch])
            scan_threads(lake.store, [batch])
    except AuditError as error:
        fault = str(error).removeprefix(f"{lake.store.url}/")
    yield Comparison(days[-1], "damaged files", fault is not None, 0, fault)
