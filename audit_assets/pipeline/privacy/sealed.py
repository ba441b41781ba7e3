"""Looks after the days that a prune has sealed, which nothing can build again."""

from datetime import date

import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.lake.batches import scan_records
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import Publication
from audit_assets.pipeline.revision import Revision
from audit_assets.pipeline.stages import stages
from audit_assets.pipeline.staleness import open_days
from audit_assets.sessions.sealing import copies_of_sealed, emptied, sealed
from audit_assets.sessions.threads import connected
from audit_assets.tables import TABLES


def sealed_days(lake: Lake, settings: Settings) -> dict[str, list[date]]:
    """By table, for those that have any. A restatement cannot be built again either."""
    manifest = lake.manifest
    return {"restatements": sorted(manifest.of("restatements"))} | {
        table: sorted(days)
        for stage in stages(settings, lake.timezone)
        for table in stage.outputs
        if (days := manifest.of(table).keys() - open_days(manifest, stage, table, manifest.of(table)))
    }


def require_sealed_files(lake: Lake, settings: Settings, accepts_loss: bool = False) -> None:
    """A missing day is left empty only if the user says so, or if it held nothing but text, which was to expire."""
    for table, days in sealed_days(lake, settings).items():
        present = lake.store.names_in(table)
        lost = [day for day in days if f"{day}.parquet" not in present]
        with_rows = [day for day in lost if lake.manifest.of(table)[day].rows and table != "payloads"]
        if with_rows and not accepts_loss:
            raise AuditError(
                f"{lake.store.url}/{file_of(table, with_rows[0])} is missing, and cannot be built again."
                " Restore it, or go on without its rows with `agent-audit run --accept-loss`."
            )
        if with_rows and table == "events":
            # As if they had expired, so that their sessions and calls are kept.
            lake.manifest.pruned_through[table] = max(with_rows[-1], lake.manifest.pruned_through.get(table, date.min))
        if lost:
            nothing = Publication(lake, TABLES[table], lost)
            nothing.prepare()
            lake.commit()
            nothing.publish({})
            lake.commit()


def seal_copies(revision: Revision, index: pl.DataFrame) -> pl.DataFrame:
    """Empty new copies of sealed records, which may be dated after the sealed days. Returns the index as it then is."""
    lake = revision.lake
    is_open = pl.col("day") > lake.manifest.sealed_through
    with_text = index.filter(is_open, pl.col("kept_as") != "hashes")
    if with_text.is_empty() or index.select(is_open.all()).item():
        return index
    records = scan_records(lake.store, index["batch"]).filter(pl.col("thread").is_in(index["thread"].implode()))
    numbers = copies_of_sealed(records)
    if numbers.is_empty():
        return index
    revision.edit_records(with_text["batch"], lambda records: emptied(sealed(records, numbers)))
    return connected(revision.index(), index)
