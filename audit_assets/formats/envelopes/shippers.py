"""Where each shipper puts the application's line, its time and its origin."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from audit_assets.formats.fields import Row
from audit_assets.formats.json_text.decoding import OPENS_OBJECT, objects_in
from audit_assets.formats.record import BadRecord
from audit_assets.formats.values import object_at

POD, SERVICE, GROUP = "log.pod", "log.service", "log.group"
"""Tags. They have a prefix, so that none takes the place of one of the agent's own."""

_CRI = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) (stdout|stderr) ([PF])(?::\S*)?(?: |$)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
# Prose and source code quote events too, so what comes before one must look like the start of a log line.
_LEVEL = "(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL)"
_LOG_PREFIX = re.compile(rf"\d\d:\d\d:\d\d|(?<![.\w]){_LEVEL}\b|^\[?{_LEVEL.lower()}[]:]|^[\w.-]+ +\| |^\x1b\[")
_LONGEST_PREFIX = 300
_QUOTING = tuple(" \t\"'`#*>|-")
_DOCKER_KEYS = {"log", "stream", "time", "attrs"}
_DOCKER_LINE_CHARS = 4096
"""It cuts at 16 KB, and a character has up to four bytes."""
_MESSAGE_KEYS = ("log", "message", "@message", "msg", "MESSAGE")
_TIME_KEYS = ("time", "timestamp", "@timestamp", "date")
_OF_THE_AGENT_ON_THE_NODE = {"kubernetes", "source_type", "stream", "_p", "logtag"}


class Parcel(Struct):
    """What an envelope holds: text, an object, or another envelope."""

    content: Any
    time: Any = None
    tags: dict[str, Any] = {}
    id: object = None
    """The shipper's own, which is the same if it delivers the line again."""
    stream: object = None
    goes_on: bool = False
    """The line was cut, and the stream's next parcel has more of it."""
    merged: Row | None = None
    """The record itself, where the content may be just a field of the application's own."""


def _cloudwatch(batch: Row) -> Iterator[Parcel] | None:
    """From a subscription, or as `aws logs` prints it."""
    events = batch.get("logEvents", batch.get("events"))
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        return None
    if "logGroup" not in batch and not (events and "ingestionTime" in events[0]):
        return None
    tags = {GROUP: batch.get("logGroup")}
    return (Parcel(it.get("message"), it.get("timestamp"), tags, it.get("id") or it.get("eventId")) for it in events)


def _cloud_logging(entry: Row) -> list[Parcel] | None:
    if "logName" not in entry or not entry.keys() & {"jsonPayload", "textPayload", "insertId"}:
        return None
    labels = object_at(entry, "resource", "labels")
    tags = {POD: labels.get("pod_name"), SERVICE: labels.get("service_name") or labels.get("function_name")}
    own_id = entry.get("insertId") and (entry["insertId"], entry.get("timestamp"))
    return [Parcel(entry.get("jsonPayload") or entry.get("textPayload"), entry.get("timestamp"), tags, own_id)]


def _datadog(log: Row) -> list[Parcel] | None:
    """It parses a JSON line into `attributes`, and moves that line's own `message` out of them."""
    if not {"_id", "date"} <= log.keys() or not log.keys() & {"attributes", "message"}:
        return None
    message, attributes = log.get("message"), object_at(log, "attributes")
    content = attributes | ({"message": message} if message else {}) if attributes else message
    listed = log["tags"] if isinstance(log.get("tags"), list) else []
    pod = next((tag.partition(":")[2] for tag in map(str, listed) if tag.startswith("pod_name:")), None)
    return [Parcel(content, log["date"], {POD: pod, SERVICE: log.get("service")}, log["_id"])]


def _kafka(record: Row) -> list[Parcel] | None:
    if record.keys() == {"schema", "payload"}:
        return [Parcel(record["payload"])]
    if {"topic", "offset"} <= record.keys() and record.keys() & {"value", "payload"}:
        place = (record["topic"], record.get("partition"), record["offset"])
        return [Parcel(record.get("value", record.get("payload")), record.get("timestamp"), id=place)]
    return None


def _docker(line: Row) -> list[Parcel] | None:
    """Only the last piece of a line ends in a newline. Some tools strip those, so a piece must also look like one."""
    if not isinstance(text := line.get("log"), str) or "stream" not in line or not line.keys() <= _DOCKER_KEYS:
        return None
    goes_on = not text.endswith("\n") and (len(text) >= _DOCKER_LINE_CHARS or not _is_whole(text))
    return [Parcel(text, line.get("time"), stream=line["stream"], goes_on=goes_on)]


