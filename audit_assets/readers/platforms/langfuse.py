"""Langfuse: a trace with its observations, a page of the API, or a row of an exported table."""

from functools import partial
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.platforms.langfuse_spans import observation_record, trace_record
from audit_assets.readers.platforms.scores import join_trace, score_record
from audit_assets.readers.reader import LogFile, Reader
from audit_assets.readers.rows import Records, Row, field_of, list_in, read_each, required
from audit_assets.readers.spans.dialects.langfuse import TYPES
from audit_assets.readers.spellings import snake_case
from audit_assets.readers.values import object_at

_TRACE_MARKS = {"observations", "bookmarked", "html_path", "htmlPath"}
_OBSERVATION_MARKS = {"parent_observation_id", "parentObservationId", "usage_details", "usageDetails", "level"}


def _read(file: LogFile, value: Any) -> Records:
    if not isinstance(value, dict):
        raise ValueError("not a Langfuse trace, observation or score")
    if "id" not in value and isinstance(value.get("data"), list):
        return read_each(partial(_read, file), value["data"])
    if isinstance(value.get("trace"), dict) and "id" not in value:
        # The trace's own list of observations lacks their input and output.
        value = value["trace"] | {key: value[key] for key in ("observations", "scores") if value.get(key)}
    row = _respelt(value)
    if "start_time" in row:
        return [observation_record(file, row)]
    return _read_score(row) if "data_type" in row else _read_trace(file, row)


def _read_trace(file: LogFile, trace: Row) -> Records:
    def members(key: str) -> list[Row]:
        # A page of traces lists only their members' ids.
        return [member for member in list_in(trace, key) if not isinstance(member, str)]

    def of_trace(member: Row) -> Row:
        row = _respelt(member)
        return row | {"trace_id": row.get("trace_id") or trace.get("id")}

    return [
        *read_each(lambda row: [trace_record(file, row)], [{**trace, "observations": None, "scores": None}]),
        *read_each(lambda row: [observation_record(file, of_trace(row))], members("observations")),
        *read_each(lambda row: _read_score(of_trace(row)), members("scores")),
    ]


def _read_score(row: Row) -> Records:
    # Version 3 of the API names one subject in place of the three ids.
    if subject := _respelt(object_at(row, "subject")):
        row = row | {"trace_id": subject.get("trace_id"), f"{subject.get('kind')}_id": subject.get("id")}
    # A category's value is its index, and a text's is 0.
    has_number = str(row.get("data_type") or "numeric").lower() in ("numeric", "boolean")
    stated = row.get("value")
    value = (float(stated) if type(stated) is bool else field_of(row, "value", values.number)) if has_number else None
    score = score_record(f"langfuse\t{required(row, 'id', values.label)}", required(row, "name", values.label), value)
    score.ts = required(row, "timestamp", values.timestamp)
    score.input = values.text(row.get("comment") or None)
    score.output = None if has_number else values.text(row.get("string_value") or stated)
    if trace_id := values.label(row.get("trace_id")):
        join_trace(score, trace_id, values.label(row.get("observation_id")))
    elif session_id := values.label(row.get("session_id")):
        score.session_id = session_id
    else:
        # It is about a whole experiment.
        return []
    # Users choose scores' ids, so two traces may have the same one.
    score.identity += f"\t{trace_id or score.session_id}"
    return [score]


def _respelt(row: Row) -> Row:
    """The API and the UI write camel case, the exports snake case, and the Python SDK a mixture."""
    return {snake_case(key): value for key, value in row.items()}


def _is_row(value: Any) -> bool:
    if not isinstance(value, dict) or "id" not in value:
        return False
    if "start_time" in value or "startTime" in value:
        has_trace = "trace_id" in value or "traceId" in value
        return has_trace and not _OBSERVATION_MARKS.isdisjoint(value) and str(value.get("type")).lower() in TYPES
    if "data_type" in value or "dataType" in value:
        return {"timestamp", "name", "value", "source"} <= value.keys()
    return "timestamp" in value and "tags" in value and not _TRACE_MARKS.isdisjoint(value)


def _recognises(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    members = value.get("data") or value.get("observations")
    return (
        _is_row(value) or _is_row(value.get("trace")) or (isinstance(members, list) and any(map(_is_row, members[:5])))
    )


READER = Reader("langfuse", _recognises, lambda file: partial(_read, file))
