"""Drafts a mapping for a log of no known format, from a survey of its fields."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta, timezone
from typing import Any, get_args

from audit_assets.common.names import is_plain_name
from audit_assets.config.mappings import FieldName
from audit_assets.formats import values
from audit_assets.formats import values as spellings
from audit_assets.formats.custom.mapping import KINDS_BY_WORD
from audit_assets.formats.failures import status_of
from audit_assets.formats.native_outcomes import word_of
from audit_assets.formats.record import Record
from audit_assets.formats.tabular.cells import is_null, structure
from audit_assets.formats.usage import set_usage
from audit_assets.formats.values import snake_case
from audit_assets.tables.vocabulary import Kind

Columns = dict[str, list[Any]]
"""Each path, with the values found there."""

_DEEPEST, _MOST_PATHS = 4, 500
# Beside a field's own name, in order of preference. They are matched against the end of a path, in snake_case.
_ALSO_CALLED = {
    "kind": "event_type type event action_type step_type record_type role operation op action category step",
    "timestamp": "ts time datetime date_time created_at logged_at ended_at end_time finished_at when at date",
    "started_at": "start_time start started",
    "duration": "latency elapsed took response_time milliseconds millis ms seconds secs",
    "session_id": "conversation_id thread_id chat_id conv_id session conversation conv thread chat sid run_id ticket",
    "event_id": "uuid id",
    "call_id": "tool_call_id",
    "agent": "agent_name bot app service",
    "user_id": "user customer_id customer",
    "name": "tool_name function_name tool function",
    "status": "success ok outcome state status_code exit_code failed is_error",
    "error": "error_message err exception",
    "error_type": "error_code",
    "model": "model_name model_id response_model llm engine",
    "requested_model": "request_model deployment deployment_name model_group",
    "usage": "token_usage usage_metadata",
    "input_tokens": "prompt_tokens tokens_in in_tokens tokens_input tokens_prompt tok_in in",
    "output_tokens": "completion_tokens tokens_out out_tokens tokens_output tokens_completion tok_out out",
    "cache_read_tokens": "cached_tokens cache_read_input_tokens tokens_cached cache_read cached",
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
_MODEL = re.compile(
    r"(?i)(^|[/.:])(gpt-|o[1-9]\b|text-embedding|(claude|gemini|gemma|grok|deepseek|mistral|mixtral|glm|kimi|nova)-"
    r"|(meta-)?llama-?\d|qwen[-\d])"
)
_OPENS = re.compile(r"(^|_)(start|started|begin|request)$")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?:(\D+)\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?)?")


Harmless = Callable[[Sequence[str]], Collection[str]]
"""Those of the texts that masking would leave as they are."""

_MOST_WORDS, _MOST_UNUSED, _LONGEST = 30, 40, 80
_NUMBERS = ("duration", "cost_usd", "reward", "confidence", "value")


def _columns_of(records: Sequence[Any]) -> Columns:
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


def _guess_fields(columns: Columns) -> dict[str, str]:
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


def _guess_model(records: Sequence[Any], fields: dict[str, str], paths: Collection[str]) -> str | None:
    """Where no path is called so: one whose values look like models, or else the one that names the model calls."""

    def is_model_call(record: Any) -> bool:
        return _guess_kind(word_of(dict(_leaves(record, "")).get(fields["kind"]))).startswith("llm_call")

    of_calls = _columns_of([*filter(is_model_call, records)] if "kind" in fields else records)
    others = {path for field, path in fields.items() if field != "name"}
    for path, sample in of_calls.items():
        if path in paths and path not in others and _mostly(sample, lambda it: is_plain_name(it) and _MODEL.search(it)):
            return path
    return fields["name"] if "kind" in fields and fields.get("name") in of_calls else None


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
    if field == "cache_read_tokens" and {*map(word_of, sample)} == {"0", "1"}:
        # A flag.
        return False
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


def _guess_kind(word: str) -> str:
    name = snake_case(word)
    kind = KINDS_BY_WORD.get(name) or next((kind for kind, hint in _KINDS.items() if re.search(hint, name)), "other")
    return f"{kind}_start" if kind in ("tool_call", "llm_call") and _OPENS.search(name) else kind


def _guess_status(word: str, path: str) -> str | None:
    name = snake_case(path)
    if name.endswith("exit_code"):
        return "ok" if word == "0" else "error"
    if name.endswith(("failed", "is_error", "success", "ok")) and word in ("true", "1", "false", "0"):
        return "ok" if (word in ("true", "1")) == name.endswith(("success", "ok")) else "error"
    status = status_of(word)
    return "rejected" if re.search("reject|declin", word) else status and status.value


def _guess_unit(path: str) -> str | None:
    return next((unit for unit, names in _UNITS.items() if re.search(f"(^|_)({names})$", snake_case(path))), None)


def _time_formats(sample: Sequence[Any]) -> list[str]:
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


def draft_mapping(url: str, records: Sequence[Any], harmless: Harmless, taken: Collection[str]) -> str | None:
    """None if the records are not objects. `taken` has the names of the mappings that exist."""
    columns = _columns_of(records)
    shown = harmless([path for path in columns if len(path) <= 2 * _LONGEST])
    columns = {path: sample for path, sample in columns.items() if path in shown}
    if not columns:
        return None
    fields = _guess_fields(columns)
    if "model" not in fields and (model := _guess_model(records, fields, columns)):
        fields["model"] = model
    fields = fields or {"text": next(iter(columns))}
    pattern = _pattern(url, harmless)
    table = f"mappings.{_name(pattern, taken)}"

    def words(field: str) -> list[str]:
        # Judged as they were logged, since masking knows a key by its letter case.
        logged = [text for text in map(str, columns[fields[field]]) if len(text) <= _LONGEST]
        kept = harmless(logged)
        counted = Counter(word_of(text) for text in logged if text in kept)
        return [word for word, _ in counted.most_common(_MOST_WORDS) if word != "*"]

    lines = [f"[{table}]", f"files = [{quoted(pattern)}]", *_settings(fields, columns)]
    lines += ["", f"[{table}.fields]", *(f"{field} = {quoted(path)}" for field, path in fields.items())]
    lines += _unused(fields, columns)
    if "kind" in fields:
        lines += ["", f"[{table}.kinds]"]
        lines += [f'{quoted(word)} = "{_guess_kind(word)}"' for word in words("kind")]
    else:
        kind = "llm_call" if fields.keys() & {"model", "usage", "input_tokens"} else "other"
        kind = "tool_call" if kind == "other" and "name" in fields else kind
        lines += ["", f"[{table}.defaults]", f'kind = "{kind}"  # check: no field seems to tell kinds apart']
    if "status" in fields:
        lines += ["", f"[{table}.statuses]"]
        for word in words("status"):
            status = _guess_status(word, fields["status"])
            lines.append(f'{quoted(word)} = "{status}"' if status else f'# {quoted(word)} = "ok" or "error"')
    return "\n".join(lines) + "\n"


def quoted(text: str) -> str:
    """A TOML string that is also safe in a comment and on a terminal."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(char if char.isprintable() else _escape(ord(char)) for char in escaped) + '"'


