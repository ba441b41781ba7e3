"""Turns an OTLP protobuf message into the request that OTLP/JSON would have, with its attributes already plain."""

import base64
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from audit_assets.readers.json_text.decoding import refused
from audit_assets.readers.spans import otlp, wire

_DAMAGED = "a damaged OTLP protobuf record, or one with text that is not UTF-8"


class Request(dict[str, Any]):
    """Tells the file's format apart from OTLP/JSON."""


def salvaged(message: bytes) -> Iterable[Any]:
    """A request for each sound span of a damaged message, and a `BadRecord` for each other. May raise `ValueError`."""
    # No excerpt: among raw bytes, masking cannot tell which value follows a name such as `password`.
    return (request_in(single) or refused(_DAMAGED, b"") for single in wire.singly(message))


def request_in(message: bytes) -> Request | None:
    """None if it is damaged. Nothing names its signal, but each one's times or data are in fields the others lack."""
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    traces = _decoded(TracesData, message)
    if traces is None or not any(span.start_time_unix_nano for span in _items(traces, "spans", "spans")):
        logs = _decoded(LogsData, message)
        if any(log.time_unix_nano or log.observed_time_unix_nano for log in _items(logs, "logs", "log_records")):
            return Request(resourceLogs=[_log_batch(batch) for batch in logs.resource_logs])
        if any(metric.WhichOneof("data") for metric in _items(_decoded(MetricsData, message), "metrics", "metrics")):
            return Request(resourceMetrics=[])
    if traces is None or (message and not traces.resource_spans):
        return None
    return Request(resourceSpans=[_span_batch(batch) for batch in traces.resource_spans])


def _decoded(message_type: Any, message: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_type.FromString(message)
    except (DecodeError, UnicodeDecodeError):
        return None


def _items(request: Any, signal: str, items: str) -> Iterator[Any]:
    for batch in getattr(request, f"resource_{signal}", ()):
        for scope in getattr(batch, f"scope_{signal}"):
            yield from getattr(scope, items)


def _span_batch(batch: Any) -> dict[str, Any]:
    scopes = [{"scope": {"name": it.scope.name}, "spans": list(map(_span, it.spans))} for it in batch.scope_spans]
    return {"resource": {"attributes": _attributes(batch.resource.attributes)}, "scopeSpans": scopes}


def _log_batch(batch: Any) -> dict[str, Any]:
    scopes = [
        {"scope": {"name": it.scope.name}, "logRecords": list(map(_log, it.log_records))} for it in batch.scope_logs
    ]
    return {"resource": {"attributes": _attributes(batch.resource.attributes)}, "scopeLogs": scopes}


def _span(span: Any) -> dict[str, Any]:
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "startTimeUnixNano": span.start_time_unix_nano,
        "endTimeUnixNano": span.end_time_unix_nano,
        "attributes": _attributes(span.attributes),
        "status": {"code": span.status.code, "message": span.status.message},
        "events": [
            {"name": event.name, "timeUnixNano": event.time_unix_nano, "attributes": _attributes(event.attributes)}
            for event in span.events
        ],
    }


def _log(log: Any) -> dict[str, Any]:
    return {
        "traceId": log.trace_id.hex(),
        "spanId": log.span_id.hex(),
        "eventName": log.event_name,
        "timeUnixNano": log.time_unix_nano,
        "observedTimeUnixNano": log.observed_time_unix_nano,
        "attributes": _attributes(log.attributes),
        "body": {"value": _value(log.body)},
    }


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(typed: Any) -> Any:
    match kind := typed.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(element) for element in typed.array_value.values]
        case "kvlist_value":
            return _attributes(typed.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(typed.bytes_value).decode()
        case "double_value" if not math.isfinite(typed.double_value):
            return None
    return getattr(typed, kind)


READER = replace(otlp.READER, name="otlp_proto", recognises=lambda value: type(value) is Request, levels=())
