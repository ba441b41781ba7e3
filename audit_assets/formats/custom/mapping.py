"""Reads a log as a mapping describes it, by translating each record to a native event."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from audit_assets.config import LogMapping
from audit_assets.formats import fields as unreadable
from audit_assets.formats import native, values
from audit_assets.formats import values as spellings
from audit_assets.formats.custom.paths import Finder
from audit_assets.formats.failures import error_text, status_of
from audit_assets.formats.native_outcomes import word_of
from audit_assets.formats.reader import Reader
from audit_assets.formats.record import Record
from audit_assets.formats.tabular.cells import is_null, structure
from audit_assets.tables.columns import TOKEN_NAMES
from audit_assets.tables.vocabulary import REJECTED, Convention, Kind

_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_PLAUSIBLE_US = (1e14, 7e15)
_ISO_DURATION = re.compile(r"PT(-?\d+(?:\.\d+)?)S")


PREFIX = "mapping:"
_ANY_OTHER = "*"

# The native type of each kind that a mapping can name. One that has none is read as an unknown type would be.
_EVENT_TYPES = {
    f"{kind}_start" if phase == "start" else str(kind): event_type
    for event_type, (kind, phase, _) in native.EVENT_TYPES.items()
} | {"task_end": "TASK_COMPLETED", "task_succeeded": "TASK_COMPLETED", "task_failed": "TASK_FAILED"}
_NOT_NATIVE = {str(kind): kind for kind in (Kind.THOUGHT, Kind.RETRIEVAL, Kind.GUARDRAIL, Kind.OTHER)}
KINDS_BY_WORD = {event_type.lower(): kind for kind, event_type in _EVENT_TYPES.items()} | {
    kind: kind for kind in (*_EVENT_TYPES, *_NOT_NATIVE)
}
"""The words that need no entry under `kinds`."""

_CALLS = ("llm_call", "tool_call")
_WITH_A_MODEL = {"llm_call", "llm_call_start", "session_start", "session_end"}
_WITH_ARGUMENTS = {"tool_call", "tool_call_start", "confirmation", "fallback"}
_TEXT_GOES_TO = dict.fromkeys(
    ("user_message", "feedback", "session_start", "llm_call_start", "tool_call_start"), "input"
)
_TEXT_GOES_TO |= {"thought": "thought", "plan": "plan"}
_FREE_TEXT = {"input", "output", "text", "thought"}

_NUMBERS = ("cost_usd", "sample_rate", "reward")
# A wrong value in one of these spoils no total, and is kept as text.
_LESSER_NUMBERS = ("confidence", "stars", "value", "context_tokens", "retry_count")


class Quantities:
    """Its methods raise `ValueError`, worded to follow a path."""

    def __init__(self, mapping: LogMapping) -> None:
        self._mapping = mapping
        self._zone = ZoneInfo(mapping.timezone) if mapping.timezone else UTC

    def number(self, value: Any) -> float | None:
        return values.number(self._plain(value))

    def count(self, value: Any) -> int | None:
        return values.count(self._plain(value))

    def duration_ms(self, value: Any) -> float | None:
        # Parquet's own type for durations comes with its unit.
        if type(value) is str and (seconds := _ISO_DURATION.fullmatch(value)):
            return float(seconds[1]) * 1000
        number = self.number(value)
        return None if number is None else number * _MICROSECONDS_IN[self._mapping.duration_unit or "ms"] / 1000

    def time(self, value: Any) -> int | None:
        """Microseconds since the epoch."""
        if pattern := self._mapping.time_format:
            try:
                moment = datetime.strptime(str(values.label(value)).strip(), pattern)  # noqa: DTZ007
            except ValueError:
                raise ValueError(f"is not a time in the time_format '{pattern}'") from None
            return values.timestamp(moment.isoformat(), self._zone)
        unit, number = self._mapping.time_unit, value if type(value) is not str else spellings.plain_number(value)
        if unit and number is not None:
            microseconds = (values.number(number) or 0) * _MICROSECONDS_IN[unit]
            if not _PLAUSIBLE_US[0] <= microseconds < _PLAUSIBLE_US[1]:
                raise ValueError(f"is not a time since the epoch in the time_unit '{unit}'")
        return values.timestamp(value, self._zone)

    def _plain(self, value: Any) -> Any:
        mark = self._mapping.decimal_separator
        if not mark or type(value) is not str:
            return value
        if (plain := spellings.plain_number(value, mark)) is not None:
            return float(plain)
        if "," in value or "." in value:
            raise ValueError(f"is not a number with the decimal_separator '{mark}'")
        return value


def reader_for(name: str, mapping: LogMapping) -> Reader:
    return Reader(
        PREFIX + name,
        lambda value: isinstance(value, dict) and not lacking(mapping, value),
        lambda _: _MappedLog(mapping).read,
    )


def lacking(mapping: LogMapping, record: dict[str, Any]) -> list[str]:
    """The paths for want of which a record does not show that its file is the mapping's."""
    finder, fields = Finder(record), {str(field): paths for field, paths in mapping.fields.items()}
    marks = [
        (*fields.get("timestamp", ()), *fields.get("started_at", ())),
        *(fields.get(field, ()) for field in ("kind", "session_id") if field not in mapping.defaults),
        tuple(path for paths in fields.values() for path in paths),
    ]
    return list(dict.fromkeys(paths[0] for paths in marks if paths and all(is_null(finder.at(path)) for path in paths)))