def _escape(code: int) -> str:
    return "?" if 0xD800 <= code <= 0xDFFF else f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _pattern(url: str, harmless: Harmless) -> str:
    """Logs are rotated, so a number in the name may be any. A name with no word of its own needs its folder's."""
    parts: list[str] = []
    for part in reversed(re.sub(r"\.(gz|zst)$", "", url).split("/")[-4:]):
        literal = re.sub(r"[\[\\]", "?", part) if harmless([part]) else "*"
        parts.insert(0, re.sub(r"[0-9a-f]{8}[0-9a-f-]*|\d+([-_.T:]\d+)*", "*", literal) or "*")
        if re.search(r"[^\W\d_]", parts[0].partition(".")[0]):
            break
    return "/".join(parts)


def _name(pattern: str, taken: Collection[str]) -> str:
    name = "_".join(re.findall("[a-z]+", pattern.partition(".")[0].lower()))[:40] or "own"
    return next(
        each for number in range(1, len(taken) + 2) if (each := name + f"_{number}" * (number > 1)) not in taken
    )


def _settings(fields: dict[str, str], columns: Columns) -> Iterator[str]:
    times = [value for field in ("timestamp", "started_at") if field in fields for value in columns[fields[field]]]
    formats = _time_formats(times)
    if len(formats) > 1:
        yield "# The order of day and month is ambiguous. Until you choose one, these records go to quarantine."
    yield from (f"{'# ' * (len(formats) > 1)}time_format = {quoted(each)}" for each in formats)
    if formats or any(map(_has_no_zone, times[:20])):
        yield 'timezone = "UTC"  # check: the times name no zone'
    if "duration" in fields:
        unit = _guess_unit(fields["duration"])
        yield f'duration_unit = "{unit}"' if unit else 'duration_unit = "ms"  # check: s, ms, us or ns'
    numeric = [path for field, path in fields.items() if field in _NUMBERS or field.endswith("_tokens")]
    numbers = [value for path in numeric for value in columns[path]]
    if decimal_separator(numbers):
        yield 'decimal_separator = ","'
    elif any(type(value) is str and "," in value and spellings.is_either(value) for value in numbers):
        yield '# decimal_separator = "." or ","  # the numbers allow either'
    if any(field.startswith("cache_") and field.endswith("_tokens") for field in fields):
        yield "input_includes_cache = true  # check: true for OpenAI's counts, false for Anthropic's"
    if "reasoning_tokens" in fields:
        yield "output_includes_reasoning = true  # check: true for OpenAI's counts, false for Gemini's"


def _has_no_zone(time: Any) -> bool:
    try:
        return values.timestamp(time) != values.timestamp(time, timezone(timedelta(hours=1)))
    except ValueError:
        return False


def _unused(fields: dict[str, str], columns: Columns) -> list[str]:
    within = tuple(f"{path}." for path in fields.values())
    unused = [
        quoted(path)
        for path, sample in columns.items()
        if path not in fields.values() and not path.startswith(within) and not isinstance(sample[0], dict)
    ]
    listed = ", ".join(unused[:_MOST_UNUSED]) + (", ..." if len(unused) > _MOST_UNUSED else "")
    lines = textwrap.wrap(f"Not used: {listed}", 98, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines] if unused else []
