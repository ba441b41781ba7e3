"""What people have said: the only data that logs cannot rebuild.

Each entry is a new file that is never changed. So adding one needs no lock, and no run, backfill or prune touches it.
"""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import polars as pl

from audit_assets.lake.store import Store
from audit_assets.tables import Table

_FOLDER = "annotations"


def annotate(store: Store, table: Table, rows: Sequence[Mapping[str, object]], by: str) -> pl.DataFrame:
    """Add the rows, all or none, with who and when. Their text must already be masked."""
    now, entry = datetime.now(UTC), uuid.uuid4().hex[:12]
    stamped = [
        {**row, "annotation_id": f"{entry}-{number:06}", "recorded_by": by, "recorded_at": now}
        for number, row in enumerate(rows, 1)
    ]
    added = pl.DataFrame(stamped, schema=table.schema)
    store.write_frame(f"{_FOLDER}/{table.name}/{now:%Y-%m-%dT%H%M%S.%fZ}-{entry}.parquet", added)
    return added


def annotation_files(store: Store, table: Table) -> list[str]:
    """Oldest first. The list changes whenever the content does."""
    folder = f"{_FOLDER}/{table.name}"
    return [f"{folder}/{name}" for name in sorted(store.names_in(folder)) if name.endswith(".parquet")]


def read_annotations(store: Store, table: Table) -> pl.DataFrame:
    """Oldest first."""
    return store.scan(annotation_files(store, table), table.schema).collect()
