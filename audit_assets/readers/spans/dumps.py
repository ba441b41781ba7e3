"""Spans as SDKs' console exporters and people's scripts write them: singly, or listed under `spans`."""

from itertools import count
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.reader import LogFile, Reader
from audit_assets.readers.rows import Records, read_each
from audit_assets.readers.spans.dumped_span import (
    Dumped,
    decode_span,
    ids_of,
    instrumentor_of,
    is_span,
    plain_attributes,
    resource_of,
)
from audit_assets.readers.spans.encoding import from_any_time
from audit_assets.readers.spans.logs import Log, event_name, log_record, span_records
from audit_assets.readers.spans.span import Resource

_LISTS = ("spans", "data")
_TRIED = 10


def _listed(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        return next((value[key] for key in _LISTS if isinstance(value.get(key), list)), None)
    return value if isinstance(value, list) else None


def _is_log(dumped: Dumped) -> bool:
    return "body" in dumped.fields and not dumped.fields.keys().isdisjoint(("severitynumber", "severitytext"))


class _Dump:
    def __init__(self, file: LogFile) -> None:
        self._file, self._positions = file, count()
        self._resource = Resource({}, file.tag_attributes)

    def __call__(self, value: Any) -> Records:
        # `json.dump([span.to_json() for span in spans])` gives a list of strings.
        value = values.parsed(value)
        if (listed := _listed(value)) is not None:
            return read_each(self, listed)
        dumped = Dumped(value)
        # The console exporters of all three signals write to one stream.
        if "resourcemetrics" in dumped.fields:
            return []
        if _is_log(dumped):
            return self._read_log(dumped)
        nested = read_each(self, dumped.get("childspans", "children"))
        return read_each(lambda _: span_records(decode_span(dumped), self._resource_of(dumped)), [value]) + nested

    def _resource_of(self, dumped: Dumped) -> Resource:
        if (attributes := resource_of(dumped)) != self._resource.attributes:
            self._resource = Resource(attributes, self._file.tag_attributes)
        return self._resource

    def _read_log(self, dumped: Dumped) -> Records:
        attributes = plain_attributes(dumped.get("attributes"))
        if not (name := event_name(dumped.get("eventname"), attributes, dumped.get("body"))):
            return []
        time = dumped.get("timestamp", "timeunixnano", "observedtimestamp", "observedtimeunixnano")
        ts, body = from_any_time(time, "a log record's time"), dumped.get("body")
        log = Log(name, *ids_of(dumped), ts, attributes, body, instrumentor_of(dumped), next(self._positions))
        return [log_record(log, self._resource_of(dumped))]


def _is_dumped(value: Any) -> bool:
    dumped = Dumped(values.parsed(value))
    if _is_log(dumped):
        attributes = values.object_at(dumped.fields, "attributes")
        return event_name(dumped.get("eventname"), attributes, dumped.get("body")) is not None
    return is_span(dumped)


def _recognises(value: Any) -> bool:
    return _is_dumped(value) or any(map(_is_dumped, (_listed(value) or ())[:_TRIED]))


READER = Reader("span_dump", _recognises, _Dump)
