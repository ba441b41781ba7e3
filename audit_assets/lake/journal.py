"""The tables that are added to. A row waits in the manifest, so it commits with the change that it tells of."""

import polars as pl

from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import Publication
from audit_assets.tables import Table
from audit_assets.tables.journal import JOURNAL, QUALITY_CHECKS


def note(lake: Lake, table: Table, rows: pl.DataFrame) -> None:
    if not rows.is_empty():
        noted = _merged(table, _unfiled(lake, table), table.conform(rows))
        lake.manifest.unfiled[table.name] = noted.write_ndjson()


def read_journal(lake: Lake, table: Table) -> pl.DataFrame:
    """With the rows of a run that is still going, or that was killed."""
    return _merged(table, lake.scan(table.name).collect(), _unfiled(lake, table))


def file_notes(lake: Lake) -> None:
    """Move the waiting rows to their tables, and commit. Doing so twice changes nothing."""
    publications = [_with_notes(lake, table) for table in JOURNAL]
    lake.commit()
    for publication in publications:
        publication.publish({})
    lake.manifest.unfiled = {}
    lake.commit()


def _with_notes(lake: Lake, table: Table) -> Publication:
    present, partitions = lake.store.names_in(table.name), lake.manifest.of(table.name)
    # Nothing can rebuild a day of these that was deleted.
    for day in [day for day in partitions if f"{day}.parquet" not in present]:
        del partitions[day]
    noted = _unfiled(lake, table)
    days = sorted({*noted["date"], *([] if partitions or len(noted) else [lake.today()])})
    filed = lake.store.scan([file_of(table.name, day) for day in days if f"{day}.parquet" in present], table.schema)
    publication = Publication(lake, table, days)
    publication.add(_merged(table, filed.collect(), noted).sort(table.key))
    publication.prepare()
    return publication


def _unfiled(lake: Lake, table: Table) -> pl.DataFrame:
    lines = lake.manifest.unfiled.get(table.name)
    return pl.read_ndjson(lines.encode(), schema=table.schema) if lines else pl.DataFrame(schema=table.schema)


def _merged(table: Table, earlier: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    # A check's new results replace all its old ones for the day, since a subject may have gone.
    key = [name for name in table.key if (table, name) != (QUALITY_CHECKS, "subject")]
    return pl.concat([earlier.join(later, on=key, how="anti", maintain_order="left"), later])
