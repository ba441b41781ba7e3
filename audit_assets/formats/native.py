"""The native event log: JSON Lines of `event_type` and `timestamp`, with the rest in `details` or beside them."""

from collections import Counter
from functools import lru_cache
from typing import Any

from audit_assets.formats import values
from audit_assets.formats.columns import (
    NotAlikeError,
    apply,
    for_all,
    given_or,
    unzipped,
)
from audit_assets.formats.failures import error_code, error_text
from audit_assets.formats.fields import FieldMap
from audit_assets.formats.native_outcomes import read_outcome
from audit_assets.formats.reader import LogFile, Reader
from audit_assets.formats.record import Phase, Record
from audit_assets.formats.responses import USAGE_KEYS, read_possible_response
from audit_assets.formats.usage import OPTIONS, meaning_of, set_options, set_usage
from audit_assets.formats.values import arguments, count, flag, label, number, text
from audit_assets.tables.vocabulary import FILE_SESSION, IdKind, Kind, Sign, Tie

_RATINGS = dict.fromkeys(("up", "thumbs_up", "positive", "good", "like", "true", "👍", "赞"), 1.0) | dict.fromkeys(
    ("down", "thumbs_down", "negative", "bad", "dislike", "false", "👎", "踩"), -1.0
)
_HOUR_US = 3_600_000_000
_RANDOM_ID_CHARS = 8
_RESULTS = ("result", "response", "output")


def _rating(value: Any) -> float | None:
    """A thumb, 1 or -1. Other numbers are on a scale that the log does not give."""
    rating = _RATINGS.get(str(value).strip().lower()) or number(value)
    if rating not in (1, -1, None):
        raise ValueError("is neither up nor down")
    return rating


def _stars(value: Any) -> float | None:
    stars = number(value)
    if stars is not None and not 1 <= stars <= 5:
        raise ValueError("is not from 1 to 5")
    return None if stars is None else (stars - 3) / 2


def _sample_rate(value: Any) -> float | None:
    rate = number(value)
    if rate is not None and not 1e-9 <= rate <= 1:
        raise ValueError("is not from 1e-9 to 1")
    return rate


_FIELDS = FieldMap(
    session_id=(label, "session_id"),
    producer_id=(label, "event_id"),
    producer_parent_id=(label, "parent_id"),
    ts=(values.timestamp, "timestamp"),
    duration_ms=(values.duration_ms, "duration_ms latency_ms"),
    time_to_first_token_ms=(values.duration_ms, "time_to_first_token_ms ttft_ms"),
    sample_rate=(_sample_rate, "sample_rate"),
    agent=(label, "agent"),
    agent_version=(label, "agent_version"),
    user_id=(label, "user_id"),
    tags=(values.tags, "tags"),
    name=(label, "name"),
    intent=(label, "intent"),
    task_id=(label, "task_id"),
    call_id=(label, "call_id tool_call_id"),
    trace_id=(label, "trace_id"),
    trace_url=(label, "trace_url"),
    error_type=(error_code, "error_type error_code"),
    layer=(label, "layer"),
    model=(label, "model"),
    provider=(label, "provider"),
    service_tier=(label, "service_tier"),
    reported_cost_usd=(number, "cost_usd"),
    prompt_version=(label, "prompt_version"),
    context_tokens=(count, "context_tokens"),
    context_hash=(label, "context_hash"),
    confidence=(number, "confidence"),
    retry_count=(count, "retry_count"),
    is_fallback=(flag, "fallback"),
    is_cache_hit=(flag, "cache_hit"),
    business_impact=(label, "business_impact"),
    reward=(number, "reward"),
    input=(text, "user_input input prompt messages"),
    output=(text, " ".join(_RESULTS)),
    thought=(text, "thought reasoning"),
    error=(error_text, "error error_message"),
    goal=(text, "goal"),
    plan=(text, "plan"),
    alternatives=(text, "alternatives"),
    context=(text, "context"),
    tool_definitions=(text, "tools"),
    reference_actions=(text, "reference_actions"),
)
USAGE = _FIELDS.extended(
    input_tokens=(count, "prompt_tokens input_tokens"),
    output_tokens=(count, "completion_tokens output_tokens"),
    cache_read_tokens=(count, "cached_tokens cache_read_tokens"),
    cache_write_tokens=(count, "cache_write_tokens"),
    cache_write_1h_tokens=(count, "cache_write_1h_tokens"),
    reasoning_tokens=(count, "reasoning_tokens"),
    requested_model=(label, "requested_model"),
    endpoint=(values.host, "base_url"),
    response_id=(label, "response_id"),
)
_TOOL = _FIELDS.extended(name=(label, "function tool_name tool"), input=(arguments, "parameters arguments"))
_MEMORY = _FIELDS.extended(name=(label, "key"), output=(text, "value"))
_SAID = _FIELDS.extended(output=(text, "text message"))