class _MappedLog:
    def __init__(self, mapping: LogMapping) -> None:
        self._mapping, self._identities = mapping, native.Identities()
        self._kinds = {word_of(word): kind for word, kind in mapping.kinds.items()}
        self._statuses = {word_of(word): status for word, status in mapping.statuses.items()}
        self._has_times = "timestamp" in mapping.fields or "started_at" in mapping.fields
        self._used = set(mapping.paths)
        quantities = Quantities(mapping)
        self._converters: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(("timestamp", "started_at"), quantities.time),
            **dict.fromkeys(TOKEN_NAMES, quantities.count),
            **dict.fromkeys((*_NUMBERS, *_LESSER_NUMBERS), quantities.number),
            "duration": quantities.duration_ms,
            "usage": _usage,
            "tags": lambda tags: values.parsed(values.tags(structure(tags))),
            "error": error_text,
            "error_type": lambda code: code if error_text(code) else None,
        }

    def read(self, source: Any) -> list[Record]:
        if not isinstance(source, dict):
            raise ValueError("not an object")
        # Identities rest on the log's own values, so that a file read again under a changed mapping keeps them.
        self._identities.name_file_after(source)
        finder = Finder(source)
        logged = next(
            (found for path in self._mapping.fields.get("kind", ()) if not is_null(found := finder.at(path))), None
        )
        kind = self._kind(logged)
        if kind == "ignore":
            return []
        event = self._fields(finder)
        if kind == "other":
            event["name"] = logged
        record = self._record(kind, event)
        if rest := {key: value for key, value in source.items() if value is not None and key not in self._used}:
            record.attributes = values.to_json(rest | values.parsed(record.attributes or "{}"))
        self._identities.assign(record, word_of(logged), source)
        return [record]

    def _kind(self, logged: Any) -> str:
        if logged is None:
            if "kind" not in self._mapping.defaults:
                raise ValueError(f"no {self._mapping.fields['kind'][0]}")
            return str(self._mapping.defaults["kind"])
        word = word_of(logged)
        return self._kinds.get(word) or self._kinds.get(_ANY_OTHER) or KINDS_BY_WORD.get(word, "other")

    def _fields(self, finder: Finder) -> dict[str, Any]:
        event: dict[str, Any] = {}
        for field, paths in self._mapping.fields.items():
            for path in paths:
                value = finder.at(path)
                if not is_null(value, field in _FREE_TEXT):
                    event[field] = self._converted(field, path, value, finder)
                    break
        for field, value in self._mapping.defaults.items():
            if event.get(field) is None:
                event[field] = self._converted(field, f"defaults.{field}", value, finder)
        for tag, paths in self._mapping.tags.items():
            if found := [value for path in paths if not is_null(value := finder.at(path))]:
                event["tags"] = (event["tags"] if isinstance(event.get("tags"), dict) else {}) | {tag: found[0]}
        return {field: value for field, value in event.items() if value is not None and field != "kind"}

    def _converted(self, field: str, path: str, value: Any, finder: Finder) -> Any:
        try:
            return self._converters[field](value) if field in self._converters else value
        except ValueError as error:
            if field in _LESSER_NUMBERS or field == "tags":
                return value
            has_start = any(not is_null(finder.at(each)) for each in self._mapping.fields.get("started_at", ()))
            if field == "started_at" or (field == "timestamp" and not has_start):
                raise ValueError(f"{path} {error}") from None
            unreadable.note(path, error)
            return None

    def _record(self, kind: str, event: dict[str, Any]) -> Record:
        kind = self._set_times(kind, event)
        self._set_status(event)
        _place_by_kind(kind, event)
        has_verdict = status_of(event.get("status")) is not None
        event_type = _EVENT_TYPES.get(kind, kind)
        record = native.read_event(event_type, event | {"event_type": event_type}, needs_time=False)
        # A cell's text may stand for any value.
        record.is_result_json = record.is_result_json or None
        if "usage" not in event and (record.input_tokens, record.output_tokens) != (None, None):
            record.convention = self._convention()
        if kind in _NOT_NATIVE:
            record.kind, record.name = _NOT_NATIVE[kind], values.text(event.get("name"))
        elif kind == "task_end" and not has_verdict:
            # Only an explicit signal is an outcome.
            record.status = None
        return record

    def _set_times(self, kind: str, event: dict[str, Any]) -> str:
        """Returns the kind: a call that has begun and shows no sign of an end is only its start."""
        start, end, duration = (event.pop(field, None) for field in ("started_at", "timestamp", "duration"))
        if self._has_times and start is None and end is None:
            raise ValueError(f"no {(self._mapping.fields.get('timestamp') or self._mapping.fields['started_at'])[0]}")
        if start and end and duration is None:
            duration = (end - start) / 1000
        if kind in _CALLS and start:
            signs = ("status", "error", "output", "output_tokens", "usage")
            if "timestamp" in self._mapping.fields and duration is None and event.keys().isdisjoint(signs):
                kind += "_start"
            end = start + round(max(duration or 0, 0) * 1000)
        event["timestamp"] = (start if kind.endswith("_start") else end) or start or end
        event["duration_ms"] = duration
        return kind

    def _set_status(self, event: dict[str, Any]) -> None:
        if "status" not in event:
            return
        logged = event["status"]
        status = self._statuses.get(word := word_of(logged)) or self._statuses.get(_ANY_OTHER)
        # A word that is not understood is stored, and masking knows a key by its letter case.
        event["status"] = status or (word if status_of(word) else values.text(logged))
        if status == REJECTED:
            event["error_type"] = REJECTED
        elif status != "ok" and (status or status_of(event["status"]) not in (None, "ok")):
            event.setdefault("error_type", values.text(logged))

    def _convention(self) -> int | None:
        cache = Convention.CACHE_APART if self._mapping.input_includes_cache is False else 0
        return (
            int(cache | (Convention.REASONING_APART if self._mapping.output_includes_reasoning is False else 0)) or None
        )


def _place_by_kind(kind: str, event: dict[str, Any]) -> None:
    """One column of a log often serves several kinds, as a name does for tools and models."""
    if "text" in event:
        event.setdefault(_TEXT_GOES_TO.get(kind, "output"), event.pop("text"))
    if kind not in _WITH_A_MODEL:
        for field in ("model", "requested_model", "provider"):
            event.pop(field, None)
    if kind in _WITH_ARGUMENTS and "input" in event:
        event["arguments"] = event.pop("input")
    elif kind == "intent":
        event.setdefault("intent", event.get("name"))
    elif kind == "events_dropped":
        event["count"] = event.pop("value", None)


def _usage(value: Any) -> Any:
    usage = structure(value)
    if not isinstance(usage, dict):
        raise ValueError("is not an object of token counts")
    return usage
