"""Counts what becomes of the values of one file, in bounded memory. Nothing here is masked yet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from audit_assets.config import Settings
from audit_assets.pipeline.mapped_paths import mapping_of, noting_paths
from audit_assets.pipeline.stager import MASKED_CHARS
from audit_assets.readers import values
from audit_assets.readers.detection import Detected
from audit_assets.readers.json_text.decoding import Entry
from audit_assets.readers.needs import Coverage
from audit_assets.readers.own.paths import Finder
from audit_assets.readers.record import BadRecord, Record
from audit_assets.tables.vocabulary import CALLS, Kind

_MOST_GROUPS = 50


class Group(Struct):
    what: str
    records: int
    first_line: int
    excerpt: str | None = None


class Tally:
    def __init__(self, found: Detected, settings: Settings) -> None:
        self._found, self._mapping = found, mapping_of(found.reader.name, settings)
        self._value: Any = None
        self.groups: dict[str, dict[str, Group]] = {
            section: {} for section in ("ignored", "quarantined", "unknown_kinds", "unknown_statuses")
        }
        self.kinds: Counter[str] = Counter()
        self.coverage = Coverage()
        self.first_ts = self.last_ts = 0
        self._paths_found: list[str] = []

    @property
    def unfound(self) -> list[str]:
        return [path for path in self._mapping.paths if path not in self._paths_found] if self._mapping else []

    def entries(self) -> Iterator[Entry]:
        """The file's, noting each value for `add`, which is given only its records."""
        entries = self._found.entries
        for line, value in noting_paths(entries, self._mapping, self._paths_found) if self._mapping else entries:
            self._value = value
            yield line, value

    def add(self, line: int, records: Sequence[Record | BadRecord]) -> None:
        if not records:
            self._note("ignored", self._logged_kind(), line)
        for record in records:
            if isinstance(record, BadRecord):
                self._note("quarantined", record.reason, line, record.excerpt[:MASKED_CHARS])
                continue
            self.kinds[f"{record.kind}_start" if record.phase == "start" else str(record.kind)] += 1
            self.coverage.add(record)
            if record.ts:
                self.first_ts, self.last_ts = min(self.first_ts or record.ts, record.ts), max(self.last_ts, record.ts)
            if record.kind == Kind.OTHER:
                self._note("unknown_kinds", record.name or "(no name)", line)
            elif record.kind in CALLS and record.status is None and record.phase != "start":
                rest = values.parsed(record.attributes)
                if isinstance(rest, dict) and (word := rest.get("status")) is not None:
                    self._note("unknown_statuses", str(word), line)

    def _logged_kind(self) -> str:
        if not isinstance(self._value, dict):
            return "(no type)"
        paths = self._mapping.fields.get("kind", ()) if self._mapping else ("type", "payload.type", "kind", "role")
        found = (word for path in paths if isinstance(word := Finder(self._value).at(path), str | int))
        return " ".join(map(str, found)) or "(no type)"

    def _note(self, section: str, what: str, line: int, excerpt: str | None = None) -> None:
        groups = self.groups[section]
        what = what[:MASKED_CHARS] if what[:MASKED_CHARS] in groups or len(groups) < _MOST_GROUPS else "(others)"
        groups.setdefault(what, Group(what, 0, line, excerpt)).records += 1
