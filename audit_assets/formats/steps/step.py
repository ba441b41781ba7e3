"""One line of a home-made log, under the common spellings of its keys."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from audit_assets.formats import values
from audit_assets.formats.failures import as_status, error_code, error_text, has_error_flag, status_of
from audit_assets.formats.fields import FieldMap, field_of
from audit_assets.formats.record import USAGE_FIELDS, Record
from audit_assets.formats.tabular.cells import structure
from audit_assets.formats.usage import set_options, set_usage
from audit_assets.formats.values import count, flag, label, number, snake_case, text
from audit_assets.tables.vocabulary import FILE_SESSION, IdKind, Kind, Status

Step = dict[str, Any]

TIME_KEYS = ("timestamp", "ts", "time", "datetime", "created_at")
_SECONDS_KEYS = ("duration_s", "duration_seconds", "latency_s", "latency_seconds", "elapsed_s", "elapsed_seconds")
_STATUS_KEYS = ("output_status", "status", "result_status", "success", "ok")
_USAGE_KEYS = ("token_usage", "usage", "tokens")


_STEP_NUMBER_KEYS = ("step_id", "step", "step_number", "step_num", "step_index", "iteration")
SESSION_KEYS = ("session_id", "conversation_id", "thread_id", "chat_id", "run_id", "episode_id")
_STAND_INS = ("task_id", "trace_id", "request_id")


def respelt(value: Any) -> Step:
    """An object with its keys in snake case and its nulls left out. Empty for any other value."""
    return {snake_case(key): each for key, each in value.items() if each is not None} if type(value) is dict else {}


def take(step: Step, *keys: str) -> Any:
    """The value of the first of these keys that the step has, which is removed."""
    return next((step.pop(key) for key in keys if key in step), None)


def _arguments(value: Any) -> str | None:
    """Equal text for equal arguments, whether they were logged as JSON or printed by Python."""
    return text(structure(value))


def _confidence(value: Any) -> float | None:
    stated = (number(value[:-1]) or 0) / 100 if type(value) is str and value.endswith("%") else number(value)
    if stated is not None and not 0 <= stated <= 1:
        raise ValueError("is not from 0 to 1")
    return stated


_FIELDS = FieldMap(
    ts=(values.timestamp, " ".join(TIME_KEYS)),
    duration_ms=(values.duration_ms, "duration_ms latency_ms elapsed_ms"),
    time_to_first_token_ms=(values.duration_ms, "time_to_first_token_ms ttft_ms"),
    producer_id=(label, "event_id span_id decision_id"),
    producer_parent_id=(label, "parent_id parent_span_id"),
    call_id=(label, "call_id tool_call_id"),
    agent=(label, "agent agent_name agent_id"),
    agent_version=(label, "agent_version"),
    service=(label, "service service_name"),
    user_id=(label, "user_id"),
    tags=(values.tags, "tags"),
    intent=(label, "intent"),
    task_id=(label, "task_id"),
    trace_id=(label, "trace_id"),
    trace_url=(label, "trace_url"),
    model=(label, "model model_name"),
    provider=(label, "provider"),
    reported_cost_usd=(number, "cost_usd"),
    prompt_version=(label, "prompt_version"),
    context_hash=(label, "context_hash"),
    confidence=(_confidence, "confidence confidence_score"),
    alternatives=(text, "alternatives alternatives_considered options candidates rejected"),
    retry_count=(count, "retry_count retries"),
    is_fallback=(flag, "fallback is_fallback fallback_used"),
    is_cache_hit=(flag, "cache_hit is_cache_hit cached"),
    business_impact=(label, "business_impact"),
    error_type=(error_code, "error_type error_code"),
    error=(error_text, "error error_message error_msg exception"),
    input=(_arguments, "action_input tool_input input_params input_data arguments args parameters params input"),
    output=(text, "observation tool_output output_data tool_result result output response"),
    thought=(text, "thought reasoning thinking rationale reason"),
    goal=(text, "current_goal goal"),
    plan=(text, "plan"),
    context=(text, "context context_snapshot"),
)


def described(kind: Kind, step: Step) -> Record:
    """A record of all that the step states. A line is written when its step ends, so its start is worked out."""
    record = Record("", kind)
    if (seconds := field_of({"duration": take(step, *_SECONDS_KEYS)}, "duration", number)) is not None:
        step.setdefault("duration_ms", seconds * 1000)
    stated = next((as_status(key, step.pop(key)) for key in _STATUS_KEYS if key in step), None)
    rest = _FIELDS.fill(record, step)
    _set_usage(record, rest)
    if record.ts and record.duration_ms is not None:
        record.ended_at, record.ts = record.ts, record.ts - round(record.duration_ms * 1000)
    if stated not in (None, "") and not _set_status(record, str(stated)):
        rest["status"] = stated
    elif has_error_flag(record.output) or (record.status is None and (record.error or record.error_type)):
        record.status = Status.ERROR
    record.attributes = values.to_json(rest) if rest else None
    return record


def has_status(step: Step) -> bool:
    return any(step.get(key) not in (None, "") for key in _STATUS_KEYS)


def _set_status(record: Record, stated: str) -> bool:
    """Whether the word was understood."""
    if stated.lower() in ("cache_hit", "cached"):
        record.status, record.is_cache_hit = Status.OK, True
        return True
    if stated.lower() in ("fallback", "degraded"):
        record.is_fallback = True
    record.status = status_of(stated)
    if record.status not in (None, Status.OK):
        record.error_type = record.error_type or stated
    return record.status is not None


def _set_usage(record: Record, rest: Step) -> None:
    key = next((key for key in _USAGE_KEYS if type(values.parsed(rest.get(key))) is dict), None)
    nested = values.parsed(rest.pop(key)) if key else {}
    beside = {name: each for name, each in rest.items() if name.endswith("_tokens") or name.startswith("tokens_")}
    set_usage(record, beside | nested)
    set_options(record, rest)


def model_call_behind(record: Record) -> Record:
    """The model call that produced a step, which takes over the step's usage."""
    call = Record("", Kind.LLM_CALL, ts=record.ts, name=record.model, status=Status.OK, operation="chat")
    for name in (*USAGE_FIELDS, "context_tokens", "model", "provider", "reported_cost_usd", "prompt_version"):
        setattr(call, name, getattr(record, name))
        setattr(record, name, None)
    for name in ("agent", "agent_version", "service", "user_id", "task_id", "trace_id", "tags", "intent"):
        setattr(call, name, getattr(record, name))
    return call