EVENT_TYPES: dict[str, tuple[Kind, Phase | None, FieldMap]] = {
    "SESSION_START": (Kind.SESSION_START, None, _FIELDS),
    "SESSION_END": (Kind.SESSION_END, None, USAGE),
    "USER_MESSAGE": (Kind.USER_MESSAGE, None, _FIELDS.extended(input=(text, "text message"))),
    "INTENT_CLASSIFIED": (Kind.INTENT, None, _FIELDS),
    "PLAN": (Kind.PLAN, None, _FIELDS.extended(plan=(text, "steps"))),
    "DECISION": (Kind.DECISION, None, _FIELDS.extended(name=(label, "selected"))),
    "LLM_CALL_START": (Kind.LLM_CALL, "start", USAGE),
    "LLM_CALL_END": (Kind.LLM_CALL, "end", USAGE),
    "TOOL_CALL_START": (Kind.TOOL_CALL, "start", _TOOL),
    "TOOL_CALL_END": (Kind.TOOL_CALL, "end", _TOOL),
    "MEMORY_READ": (Kind.MEMORY_READ, None, _MEMORY),
    "MEMORY_WRITE": (Kind.MEMORY_WRITE, None, _MEMORY),
    "CONFIRMATION": (Kind.CONFIRMATION, None, _TOOL),
    "FALLBACK": (Kind.FALLBACK, None, _TOOL),
    "COMPACTION": (Kind.COMPACTION, None, _FIELDS.extended(output=(text, "summary"))),
    "PROGRESS": (Kind.PROGRESS, None, _SAID),
    "AGENT_RESPONSE": (Kind.RESPONSE, None, _SAID),
    "MILESTONE": (Kind.MILESTONE, None, _FIELDS),
    "MEASURE": (Kind.MEASURE, None, _FIELDS.extended(value=(number, "value"))),
    "HUMAN_HANDOFF": (Kind.HANDOFF, None, _FIELDS),
    "TASK_STARTED": (Kind.TASK_START, None, _FIELDS),
    "TASK_COMPLETED": (Kind.TASK_END, None, _FIELDS),
    "TASK_FAILED": (Kind.TASK_END, None, _FIELDS),
    "USER_FEEDBACK": (
        Kind.FEEDBACK,
        None,
        _FIELDS.extended(value=(_rating, "rating"), input=(text, "comment")).extended(value=(_stars, "stars")),
    ),
    "HEARTBEAT": (Kind.HEARTBEAT, None, _FIELDS),
    "EVENTS_DROPPED": (Kind.EVENTS_DROPPED, None, _FIELDS.extended(value=(number, "count"))),
}
_NAMED_BY = {Kind.LLM_CALL: "model", Kind.INTENT: "intent"}


