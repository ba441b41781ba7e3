"""The one small file that says what the lake holds. Writing it is what commits a change."""

from datetime import date

import msgspec
from msgspec import Struct

from audit_assets.errors import AuditError
from audit_assets.lake.store import Store

FORMAT_VERSION = 1
MANIFEST = "_state/manifest.json"

# The inputs of the first stages. They have days like a table, and live under `_state/`.
RECORDS = "records"
LEDGER = "ledger"


class Partition(Struct, omit_defaults=True):
    """One day of one table."""

    digest: str
    """Changes when its content does."""
    rows: int
    built_from: str = ""
    """A fingerprint of the inputs and settings it was built from. Empty while it must be built again."""
    later_days: list[date] = []
    """For `events`: the other days on which its sessions went on."""


class Manifest(Struct):
    format_version: int
    timezone: str
    hash_key_check: str
    ledger: str | None = None
    batches: list[str] = []
    partitions: dict[str, dict[date, Partition]] = {}
    feed_checked: dict[date, str] = {}
    """For each day, a fingerprint of what the checks on the feed last judged."""

    def of(self, table: str) -> dict[date, Partition]:
        return self.partitions.setdefault(table, {})

    def days_reaching(self, table: str) -> dict[date, list[date]]:
        """For each day, the days of a per-session table that may have rows which happened on it."""
        reaching: dict[date, list[date]] = {}
        for day in sorted(self.of(table)):
            for reached in (day, *self.later_days(day)):
                reaching.setdefault(reached, []).append(day)
        return reaching

    def later_days(self, day: date) -> list[date]:
        events = self.of("events").get(day)
        return events.later_days if events else []


class _Version(Struct):
    format_version: int


def load_manifest(store: Store) -> Manifest | None:
    content = store.read(MANIFEST)
    if content is None:
        return None
    try:
        version = msgspec.json.decode(content, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise AuditError(
                f"The lake at {store.url} has format {version}, which is newer than this release. Upgrade agent-audit."
            )
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise AuditError(f"{store.url}/{MANIFEST} is damaged ({error}). Restore it, or use a new lake.") from error
