"""Brings a lake of an older format up to this one."""

import polars as pl

from audit_assets.lake.added_columns import added_since
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.journal import read_journal
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.manifest import FORMAT_VERSION
from audit_assets.lake.publish import edit_day
from audit_assets.lake.seals import add_seals, as_seals
from audit_assets.sessions.batches import migrate_batch
from audit_assets.tables.journal import QUALITY_CHECKS

_NAMING_SESSIONS = ("events", "sessions", "active_periods", "feed_health")


def migrate(lake: Lake) -> None:
    """One day at a time. A run that is stopped goes on from the first day that lacks the columns."""
    manifest = lake.manifest
    if manifest.format_version < FORMAT_VERSION:
        # First, so that an older release refuses the lake rather than write files without the columns.
        manifest.migrating_from = manifest.migrating_from or manifest.format_version
        manifest.format_version = FORMAT_VERSION
        lake.commit()
    if manifest.migrating_from:
        for table in TABLES:
            if added_since(manifest.migrating_from, table):
                _add_columns(lake, table)
        if manifest.migrating_from == 1:
            for batch in manifest.batches:
                migrate_batch(lake.store, batch)
            _seal_pruned_days(lake)
            freshness = read_journal(lake, QUALITY_CHECKS).filter(check_name="freshness", status="passed")
            manifest.was_fed |= not freshness.is_empty()
        manifest.migrating_from = None
        lake.commit()


def _seal_pruned_days(lake: Lake) -> None:
    """Format 1 sealed every session of a day."""
    for lost, through in lake.manifest.pruned_through.items():
        for day in (day for day in lake.manifest.of("events") if day <= through):
            rows = (lake.scan(table, lake.readable_days(table, [day])) for table in _NAMING_SESSIONS)
            add_seals(lake, lost, pl.concat(map(as_seals, rows)))


def _add_columns(lake: Lake, table: str) -> None:
    """A scan of the lake already has them, so a day only needs writing again."""
    present = lake.store.names_in(table)
    for day, partition in list(lake.manifest.of(table).items()):
        if f"{day}.parquet" in present:
            is_old = lake.store.scan([file_of(table, day)]).collect_schema() != TABLES[table].schema
            if is_old or partition.is_dirty:
                edit_day(lake, TABLES[table], day, lambda rows: rows, is_forced=True)
