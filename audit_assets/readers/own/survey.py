"""Guesses, from the names and values in an unknown log, what its mapping should say."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

from audit_assets.config.mappings import FieldName
from audit_assets.readers import spellings, values
from audit_assets.readers.failures import status_of
from audit_assets.readers.own.mapping import KINDS_BY_WORD
from audit_assets.readers.record import Record
from audit_assets.readers.spellings import snake_case
from audit_assets.readers.tabular.cells import is_null, structure
from audit_assets.readers.usage import set_usage
from audit_assets.tables.vocabulary import Kind

Columns = dict[str, list[Any]]
"""Each path, with the values found there."""

_DEEPEST, _MOST_PATHS = 4, 500
# Beside a field's own name, in order of preference. They are matched against the end of a path, in snake_case.
_ALSO_CALLED = {
    "kind": "event_type type event action_type step_type record_type role operation op action category step",
    "timestamp": "ts time datetime date_time created_at logged_at ended_at end_time finished_at when at date",
    "started_at": "start_time start started",
    "duration": "latency elapsed took response_time",
    "session_id": "conversation_id thread_id chat_id conv_id session conversation conv thread chat sid run_id ticket",
    "event_id": "uuid id",
    "call_id": "tool_call_id",
    "agent": "agent_name bot app service",
    "user_id": "user customer_id customer",
    "name": "tool_name function_name tool function",
    "status": "success ok outcome state status_code exit_code failed is_error",
    "error": "error_message err exception",
    "error_type": "error_code",
    "model": "model_name model_id llm engine",
    "usage": "token_usage usage_metadata",
    "input_tokens": "prompt_tokens tokens_in in_tokens tokens_input tokens_prompt tok_in in",
    "output_tokens": "completion_tokens tokens_out out_tokens tokens_output tokens_completion tok_out out",
    "cache_read_tokens": "cached_tokens cache_read_input_tokens tokens_cached cache_read",
    "cache_write_tokens": "cache_creation_input_tokens cache_creation_tokens cache_write",
    "input": "arguments args parameters params prompt",
    "output": "result response completion",
    "text": "content message",
    "tags": "labels",
}
_UNITS = {"ms": "ms|millis|milliseconds", "s": "s|sec|secs|seconds", "us": "us|micros", "ns": "ns|nanos"}
_KINDS = {
    "tool_call": "tool|function",
    "llm_call": "llm|model|completion|generation|inference|chat$",
    "feedback": "feedback|rating",
    "handoff": "hand_?off|escalat",
    "user_message": "user|human|question",
    "response": "assistant|answer|reply|response",
}
_OPENS = re.compile(r"(^|_)(start|started|begin|request)$")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?:(\D+)\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?)?")


def columns_of(records: Sequence[Any]) -> Columns:
    columns: Columns = {}
    for record in records:
        for path, value in _leaves(record, ""):
            if path in columns or len(columns) < _MOST_PATHS:
                columns.setdefault(path, []).append(value)
    return columns


def _leaves(holder: Any, prefix: str, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Objects too, since a field such as `usage` takes a whole one."""
    for key, stated in holder.items() if isinstance(holder, dict) else ():
        value = structure(stated)
        if key and not is_null(value):
            yield prefix + key, value
            if depth < _DEEPEST:
                yield from _leaves(value, f"{prefix}{key}.", depth + 1)


def guess_fields(columns: Columns) -> dict[str, str]:
    names = {
        path: snake_case(path) for path in sorted(columns, key=lambda path: (path.count("."), -len(columns[path])))
    }
    found: dict[str, str] = {}
    for field in get_args(FieldName):
        suffix = f"(_({'|'.join(_UNITS.values())}|utc))?" if field in ("duration", "timestamp", "started_at") else ""
        candidates = (
            path
            for alias in (field, *_ALSO_CALLED.get(field, "").split())
            for path, name in names.items()
            if re.fullmatch(alias + suffix, name)
            # `user.id` is no event's id, nor `error.type` its kind.
            or (
                alias not in ("id", "type", "name")
                and re.fullmatch(alias + suffix, snake_case(path.rpartition(".")[2]))
            )
        )
        for path in candidates:
            is_in_usage = "usage" in found and path.startswith(f"{found['usage']}.")
            if path not in found.values() and not is_in_usage and _suits(field, columns[path]):
                found[field] = path
                break
    if found.keys().isdisjoint(("timestamp", "started_at")):
        times = (path for path in names if _suits("timestamp", columns[path]) and path not in found.values())
        if any_time := next(times, None):
            found["timestamp"] = any_time
    return found


