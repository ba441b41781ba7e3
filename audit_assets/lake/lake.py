"""An open lake: its tables by day, and its manifest."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

import msgspec
import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.lake.filesystems import locate
from audit_assets.lake.lock import Lock, acquire
from audit_assets.lake.manifest import FORMAT_VERSION, MANIFEST, Manifest, load_manifest
from audit_assets.lake.store import Store
from audit_assets.tables import TABLES


@dataclass
class Lake:
    store: Store
    manifest: Manifest
    lock: Lock | None = None

    @property
    def timezone(self) -> str:
        return self.manifest.timezone

    def files(self, table: str, days: Iterable[date] | None = None) -> list[str]:
        built = self.manifest.of(table).keys()
        return [file_of(table, day) for day in sorted(built if days is None else built & set(days))]

    def scan(self, table: str, days: Iterable[date] | None = None) -> pl.LazyFrame:
        """The table's rows that are filed under `days`, or all of them."""
        return self.store.scan(self.files(table, days), TABLES[table].schema)

    def commit(self) -> None:
        assert self.lock, "only a writer commits"
        self.lock.confirm()
        self.store.write(MANIFEST, msgspec.json.encode(self.manifest))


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


@contextmanager
def writing(settings: Settings, wait_s: float = 0) -> Iterator[Lake]:
    """The lake, created if need be, with nobody else writing to it."""
    store = Store(locate(settings.lake))
    lock = acquire(store, wait_s)
    try:
        manifest = load_manifest(store)
        lake = Lake(store, manifest or _new_manifest(store, settings), lock)
        _require_same_identity(lake, settings)
        if manifest is None:
            lake.commit()
        yield lake
    finally:
        store.discard_drafts()
        lock.release()


def _new_manifest(store: Store, settings: Settings) -> Manifest:
    if taken := sorted(table for table in store.names_in("") & TABLES.keys() if store.names_in(table)):
        raise AuditError(f"{store.url} is not a lake, yet has a folder named {taken[0]}. Give --lake a new folder.")
    return Manifest(FORMAT_VERSION, settings.timezone or "UTC", _key_check(settings.hash_key))


def _require_same_identity(lake: Lake, settings: Settings) -> None:
    if settings.timezone not in (None, lake.timezone):
        raise AuditError(
            f"The lake's days follow {lake.timezone}, not {settings.timezone}. Set `timezone` back, or use a new lake."
        )
    if _key_check(settings.hash_key) != lake.manifest.hash_key_check:
        raise AuditError(
            "The hash key is not the one this lake was created with, so records would be counted twice."
            " Set AUDIT_HASH_KEY as it was, or use a new lake."
        )


def _key_check(key: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", key.encode(), b"agent-audit", 20_000).hex()[:16] if key else ""