class _NativeLog:
    def __init__(self, file: LogFile) -> None:
        self._file, self._identities = file, Identities()

    def read(self, event: Any) -> list[Record]:
        event_type = type_of(event)
        record = read_event(event_type, event)
        if not (record.producer_id and (record.session_id or record.kind is Kind.HEARTBEAT)):
            self._file.needs_whole = True
        self._identities.assign(record, event_type, event)
        return [record]


class Identities:
    """Gives the events of one file their identities, and a session to those that name none."""

    def __init__(self) -> None:
        self._occurrences: Counter[int] = Counter()
        self._file_session: str | None = None
        self._position, self._has_begun = 0, False

    def name_file_after(self, content: Any) -> str:
        """Not after its path, so that a rotated file is still the same session. The first call decides."""
        self._file_session = self._file_session or f"{FILE_SESSION}{values.content_hash(content)}"
        return self._file_session

    def assign(self, record: Record, event_type: str, content: Any) -> None:
        if record.kind is Kind.HEARTBEAT:
            record.session_id, record.thread = None, f"heartbeats {record.agent} {(record.ts or 0) // _HOUR_US}"
        elif record.session_id is None:
            record.session_id = self.name_file_after(content)
            self._tie_to_other_files(record, event_type)
        record.id_kind = IdKind.PRODUCER if record.producer_id else IdKind.CONTENT
        if record.producer_id:
            record.identity = own_identity(record.session_id or record.thread, event_type, record.producer_id)
        else:
            key = f"{record.session_id}\t{values.content_hash(content)}"
            self._occurrences[digest := hash(key)] += 1
            record.identity = f"{key}\t{self._occurrences[digest]}"
        if not record.producer_id or record.ts is None:
            record.position = self._position = self._position + 1

    def _tie_to_other_files(self, record: Record, event_type: str) -> None:
        """A file that repeats this event, or opens with it in another spelling, is of the same session."""
        own_id = record.producer_id or ""
        is_first, self._has_begun = not self._has_begun, True
        if record.ts and (is_first or len(own_id) >= _RANDOM_ID_CHARS or (own_id and record.input_tokens)):
            said = (record.name, record.agent, record.user_id, record.input_tokens, record.output_tokens)
            asked = None if record.kind is Kind.TOOL_CALL else record.input
            record.tie = f"{Tie.SAME}:{values.content_hash([event_type, record.ts, own_id, *said, asked])}"


def own_identity(session_id: str | None, event_type: str, event_id: str) -> str:
    return f"{session_id}\t{event_type}\t{event_id}"


def type_of(event: Any) -> str:
    event_type = event.get("event_type") if type(event) is dict else None
    if type(event_type) is not str:
        raise ValueError("no event_type")
    return event_type if event_type in EVENT_TYPES else event_type.strip().upper()


def declaration_of(event_type: str) -> tuple[Kind, Phase | None, FieldMap]:
    return EVENT_TYPES.get(event_type) or (Kind.OTHER, None, _FIELDS)


def read_event(event_type: str, event: dict[str, Any], needs_time: bool = True) -> Record:
    """The record, still without an identity."""
    return _record(event_type, event["event_type"], _flattened(event), needs_time)


def read_identified(written_type: str, stated: dict[str, Any]) -> Record:
    """For events that name their session and have an id, and so depend on none before them."""
    event_type = type_of({"event_type": written_type})
    record = _record(event_type, written_type, stated)
    if not (for_all(record.session_id) and for_all(record.producer_id)):
        raise NotAlikeError
    record.identity = apply(own_identity, record.session_id, event_type, record.producer_id)
    record.id_kind = IdKind.PRODUCER
    return record