def _suits(field: str, sample: Sequence[Any]) -> bool:
    if field in ("timestamp", "started_at"):
        return _mostly(sample, lambda value: _YEAR_LAST.match(str(value)) or values.timestamp(value))
    if field == "usage":
        return _mostly(sample, _is_usage)
    if field == "kind":
        return _mostly(sample, lambda value: not (values.label(value) or "0").isdecimal())
    if field == "event_id":
        # Records that share an id would be taken for copies.
        return len(set(map(str, sample))) == len(sample) and _mostly(sample, values.label)
    if field.endswith("_tokens") or field in ("duration", "cost_usd", "reward", "sample_rate", "confidence"):
        return _mostly(sample, lambda value: str(value).startswith("PT") or spellings.plain_number(str(value)))
    is_free = field in ("input", "output", "text", "error", "tags", "plan", "alternatives", "context", "tools")
    return is_free or _mostly(sample, values.label)


def _is_usage(value: Any) -> bool:
    record = Record("", Kind.LLM_CALL)
    set_usage(record, value if isinstance(value, dict) else {})
    return record.input_tokens is not None


def _mostly(sample: Sequence[Any], test: Callable[[Any], object]) -> bool:
    passed = 0
    for value in sample[:50]:
        with suppress(ValueError, TypeError, AttributeError):
            passed += bool(test(value))
    return 2 * passed > len(sample[:50])


def guess_kind(word: str) -> str:
    name = snake_case(word)
    kind = KINDS_BY_WORD.get(name) or next((kind for kind, hint in _KINDS.items() if re.search(hint, name)), "other")
    return f"{kind}_start" if kind in ("tool_call", "llm_call") and _OPENS.search(name) else kind


def guess_status(word: str, path: str) -> str | None:
    name = snake_case(path)
    if name.endswith("exit_code"):
        return "ok" if word == "0" else "error"
    if name.endswith(("failed", "is_error", "success", "ok")) and word in ("true", "1", "false", "0"):
        return "ok" if (word in ("true", "1")) == name.endswith(("success", "ok")) else "error"
    status = status_of(word)
    return "rejected" if re.search("reject|declin", word) else status and status.value


def guess_unit(path: str) -> str | None:
    return next((unit for unit, names in _UNITS.items() if re.search(f"_({names})$", snake_case(path))), None)


def time_formats(sample: Sequence[Any]) -> list[str]:
    """For times with the year last: the one format that the values allow, or both. Else none."""
    times = [parts for value in sample if (parts := _YEAR_LAST.fullmatch(str(value).strip()))]
    if not times:
        return []
    _, mark, _, year, gap, seconds, fraction, half = times[0].groups()
    clock = f"{'%I' if half else '%H'}:%M{':%S' if seconds else ''}{f'{fraction[0]}%f' if fraction else ''}"
    clock = f"{gap if gap in ('T', ', ') else ' '}{clock}{half[:-2] + '%p' if half else ''}" if gap else ""
    orders = [("%d", "%m")] * all(int(each[3]) <= 12 for each in times)
    orders += [("%m", "%d")] * all(int(each[1]) <= 12 for each in times)
    return [mark.join((*order, "%Y" if len(year) == 4 else "%y")) + clock for order in orders]


def decimal_separator(numbers: Sequence[Any]) -> str | None:
    """A comma, if some number can be read in no other way."""
    texts = [text for text in numbers if type(text) is str and "," in text]
    is_proved = any(spellings.plain_number(text, ",") and not spellings.plain_number(text, ".") for text in texts)
    return "," if is_proved else None
