"""OTLP/JSON traces, as the specification has them and as Tempo and generic protobuf serializers write them."""

import base64
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.reader import SHAPE_ERRORS, LogFile, Reader, bad_record
from audit_assets.readers.record import BadRecord, Record
from audit_assets.readers.spans.span import Resource, Span, span_record

_BATCH_KEYS = ("resourceSpans", "resource_spans", "batches")
_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs"}
# Where tools that store a request inside a record of their own put it.
_ENVELOPES = ("data", "trace", "result")
_HEX = re.compile(r"[0-9a-fA-F]+")
# The years 2000 to 2200. A clock that was never set gives 1970.
_PLAUSIBLE_SECONDS = range(946_684_800, 7_258_118_400)
_MISTAKEN_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6}


def _batches_of(request: Any) -> list[Any] | None:
    if not isinstance(request, dict):
        return None
    for holder in (request, *(request.get(key) for key in _ENVELOPES)):
        for key in _BATCH_KEYS:
            if isinstance(holder, dict) and isinstance(holder.get(key), list):
                return list(holder[key])
    return None


def _read_request(file: LogFile, request: Any) -> list[Record | BadRecord]:
    batches = _batches_of(request)
    if batches is None:
        if request == {} or not _OTHER_SIGNALS.isdisjoint(request):
            return []
        raise ValueError("no resourceSpans")
    records: list[Record | BadRecord] = []
    for resource, instrumentor, span in _spans_of(batches, file):
        try:
            records.append(span_record(_decode_span(span, instrumentor), resource))
        except SHAPE_ERRORS as error:
            records.append(bad_record(error, span))
    return records


def _spans_of(batches: list[Any], file: LogFile) -> Iterator[tuple[Resource, str, Any]]:
    for batch in batches:
        resource = Resource(_attributes((batch.get("resource") or {}).get("attributes")), file.tag_attributes)
        scopes = batch.get("scopeSpans") or batch.get("scope_spans") or batch.get("instrumentationLibrarySpans")
        for scope in scopes or ():
            library = scope.get("scope") or scope.get("instrumentationLibrary") or {}
            instrumentor = values.label(library.get("name")) or ""
            for span in scope.get("spans") or ():
                yield resource, instrumentor, span


def _decode_span(span: dict[str, Any], instrumentor: str) -> Span:
    trace_id = _id(span.get("traceId") or span.get("trace_id"), size=16)
    span_id = _id(span.get("spanId") or span.get("span_id"), size=8)
    started_at = _time(span.get("startTimeUnixNano") or span.get("start_time_unix_nano"), "start")
    if trace_id is None or span_id is None or started_at is None:
        raise ValueError("a span has no start time" if trace_id and span_id else "a span has no trace id or span id")
    status = span.get("status") or {}
    exceptions = span.get("events") and [event for event in span["events"] if event.get("name") == "exception"]
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_id(span.get("parentSpanId") or span.get("parent_span_id"), size=8),
        name=values.label(span.get("name")),
        started_at=started_at,
        ended_at=_time(span.get("endTimeUnixNano") or span.get("end_time_unix_nano"), "end"),
        attributes=_attributes(span.get("attributes")),
        instrumentor=instrumentor,
        is_error=str(status.get("code")).upper() in ("2", "STATUS_CODE_ERROR", "ERROR"),
        status_message=values.text(status.get("message") or None),
        exception=_attributes(exceptions[-1].get("attributes")) if exceptions else None,
    )


def _id(stated: Any, size: int) -> str | None:
    """Lower-case hex. Base64 of 8 or 16 bytes always ends in `=`, which hex never does."""
    if type(stated) is str and len(stated) == 2 * size and stated.islower() and stated[-1] != "=":
        # Lower case, so it has a letter and is not all zeros.
        return stated
    name = values.label(stated)
    if name and name.endswith("="):
        name = base64.b64decode(name, altchars="-_").hex()
    elif name and _HEX.fullmatch(name):
        # Tempo drops leading zeros.
        name = name.lower().zfill(2 * size)
    return name if name and name.strip("0") else None


def _time(nanoseconds: Any, which: str) -> int | None:
    if type(nanoseconds) is dict:
        # protobuf.js writes a 64-bit integer as two signed halves.
        nanoseconds = (nanoseconds["high"] << 32) + nanoseconds["low"] % 2**32
    if not nanoseconds or nanoseconds == "0":
        return None
    try:
        stated = int(nanoseconds)
    except ValueError:
        raise ValueError(f"a span's {which} time is not in nanoseconds since the epoch") from None
    if stated // 10**9 in _PLAUSIBLE_SECONDS:
        return stated // 1000
    for unit, per_second in _MISTAKEN_UNITS.items():
        if stated // per_second in _PLAUSIBLE_SECONDS:
            raise ValueError(f"a span's {which} time looks like {unit}, not nanoseconds, since the epoch")
    raise ValueError(f"a span's {which} time is not between the years 2000 and 2200")


def _attributes(pairs: Any) -> dict[str, Any]:
    attributes = {}
    for pair in pairs or ():
        typed = pair.get("value")
        # Most values are strings.
        text = typed.get("stringValue") if type(typed) is dict else None
        attributes[str(pair["key"])] = text or _value(typed)
    return attributes


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if value is None:
            continue
        if kind in ("arrayValue", "array_value"):
            return [_value(element) for element in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(value.get("values"))
        is_quoted_integer = kind in ("intValue", "int_value") and type(value) is str and value.isdecimal()
        return int(value) if is_quoted_integer else value
    return None


def _recognises(value: Any) -> bool:
    batches = _batches_of(value)
    return batches is not None and any(
        isinstance(batch, dict) and "spans" in str(list(batch)).lower() for batch in batches
    )


READER = Reader(
    "otlp_json",
    _recognises,
    lambda file: partial(_read_request, file),
    levels=(
        (_BATCH_KEYS, ()),
        (("scopeSpans", "scope_spans", "instrumentationLibrarySpans"), ("resource",)),
        (("spans",), ("scope", "instrumentationLibrary")),
    ),
    wrappers=_ENVELOPES,
)
