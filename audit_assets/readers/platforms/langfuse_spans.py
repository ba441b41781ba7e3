"""Langfuse's traces and observations, as spans. Rows come here with their keys in snake case."""

import re
from typing import Any

import msgspec

from audit_assets.readers import values
from audit_assets.readers.fields import FieldMap
from audit_assets.readers.platforms.replies import is_result_of, read_reply, read_result
from audit_assets.readers.platforms.tokens import set_buckets
from audit_assets.readers.reader import LogFile
from audit_assets.readers.record import Record
from audit_assets.readers.rows import Row, field_of, list_in, required
from audit_assets.readers.spans.attributes import kind_of
from audit_assets.readers.spans.span import Resource, Span, span_record
from audit_assets.readers.values import label, object_at
from audit_assets.tables.vocabulary import Kind, Status

# Each type of observation, by OpenInference's name for it.
TYPES = {
    **{name: name for name in ("tool", "agent", "chain", "retriever", "embedding", "evaluator", "guardrail")},
    **{"generation": "llm", "span": None, "event": None},
}
_KIND = "openinference.span.kind"
# What Langfuse keeps in the metadata of a span that reached it by OpenTelemetry.
_OTEL_KEYS = ("attributes", "resourceAttributes", "scope")
# BeeAI's first instrumentor wrote a span for each event of a call. The one for its start stands for the call.
_BEEAI_AFTERWORD = re.compile(r"\.(success|finish)-\d+$")

_FIELDS = FieldMap(
    user_id=(label, "user_id"),
    agent_version=(label, "release"),
    model=(label, "provided_model_name model"),
    trace_url=(label, "html_path"),
)


def trace_record(file: LogFile, trace: Row) -> Record:
    """A span above the trace's observations. An export may hold it, and the session's id, in a file of its own."""
    trace_id, started_at = required(trace, "id", label), required(trace, "timestamp", values.timestamp)
    span = Span(trace_id, _root_of(trace_id), None, label(trace.get("name")), started_at, started_at, {_KIND: "chain"})
    record = _record(file, trace, span)
    record.ended_at = record.duration_ms = None
    record.service = record.service or span.name
    record.agent_version = record.agent_version or label(trace.get("version"))
    return record


def observation_record(file: LogFile, row: Row) -> Record:
    span = _span(row)
    record = _record(file, row, span)
    record.service = record.service or label(row.get("trace_name"))
    record.prompt_version = _prompt_version(row) or record.prompt_version
    _read_usage(record, row)
    # The older SDKs let a client log a result and never call `end`.
    if record.status is Status.UNFINISHED and (record.output or record.output_tokens or record.kind is Kind.OTHER):
        record.status = Status.OK
    metadata = object_at(row, "metadata")
    if record.kind is Kind.LLM_CALL:
        read_reply(record, record.output)
        record.requested_tools = sorted(set(map(str, list_in(row, "tool_call_names")))) or record.requested_tools
        record.tool_definitions = values.text(object_at(row, "tool_definitions") or None) or record.tool_definitions
        record.provider = record.provider or label(metadata.get("ls_provider"))
    elif record.kind is Kind.TOOL_CALL:
        record.input = values.arguments(record.input)
        read_result(record, record.output)
    # The LangChain handler makes an agent of any graph node with "agent" in its name.
    elif str(row["type"]).lower() == "agent" and "langgraph_node" not in metadata:
        record.agent = record.agent or span.name
    return record


def _root_of(trace_id: str) -> str:
    return f"trace-{trace_id}"


def _span(row: Row) -> Span:
    trace_id, metadata = required(row, "trace_id", label), object_at(row, "metadata")
    # A row that carries its trace's fields is from an export that has no traces.
    root = None if "session_id" in row or "trace_name" in row else _root_of(trace_id)
    span = Span(
        trace_id=trace_id,
        span_id=required(row, "id", label),
        parent_id=label(row.get("parent_observation_id")) or root,
        name=label(row.get("name")),
        started_at=required(row, "start_time", values.timestamp),
        ended_at=field_of(row, "end_time", values.timestamp),
        attributes=_section(metadata, "attributes"),
        instrumentor=label(_section(metadata, "scope").get("name")) or "",
        is_error=str(row.get("level")).upper() == "ERROR",
        status_message=values.text(row.get("status_message") or None),
    )
    stated = required(row, "type", label).lower()
    if span.instrumentor.endswith("beeai") and _BEEAI_AFTERWORD.search(span.name or ""):
        span.attributes[_KIND] = "chain"
    elif TYPES.get(stated):
        span.attributes[_KIND] = TYPES[stated]
    # Before there were more types, tools and agents were plain spans, told apart only by what they hold.
    elif stated != "event" and kind_of(span.attributes, span.name) is Kind.OTHER:
        span.attributes[_KIND] = "tool" if is_result_of(span.name, row.get("output")) else "chain"
    return span


def _record(file: LogFile, row: Row, span: Span) -> Record:
    """What the span's own attributes say, overruled by what Langfuse made of them."""
    metadata = object_at(row, "metadata")
    own = {key: value for key, value in metadata.items() if key.partition(".")[0] not in (*_OTEL_KEYS, "tags")}
    # Every row has an environment, and the one that nobody chose would hide the trace's.
    environment = {} if row.get("environment") in (None, "default") else {"environment": row["environment"]}
    span.attributes |= {"metadata": own | environment, "tag.tags": list_in(row, "tags")}
    record = span_record(span, Resource(_section(metadata, "resourceAttributes"), file.tag_attributes))
    _FIELDS.fill(record, row)
    record.session_id = field_of(row, "session_id", label)
    record.input = _text(row.get("input")) or record.input
    record.output = _text(row.get("output")) or record.output
    return record


def _section(metadata: Row, name: str) -> Row:
    """Exports hold metadata as a map of strings, with an object as JSON text or spread over dotted keys."""
    prefix = name + "."
    spread = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    return spread | object_at(metadata, name)


def _text(stated: Any) -> str | None:
    if type(stated) is str and stated.startswith('"'):
        try:
            return msgspec.json.decode(stated, type=str)
        except msgspec.DecodeError:
            pass
    return values.text(stated) or None


def _prompt_version(row: Row) -> str | None:
    return "@".join(filter(None, (label(row.get("prompt_name")), label(row.get("prompt_version"))))) or None


def _read_usage(record: Record, row: Row) -> None:
    usage = object_at(row, "usage_details")
    if not usage and row.get("usage_details") not in (None, "", "{}", {}, []):
        raise ValueError("usage_details is not an object")
    # The first API had three counts and a unit, and gives zeros for what is unknown.
    older = object_at(row, "usage") or {"input": row.get("prompt_tokens"), "output": row.get("completion_tokens")}
    usage = usage or {key: field_of(older, key, values.count) or None for key in ("input", "output", "total")}
    if any(usage.values()) and str(older.get("unit") or row.get("unit") or "tokens").lower() == "tokens":
        set_buckets(record, usage)
    # A model that Langfuse has no price for costs 0.
    costs = (field_of(row, key, values.number) for key in ("total_cost", "calculated_total_cost"))
    total = field_of(object_at(row, "cost_details"), "total", values.number)
    record.reported_cost_usd = total or next(filter(None, costs), record.reported_cost_usd)
