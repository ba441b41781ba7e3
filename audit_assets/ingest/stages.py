"""The stage that makes tables of the ledger and the quarantine, and its check."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine.checks import Check, Comparison, daily
from audit_assets.engine.stage import Input, Rows, Stage
from audit_assets.engine.workers import Unit
from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import as_table, load_ledger
from audit_assets.lake.manifest import LEDGER, RECORDS
from audit_assets.lake.store import Store
from audit_assets.sessions.batches import scan_bad_records
from audit_assets.tables.expressions import known_sum


def _ledger_units(lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[Unit[Rows]]:
    wanted = set(days)
    entries = [entry for entry in load_ledger(lake) if entry.date in wanted]
    bad_batches = {batch for entry in entries for batch in entry.bad_batches}
    yield partial(_files_and_quarantine, as_table(entries).sort("source_file", "modified_at"), bad_batches)


def _files_and_quarantine(files: pl.DataFrame, bad_batches: set[str], store: Store) -> Rows:
    if not bad_batches:
        return {"source_files": files}
    bad = scan_bad_records(store, bad_batches).join(files.lazy().select("read_id", "date", "source_file"), on="read_id")
    # Each range of a file has numbered its own from 1.
    in_order = bad.sort("source_file", "read_id", "source_line", "number")
    numbered = in_order.with_columns(number=pl.int_range(1, pl.len() + 1).over("read_id"))
    return {"source_files": files, "quarantine": numbered.collect()}


def _files_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    files = lake.scan("source_files", days)
    fates = [
        files.select("date", records=pl.col("accepted") + pl.col("ignored")),
        lake.scan("quarantine", days).select("date", records=pl.lit(1, pl.Int64)),
    ]
    settled, found = daily(pl.concat(fates), known_sum("records")), daily(files, known_sum("records"))
    for day in days:
        yield Comparison(day, "records accepted, ignored or in quarantine", settled.get(day), found.get(day))
    staged = sum(partition.rows for partition in lake.manifest.of(RECORDS).values())
    by_files = sum(entry.staged for entry in load_ledger(lake))
    yield Comparison(days[-1], "records staged in the whole lake", staged or None, by_files or None)


def stages(settings: Settings, timezone: str) -> list[Stage]:
    description = "Each record of each file was accepted, ignored or quarantined."
    accounted = Check("records_accounted_for", "source_files", description, _files_accounted_for)
    return [Stage(("source_files", "quarantine"), "ingest", (Input(LEDGER),), _ledger_units, checks=(accounted,))]
