"""An open lake: its tables by day, and its manifest."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from audit_assets.errors import AuditError
from audit_assets.lake.added_columns import added_since
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.filesystems import locate
from audit_assets.lake.manifest import MANIFEST, Manifest, load_manifest
from audit_assets.lake.store import Store

if TYPE_CHECKING:
    from audit_assets.lake.lock import Lock


@dataclass
class Lake:
    store: Store
    manifest: Manifest
    lock: "Lock | None" = None
    proven: set[tuple[str, date, str]] = field(default_factory=set)
    """The table, day and digest of each file that this writer has written or hashed."""
    _saved: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._saved = msgspec.json.encode(self.manifest) if self.lock else b""

    @property
    def timezone(self) -> str:
        return self.manifest.timezone

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    def files(self, table: str, days: Iterable[date] | None = None) -> list[str]:
        built = self.manifest.of(table).keys()
        return [file_of(table, day) for day in sorted(built if days is None else built & set(days))]

    def scan(self, table: str, days: Iterable[date] | None = None) -> pl.LazyFrame:
        """The table's rows that are filed under `days`, or all of them, as the present format has them."""
        rows = self.store.scan(self.files(table, days), TABLES[table].schema)
        for columns in added_since(self.manifest.migrating_from or self.manifest.format_version, table):
            rows = rows.with_columns(columns)
        return rows

    def readable_days(self, table: str, days: Iterable[date] | None = None) -> list[date]:
        """Those whose file is there and is Parquet of the declared types, for reporting on a damaged lake."""
        built = sorted(self.manifest.of(table) if days is None else self.manifest.of(table).keys() & set(days))
        with suppress(AuditError):
            # From a bucket, this fetches them side by side.
            self.store.local_paths(self.files(table, built))
        readable = []
        for day in built:
            with suppress(AuditError, pl.exceptions.PolarsError):
                self.scan(table, [day]).head(1).collect()
                readable.append(day)
        return readable

    def commit(self) -> None:
        assert self.lock, "only a writer commits"
        self.lock.confirm()
        content = msgspec.json.encode(self.manifest)
        self.store.write(MANIFEST, content)
        self._saved = content

    def save_point(self) -> None:
        """What has been done so far outlasts an error, and goes into the next commit. It does not outlast a kill."""
        self._saved = msgspec.json.encode(self.manifest)

    def roll_back(self) -> None:
        """Undo what has been changed in the manifest since the last commit or save point."""
        self.manifest = msgspec.json.decode(self._saved, type=Manifest)


def file_of(table: str, day: date) -> str:
    return f"{table}/{day}.parquet"


def find_lake(location: str) -> Lake | None:
    store = Store(locate(location))
    manifest = load_manifest(store)
    return Lake(store, manifest) if manifest else None


def open_lake(location: str) -> Lake:
    """The lake, for reading."""
    if lake := find_lake(location):
        return lake
    raise AuditError(
        f"No lake at {locate(location)}. Build one with `agent-audit run LOGS`, or name yours with --lake."
    )