def with_model_call(record: Record) -> list[Record]:
    """A step that states tokens had a model call behind it."""
    has_usage = record.input_tokens is not None or record.output_tokens is not None
    return [model_call_behind(record), record] if has_usage and record.kind is not Kind.LLM_CALL else [record]


class StepLog:
    def __init__(self, read_step: Callable[[Step], list[Record]]) -> None:
        self._read_step = read_step
        self.session_id: str | None = None
        """That of the latest step."""
        self._unnamed: str | None = None
        self._first_number: str | None = None
        self._is_past_first = False
        self._occurrences: Counter[str] = Counter()
        self._position = 0

    def read(self, step: Step) -> list[Record]:
        content = values.content_hash(step)
        number = next((str(step[key]) for key in _STEP_NUMBER_KEYS if str(step.get(key)).isdecimal()), None)
        named = take(step, *SESSION_KEYS) or next((step[key] for key in _STAND_INS if key in step), None)
        session_id = values.label(named) or self._unnamed_session(content, number)
        records, self.session_id = self._read_step(step), session_id
        # Lines that are equal in an id or a number too are copies. Other equal lines are repeats.
        if number is None and not any(record.producer_id for record in records):
            self._occurrences[content] += 1
            content = f"{content}.{self._occurrences[content]}"
        for place, record in enumerate(records):
            self._position += 1
            record.session_id, record.position, record.id_kind = session_id, self._position, IdKind.CONTENT
            record.identity = f"{session_id}\tstep\t{content}\t{record.kind}"
            record.producer_id = record.producer_id or f"{content}.{place}"
        return records

    def _unnamed_session(self, content: str, number: str | None) -> str:
        """Named for its first step, so that a copy is the same session. A new one begins where the count restarts."""
        is_first = number is not None and number == self._first_number
        if self._unnamed is None or (is_first and self._is_past_first):
            self._occurrences[f"run {content}"] += 1
            repeat = self._occurrences[f"run {content}"]
            self._unnamed = f"{FILE_SESSION}{content}" + (f"-{repeat}" if repeat > 1 else "")
            self._first_number, self._is_past_first = number, False
        elif not is_first:
            self._is_past_first = True
        return self._unnamed
