"""Reads one file as a run would, and keeps only an account of what it found. All text in the account is masked."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Any, NamedTuple

import polars as pl
from msgspec import Struct

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.formats import fields as unreadable
from audit_assets.formats import values
from audit_assets.formats.custom.draft import draft_mapping
from audit_assets.formats.custom.paths import Finder, matching_pattern
from audit_assets.formats.detection import Detected, detect
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.framing import NotALogError
from audit_assets.formats.reader import UnknownFormatError, read_entries
from audit_assets.formats.record import BadRecord, Record
from audit_assets.ingest.batching import MASKED_CHARS
from audit_assets.ingest.mapped_paths import mapping_of, noting_paths
from audit_assets.ingest.reading import log_file
from audit_assets.ingest.sources import SourceFile, list_sources, opened
from audit_assets.lake.filesystems import wrap_storage_errors
from audit_assets.lake.lake import find_lake
from audit_assets.masking.masker import Masker
from audit_assets.privacy.policy import Policy
from audit_assets.tables.vocabulary import CALLS, FILE_SESSION, Kind

_MOST_GROUPS = 50


_MOST_KEYS, _SHOWN_CHARS = 8, 200
_NO_LAKE = "no lake"


class Need(NamedTuple):
    metric: str
    field: str
    kind: Kind | None
    """Each record of this kind needs it. With None, any one record will do."""
    is_met: Callable[[Record], object]


class Gap(NamedTuple):
    metric: str
    field: str
    kind: str | None
    missing: int
    of: int


def _has_duration(record: Record) -> bool:
    # A start gets its duration from its end.
    return record.duration_ms is not None or bool(record.ts and (record.ended_at or record.phase == "start"))


def _has_session(record: Record) -> bool:
    return bool(record.session_id and not record.session_id.startswith(FILE_SESSION))


_LLM, _TOOL = Kind.LLM_CALL, Kind.TOOL_CALL
_NEEDS = (
    Need("Cost", "model", _LLM, lambda it: it.model or it.reported_cost_usd),
    Need("Cost", "input_tokens", _LLM, lambda it: it.input_tokens is not None or it.reported_cost_usd),
    Need("Cost", "output_tokens", _LLM, lambda it: it.output_tokens is not None or it.reported_cost_usd),
    Need("Prompt cache", "cache_read_tokens", None, lambda it: it.cache_read_tokens is not None),
    Need("Model success rate", "status", _LLM, lambda it: it.status),
    Need("Model latency", "duration", _LLM, _has_duration),
    Need("Tool success rate", "status", _TOOL, lambda it: it.status),
    Need("Tool success rate", "name", _TOOL, lambda it: it.name),
    Need("Tool latency", "duration", _TOOL, _has_duration),
    Need("MTBF and incidents", "timestamp", None, lambda it: it.ts),
    Need("Sessions across files", "session_id", None, _has_session),
    Need("Task success", "outcome", None, lambda it: it.reward is not None or (it.kind == Kind.TASK_END and it.status)),
    Need("pass^k", "task_id", None, lambda it: it.task_id),
    Need("Feedback", "rating", None, lambda it: it.kind == Kind.FEEDBACK and it.value is not None),
    Need("Cost by agent", "agent", None, lambda it: it.agent or it.service),
    Need("Cost by version", "agent_version", None, lambda it: it.agent_version),
    Need("Cost by user", "user_id", None, lambda it: it.user_id),
    Need("Cost by intent", "intent", None, lambda it: it.intent),
)


class Coverage:
    def __init__(self) -> None:
        self._open = [need for need in _NEEDS if need.kind is None]
        self._of_kind = {kind: [need for need in _NEEDS if need.kind == kind] for kind in (_LLM, _TOOL)}
        self._records: Counter[tuple[Kind, str | None]] = Counter()
        self._met: Counter[tuple[Need, str | None]] = Counter()

    def add(self, record: Record) -> None:
        self._records[record.kind, record.phase] += 1
        self._open = [need for need in self._open if not need.is_met(record)]
        self._met.update((need, record.phase) for need in self._of_kind.get(record.kind, ()) if need.is_met(record))

    def gaps(self) -> Iterator[Gap]:
        records = self._records.total()
        for need in _NEEDS if records else ():
            if need in self._open:
                yield Gap(need.metric, need.field, None, records, records)
            elif need.kind:
                calls, met = _calls(self._records, need.kind), _calls(self._met, need)
                if met < calls or not calls:
                    yield Gap(need.metric, need.field, need.kind.value, calls - met, calls)


def _calls(counts: Counter[tuple[Any, str | None]], key: Any) -> int:
    """Either half of a call may have a field."""
    return counts[key, None] + max(counts[key, "start"], counts[key, "end"])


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


class Inspection(Struct, kw_only=True):
    file: str
    format: str | None = None
    """None if the file would be skipped."""
    stored_as: str | None = None
    why: str
    records: int = 0
    accepted: int = 0
    first_event_at: datetime | None = None
    last_event_at: datetime | None = None
    kinds: dict[str, int] = {}
    ignored: list[Group] = []
    quarantined: list[Group] = []
    unknown_kinds: list[Group] = []
    unknown_statuses: list[Group] = []
    unreadable_fields: dict[str, int] = {}
    paths_not_found: list[str] = []
    missing: list[dict[str, Any]] = []
    mapping: str | None = None
    """TOML to start from, if no reader knows the file."""


def inspect_file(location: str, settings: Settings) -> Inspection:
    files = list_sources([location], _NO_LAKE)
    if len(files) != 1:
        raise AuditError(f"{location} holds {len(files):,} files. Name one file.")
    masker = Masker(settings.masking, settings.hash_key)
    for file, stream in opened(files):
        if isinstance(stream, str):
            raise AuditError(f"Cannot read {file.url}: {stream}.")
        with wrap_storage_errors("read", file.url):
            return _inspect(file, stream, settings, masker)
    raise AuditError(f"{location} has just been removed. Name another file.")


def _inspect(file: SourceFile, stream: IO[bytes], settings: Settings, masker: Masker) -> Inspection:
    def shown(text: str) -> str:
        # Masked before it is cut, so that no secret is cut to a length that the patterns miss.
        return str(masker.mask(pl.Series([text[:MASKED_CHARS]]))[0][:_SHOWN_CHARS])

    def harmless(texts: Sequence[str]) -> set[str]:
        stated = pl.Series(texts, dtype=pl.String)
        return set(stated.filter(masker.mask(stated) == stated))

    name = _as_stored(url := file.url.encode(errors="replace").decode(), settings, masker)
    try:
        tally = Tally(found := detect(file.url, stream, settings), settings)
        entries = read_entries(found.reader.start(log_file(file, settings)), tally.entries(), settings.limits.tags)
        with unreadable.counted_in(fields := dict[str, int]()):
            for line, records in entries:
                tally.add(line, records)
    except UnknownFormatError as error:
        draft = draft_mapping(url, error.values, harmless, settings.mappings)
        return Inspection(file=name, stored_as=error.stored_as, why=shown(str(error)), mapping=draft)
    except NotALogError as error:
        return Inspection(file=name, why=shown(str(error)))

    keeps_text = "hashes" not in settings.payload_modes
    groups: dict[str, Any] = {
        section: [
            Group(
                shown(each.what),
                each.records,
                each.first_line,
                shown(each.excerpt) if each.excerpt and keeps_text else None,
            )
            for each in sorted(grouped.values(), key=lambda each: -each.records)
        ]
        for section, grouped in tally.groups.items()
    }
    first, last = (datetime.fromtimestamp(ts / 1e6, UTC) if ts else None for ts in (tally.first_ts, tally.last_ts))
    keys = found.evidence[1] if isinstance(found.evidence[1], dict) else {}
    return Inspection(
        file=name,
        format=found.reader.name,
        stored_as=found.stored_as,
        why=_why(found, file, settings, [shown(key) for key in list(keys)[: _MOST_KEYS + 1]]),
        records=tally.kinds.total() + sum(each.records for each in (*groups["ignored"], *groups["quarantined"])),
        accepted=tally.kinds.total(),
        first_event_at=first,
        last_event_at=last,
        kinds=dict(tally.kinds.most_common()),
        unreadable_fields={shown(problem): count for problem, count in fields.items()},
        paths_not_found=tally.unfound,
        missing=[gap._asdict() for gap in tally.coverage.gaps()],
        **groups,
    )


def _as_stored(url: str, settings: Settings, masker: Masker) -> str:
    """As in `source_file`. A pseudonym takes the lake's key, so until there is a lake a marker stands for it."""
    with suppress(AuditError):
        if lake := find_lake(settings.lake):
            policy = Policy.of(lake, settings)
            return str(policy.masker.mask_paths(policy.eraser.erase_mentions(pl.Series([url])))[0])
    return str(masker.mask_each_part(pl.Series([url]))[0])


def _why(found: Detected, file: SourceFile, settings: Settings, keys: list[str]) -> str:
    listed = ", ".join(keys[:_MOST_KEYS]) + (", ..." if len(keys) > _MOST_KEYS else "")
    place = f"{'line' if found.stored_as in ('JSON', 'CSV', 'text') else 'record'} {found.evidence[0]}"
    why = f"its reader recognises {place}" + (f", which has the keys {listed}" if keys else "")
    if mapped := mapping_of(found.reader.name, settings):
        return f"the path matches '{matching_pattern(mapped.files, file.url)}', and {why}"
    return why
