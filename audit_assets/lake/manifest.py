"""The one small file that says what the lake holds. Writing it is what commits a change."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Any

import msgspec
from msgspec import Struct

from audit_assets.errors import AuditError
from audit_assets.lake.store import Store
from audit_assets.masking.forgetting import Forgotten

FORMAT_VERSION = 2
MANIFEST = "_state/manifest.json"
RECORDS_FOLDER = "_state/records"
TEXTS_FOLDER = f"{RECORDS_FOLDER}/texts"

# The inputs of the first stages. They have days like a table, and live under `_state/`.
RECORDS = "records"
LEDGER = "ledger"
TEXT_LOST, EVENTS_LOST = "payloads", "events"
"""The two degrees to which a session can be sealed, each named for the table that it has lost."""


class Partition(Struct, omit_defaults=True):
    """One day of one table."""

    digest: str
    """Changes when its content does."""
    rows: int
    built_from: str = ""
    """A fingerprint of the inputs and settings it was built from. Empty while it must be built again."""
    later_days: list[date] = []
    """For `events`: the other days on which its sessions went on."""
    size_bytes: int | None = None
    is_corrupt: bool = msgspec.field(default=False, name="is_suspect")
    """Its file may no longer have that content, so the next build replaces it."""

    @property
    def is_dirty(self) -> bool:
        """Its file is being replaced, or has failed a check."""
        return not self.digest

    def mark_dirty(self) -> None:
        self.digest = self.built_from = ""

    def mark_corrupt(self) -> None:
        self.built_from, self.is_corrupt = "", True


class Statement(Struct, frozen=True):
    """What the lake last said that one day cost."""

    digest: str
    cost_usd: float | None = None
    unpriced_calls: float = 0
    usage: str = ""
    """A fingerprint of the calls and tokens behind it. Empty if there were none."""


class Basis(Struct):
    """When the statements were last known to hold, and at which prices."""

    stated_at: datetime
    prices: str
    price_list: str
    logic: int = 0
    """The revision of the stages' logic."""


class Listing(Struct):
    """When the sources that have dates in their prefixes were listed."""

    sources: str
    """A fingerprint of them."""
    whole_on: date
    last_on: date


class Manifest(Struct):
    format_version: int
    timezone: str
    hash_key_check: str
    salt: str
    key: str = ""
    """Random, for pseudonyms and the hashes of text. Empty if the user has given a key, or the lake began without."""
    migrating_from: int | None = None
    settings: dict[str, Any] = {}
    """Those of the last run, less the key, the locations and the patterns for masking."""
    has_own_patterns: bool = False
    """It was built in format 1 with patterns for masking, which that format did not keep."""
    patterns: str | None = None
    """The file that has the last run's patterns for masking."""
    readers: str = ""
    """A fingerprint of the last run's readers and mappings."""
    is_caught_up: bool = False
    """Every stage has run since the last change, so a question need not look for stale days."""
    listing: Listing | None = None
    ledger: str | None = None
    batches: list[str] = []
    partitions: dict[str, dict[date, Partition]] = {}
    feed_checked: dict[date, str] = {}
    """For each day, a fingerprint of what the checks on the feed last judged."""
    was_fed: bool = False
    """A run has found recent events in it. Until then it is an archive, which cannot go stale."""
    pending_rows: dict[str, str] = msgspec.field(default={}, name="unfiled")
    """By table, JSON Lines of the rows that wait to be added to it."""
    statements: dict[date, Statement] = {}
    stated_on: Basis | None = None
    pruned_through: dict[str, date] = {}
    """The last day that `payloads` have expired from. Format 1 has `events` too."""
    sealed: dict[str, dict[date, str]] = {}
    """For `payloads` and `events`, the file that lists each day's sessions which have lost some."""
    late_ends: list[str] = []
    """Files with the ends of sealed calls, until the tables have them."""
    priced_with: str = ""
    """A fingerprint of the user's prices that the days without events have. Empty if there were none."""
    forgotten: list[Forgotten] = []
    enforced: dict[str, str] = {}
    """Fingerprints of the payload modes, masking and forgotten users that all staged records obey."""

    @property
    def sealed_through(self) -> date:
        """No session that began after this day is sealed."""
        return self.pruned_through.get(TEXT_LOST, date.min)

    def sealed_for(self, lost: str | None) -> dict[date, str]:
        return self.sealed.get(lost or "", {})

    def of(self, table: str) -> dict[date, Partition]:
        return self.partitions.setdefault(table, {})

    def days_reaching(self, table: str) -> dict[date, list[date]]:
        """For each day, the days of a per-session table that may have rows which happened on it."""
        reaching: dict[date, list[date]] = {}
        for day in sorted(self.of(table)):
            for reached in (day, *self.later_days(day)):
                reaching.setdefault(reached, []).append(day)
        return reaching

    def rows(self, table: str, days: Iterable[date]) -> int:
        built = self.of(table)
        return sum(built[day].rows for day in days if day in built)

    def in_groups(self, table: str, days: Iterable[date], most_rows: int) -> Iterator[list[date]]:
        """The days in order, with as many together as have fewer than `most_rows` of the table."""
        group: list[date] = []
        rows = 0
        for day in sorted(days):
            size = self.rows(table, [day])
            if group and rows + size >= most_rows:
                yield group
                group, rows = [], 0
            group.append(day)
            rows += size
        if group:
            yield group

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