def _is_whole(text: str) -> bool:
    return text.endswith("}") or '"' not in text


def _node_agent(record: Row) -> list[Parcel] | None:
    """Fluent Bit, Fluentd and Vector keep the line as text or as an object, or merge its fields with their own."""
    has_marks = record.keys() & {"source_type", "_p", "logtag"} or {"log", "container_id"} <= record.keys()
    if not (has_marks or isinstance(record.get("kubernetes"), dict)):
        return None
    origin = object_at(record, "kubernetes")
    pod, container = origin.get("pod_name"), origin.get("container_name") or record.get("container_name")
    own = {key: value for key, value in record.items() if key not in _OF_THE_AGENT_ON_THE_NODE}
    goes_on = "P" in (record.get("_p"), record.get("logtag")) or record.get("partial_last") == "false"
    # Beside merged fields, a `message` is the application's own.
    key = "log" if "log" in record else "message"
    line = record.get(key)
    is_text = isinstance(line, str) and (key == "log" or goes_on or _opening(line))
    content = line if is_text else record.get("log_processed", line if isinstance(line, dict) else own)
    stream = (pod, container, record.get("stream", record.get("source")))
    tags, merged = {POD: pod, SERVICE: container}, None if goes_on or (is_text and key == "log") else own
    return [Parcel(content, _first(record, _TIME_KEYS), tags, None, stream, goes_on, merged)]


_SHIPPERS: tuple[Callable[[Row], Any], ...] = (_cloudwatch, _cloud_logging, _datadog, _kafka, _docker, _node_agent)


def shipped(value: Any) -> list[Parcel] | None:
    """The parcels in what has the marks of a shipper's envelope. None for anything else."""
    if isinstance(value, str) and (cri := _CRI.match(value)):
        return [Parcel(value[cri.end() :].rstrip("\r\n"), cri[1], stream=cri[2], goes_on=cri[3] == "P")]
    if isinstance(value, dict):
        for shipper in _SHIPPERS:
            if (parcels := shipper(value)) is not None:
                return list(parcels)
    return None


def logged(value: Any, is_log: bool = False) -> list[Parcel] | None:
    """The same for what a logging library adds: text before the JSON, or an object with the JSON as its message.

    What `is_log`, since it came out of an envelope, may have any text before the JSON.
    """
    if isinstance(value, dict):
        has_level = _has_level(value)
        messages = [value[key] for key in _MESSAGE_KEYS if key in value]
        held: list[Any] = [each for each in messages if isinstance(each, str) and _opening(each, is_log or has_level)]
        # Many transcripts have an object under `message` too, which is only a part of their record.
        held += [each for each in reversed(messages) if has_level and isinstance(each, dict)]
        return [Parcel(held[0], _first(value, _TIME_KEYS))] if held else None
    if not isinstance(value, str) or not (opening := _opening(value, is_log)):
        return None
    time = _TIME.search(value, 0, opening.start())
    return [Parcel(each, time and time[0]) for each in objects_in(value[opening.start() :])]


def looks_wrapped(value: Any) -> bool:
    """Whether an agent's lines may turn up among lines like this one."""
    if isinstance(value, BadRecord):
        return not value.excerpt.startswith("{") and _is_log_line(value.excerpt)
    is_of_a_logger = isinstance(value, dict) and _has_level(value) and not value.keys().isdisjoint(_MESSAGE_KEYS)
    return is_of_a_logger or shipped(value) is not None or logged(value) is not None


def _has_level(record: Row) -> bool:
    return not record.keys().isdisjoint(("level", "levelname", "severity", "log.level"))


def _is_log_line(text: str) -> bool:
    return not text.startswith(_QUOTING) and _LOG_PREFIX.search(text, 0, _LONGEST_PREFIX) is not None


def _opening(text: str, is_log: bool = True) -> re.Match[str] | None:
    """Of the JSON in a line."""
    opening = OPENS_OBJECT.search(text, 0, len(text) if is_log else _LONGEST_PREFIX)
    prefix = text[: opening.start()] if opening and not is_log else ""
    return opening if not prefix.strip() or _is_log_line(prefix) else None


def _first(record: Row, keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key)), None)
