"""Records for log events: the GenAI conventions', evaluation results, and Claude Code's.

The span that a GenAI event is about may be in any other file, so `sessions.log_events` does the joining.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from audit_assets.formats import values
from audit_assets.formats.fields import field_of
from audit_assets.formats.reader import SHAPE_ERRORS, bad_record
from audit_assets.formats.record import BadRecord, Record
from audit_assets.formats.spans.attributes import FIELDS
from audit_assets.formats.spans.dialects import claude_code
from audit_assets.formats.spans.encoding import from_any_time
from audit_assets.formats.spans.messages import CHOICE, DETAILS, EVALUATION, EXCEPTIONS, message_in, requested_tools
from audit_assets.formats.spans.span import Resource, Span, span_record
from audit_assets.tables.vocabulary import Kind

_EVALUATION_FIELDS = FIELDS.extended(
    name=(values.label, "gen_ai.evaluation.name"),
    value=(values.number, "gen_ai.evaluation.score.value"),
    output=(values.text, "gen_ai.evaluation.score.label"),
    thought=(values.text, "gen_ai.evaluation.explanation"),
    call_id=(values.label, "gen_ai.response.id"),
)
_TELL_EVENTS_APART = ("event.sequence", "tool_name", "duration_ms", "input_tokens", "output_tokens")
_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "yes", "true", "correct"), 1.0),
    **dict.fromkeys(("fail", "failed", "no", "false", "incorrect"), 0.0),
}


class Log(Struct):
    """Ids, times and attributes are as in a `Span`."""

    name: str
    trace_id: str | None
    span_id: str | None
    ts: int | None
    attributes: dict[str, Any]
    body: Any = None
    instrumentor: str = ""
    position: int | None = None
    """Some SDKs' clocks have only milliseconds, and a call's messages are all written within one."""


def event_name(stated: Any, attributes: dict[str, Any], body: Any) -> str | None:
    """None for an ordinary log record. The name was an attribute before it became a field."""
    if type(body) is str and claude_code.is_event(body, attributes):
        return body
    name = stated or attributes.get("event.name")
    return name.lower() if type(name) is str and name.lower().startswith("gen_ai.") else None


def log_record(log: Log, resource: Resource) -> Record:
    if log.ts is None:
        raise ValueError("a log record has no time")
    if log.name.startswith(claude_code.PREFIX):
        return _claude_code_event(log, log.ts, resource)
    body = values.parsed(log.body)
    fields = {key: value for key, value in log.attributes.items() if key != "event.name"}
    if message := message_in(log.name, fields | (body if isinstance(body, dict) else {"content": log.body})):
        fields["gen_ai.completion" if log.name == CHOICE else "gen_ai.prompt"] = [message]
        fields = {
            key: value for key, value in fields.items() if key not in (*message, "message", "gen_ai.event.content")
        }
    elif isinstance(body, dict):
        fields = body | fields
    record = (
        _evaluation(log, fields, resource) if log.name == EVALUATION else _call_event(log, log.ts, fields, resource)
    )
    # A log record has no id. These are the same in every encoding of it, whatever a Collector has added.
    own = (record.name, record.session_id, record.call_id, record.input_tokens, record.output_tokens, record.value)
    content = values.content_hash([log.trace_id, log.span_id, log.ts, *own, record.input, record.output])
    record.identity = f"log\t{content}"
    record.thread = f"trace\t{log.trace_id}" if log.trace_id else None if record.session_id else record.identity
    record.trace_id, record.producer_parent_id = log.trace_id, log.span_id
    return record


def _claude_code_event(log: Log, ts: int, resource: Resource) -> Record:
    """As a span that ended then. With tracing on, a prompt is its turn's own span over again."""
    duration_ms = field_of(log.attributes, "duration_ms", values.duration_ms)
    own_id = values.content_hash([log.name, ts, *(str(log.attributes.get(key)) for key in _TELL_EVENTS_APART)])
    name, span_id, parent_id = log.name, own_id, log.span_id
    if name == claude_code.PROMPT and log.span_id:
        name, span_id, parent_id = f"{claude_code.PREFIX}interaction", log.span_id, None
    attributes = log.attributes | {claude_code.SPAN_TYPE: name}
    # Without tracing, the session stands in for the trace.
    trace_id = log.trace_id or str(attributes.get("session.id") or attributes.get("prompt.id") or own_id)
    started_at = ts - round((duration_ms or 0) * 1000)
    record = span_record(
        Span(trace_id, span_id, parent_id, name, started_at, ts, attributes, log.instrumentor), resource
    )
    if duration_ms is None:
        record.ended_at = record.duration_ms = None
    if log.trace_id is None:
        record.trace_id = record.instrumentor = None
    return record


def _call_event(log: Log, ts: int, fields: dict[str, Any], resource: Resource) -> Record:
    span = Span("", "", None, log.name, ts, ts, fields, log.instrumentor)
    if log.name in EXCEPTIONS:
        span.is_error, span.exception = True, fields
    record = span_record(span, resource)
    is_call = log.name == DETAILS and record.kind is Kind.LLM_CALL
    return replace(
        record,
        kind=Kind.LLM_CALL if is_call else Kind.OTHER,
        name=log.name,
        status=record.status if is_call or span.is_error else None,
        requested_tools=record.requested_tools or requested_tools(record.output),
        position=log.position,
        producer_id=None,
        ended_at=None,
        duration_ms=None,
    )


def _evaluation(log: Log, fields: dict[str, Any], resource: Resource) -> Record:
    # The resource may be the evaluator's, which must not rename the agent that it judged.
    record = Record("", Kind.MEASURE, ts=log.ts, name=log.name, session_id=resource.stated[0].session_id)
    rest = _EVALUATION_FIELDS.fill(stated := replace(record), fields)
    record = replace(record, name=stated.name, session_id=stated.session_id, call_id=stated.call_id)
    record.output, record.thought, record.error_type = stated.output, stated.thought, stated.error_type
    record.value = score_of(stated.output) if stated.value is None else stated.value
    record.attributes = values.to_json(rest) if rest else None
    if log.trace_id:
        record.instrumentor = log.instrumentor
    elif not record.session_id:
        # Nothing ties it to a session, and it is not one.
        record.kind = Kind.OTHER
    return record


def score_of(verdict: Any) -> float | None:
    """A number as it is, and a verdict such as `pass` or `no` as 1 or 0."""
    try:
        return values.number(verdict)
    except ValueError:
        return _VERDICTS.get(str(verdict).lower())


def _evaluations_in(span: Span, resource: Resource) -> list[Record | BadRecord]:
    records: list[Record | BadRecord] = []
    for event in span.events:
        if event.name == EVALUATION:
            try:
                ts = from_any_time(event.time, "an event's time") or span.ended_at or span.started_at
                log = Log(EVALUATION, span.trace_id, span.span_id, ts, event.attributes, None, span.instrumentor)
                records.append(log_record(log, resource))
            except SHAPE_ERRORS as error:
                records.append(bad_record(error, event.attributes))
    return records


def span_records(span: Span, resource: Resource) -> list[Record | BadRecord]:
    """The span's record, and one for each evaluation among its events."""
    record = span_record(span, resource)
    return [record, *_evaluations_in(span, resource)] if span.events else [record]