def _record(event_type: str, written_type: str, stated: dict[str, Any], needs_time: bool = True) -> Record:
    kind, phase, fields = declaration_of(event_type)
    record = Record("", kind, phase)
    rest = fields.fill(record, stated)
    if needs_time and not for_all(record.ts):
        raise ValueError("no timestamp")

    if phase == "end" and record.duration_ms is not None:
        record.ts, record.ended_at = unzipped(apply(_start_and_end, record.ts, record.duration_ms))
    if fields is USAGE:
        _read_usage(record, stated, rest, fields)
    if "args" in rest or "kwargs" in rest:
        called = apply(_call_arguments, rest.pop("args", None), rest.pop("kwargs", None))
        record.input = given_or(called, record.input)
    if phase != "start":
        read_outcome(record, event_type, rest)
    if kind is Kind.TOOL_CALL and record.output is not None:
        record.is_result_json = apply(_is_json, record.output, *map(stated.get, _RESULTS))
    if kind in _NAMED_BY:
        record.name = getattr(record, _NAMED_BY[kind])
    elif event_type not in EVENT_TYPES:
        record.name = written_type
    elif event_type == "SESSION_START":
        record.session_tags = record.tags
    if rest:
        record.attributes = apply(values.json_if_any, rest)
    return record


def _start_and_end(ts: int | None, duration_ms: float | None) -> tuple[int | None, int | None]:
    return (ts - round(duration_ms * 1000), ts) if ts and duration_ms is not None else (ts, None)


def _is_json(output: str | None, *stated: Any) -> bool | None:
    return None if output is None else output not in stated


def _read_usage(record: Record, stated: dict[str, Any], rest: dict[str, Any], fields: FieldMap) -> None:
    """What is beyond our own few counts: other counts beside them, the provider's object, or its whole response."""
    if rest:
        if any(map(_is_count, rest)):
            # One of our own is only left over if it could not be read, and has been counted as such.
            keys = (key for key in filter(_is_count, stated) if key not in rest or key not in fields)
            set_usage(record, {key: stated[key] for key in keys})
        for key in USAGE_KEYS:
            if type(usage := values.parsed(rest.get(key))) is dict:
                set_usage(record, usage)
                del rest[key]
        set_options(record, rest)
    read_possible_response(record, record.output)


def may_be_usage(key: str) -> bool:
    """Whether `_read_usage` would look at a key that has no field of its own."""
    return _is_count(key) or key in USAGE_KEYS or key in OPTIONS


@lru_cache(1024)
def _is_count(key: str) -> bool:
    """A bare `input`, `total` or `seconds` is something else."""
    is_other_unit = key.endswith(("searches", "_requests", "audio_seconds")) and meaning_of(key) is not None
    return "token" in key.lower() or key in ("cache_creation", "server_tool_use") or is_other_unit


def _flattened(event: dict[str, Any]) -> dict[str, Any]:
    """The envelope wins over the details, but a null in it does not hide one."""
    details = event.get("details")
    if type(details) is str:
        details = values.parsed(details.strip())
        if type(details) is str and details.startswith("{"):
            raise ValueError("details is not valid JSON")
    if type(details) is dict:
        has_nulls = None in event.values()
        stated = details | ({key: value for key, value in event.items() if value is not None} if has_nulls else event)
        del stated["details"]
    else:
        stated = {key: value for key, value in event.items() if key != "details" or details is not None}
    del stated["event_type"]
    return stated


def _call_arguments(positional: Any, named: Any) -> str | None:
    if positional is None and named is None:
        return None
    if not positional:
        return arguments(named or {})
    return arguments({"args": positional, "kwargs": named} if named else positional)


def _recognises(value: Any) -> bool:
    # Many programs log an `event_type`; only one of ours, or our whole envelope, marks this format.
    return isinstance(value, dict) and (
        str(value.get("event_type")).strip().upper() in EVENT_TYPES
        or {"event_type", "timestamp", "session_id", "details"} <= value.keys()
    )


READER = Reader(
    "native",
    _recognises,
    lambda file: _NativeLog(file).read,
    can_log=tuple(Sign),
    reads_in_ranges=True,
)
"""[The native event log](own-logs.md#the-native-event-log). A session is `session_id`, or else the file."""
