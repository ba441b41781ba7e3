"""Writes a mapping to start from, as TOML that loads as it is. Text from the log appears only inside quotes."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta, timezone
from typing import Any

from audit_assets.readers import spellings, values
from audit_assets.readers.native import word_of
from audit_assets.readers.own import survey
from audit_assets.readers.own.survey import Columns

Harmless = Callable[[Sequence[str]], Collection[str]]
"""Those of the texts that masking would leave as they are."""

_MOST_WORDS, _MOST_UNUSED, _LONGEST = 30, 40, 80
_NUMBERS = ("duration", "cost_usd", "reward", "confidence", "value")


def draft_mapping(url: str, records: Sequence[Any], harmless: Harmless, taken: Collection[str]) -> str | None:
    """None if the records are not objects. `taken` has the names of the mappings that exist."""
    columns = survey.columns_of(records)
    shown = harmless([path for path in columns if len(path) <= 2 * _LONGEST])
    columns = {path: sample for path, sample in columns.items() if path in shown}
    if not columns:
        return None
    fields = survey.guess_fields(columns) or {"text": next(iter(columns))}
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
        lines += [f'{quoted(word)} = "{survey.guess_kind(word)}"' for word in words("kind")]
    else:
        kind = "llm_call" if fields.keys() & {"model", "usage", "input_tokens"} else "other"
        kind = "tool_call" if kind == "other" and "name" in fields else kind
        lines += ["", f"[{table}.defaults]", f'kind = "{kind}"  # check: no field seems to tell kinds apart']
    if "status" in fields:
        lines += ["", f"[{table}.statuses]"]
        for word in words("status"):
            status = survey.guess_status(word, fields["status"])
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
    formats = survey.time_formats(times)
    if len(formats) > 1:
        yield "# The order of day and month is ambiguous. Until you choose one, these records go to quarantine."
    yield from (f"{'# ' * (len(formats) > 1)}time_format = {quoted(each)}" for each in formats)
    if formats or any(map(_has_no_zone, times[:20])):
        yield 'timezone = "UTC"  # check: the times name no zone'
    if "duration" in fields:
        unit = survey.guess_unit(fields["duration"])
        yield f'duration_unit = "{unit}"' if unit else 'duration_unit = "ms"  # check: s, ms, us or ns'
    numeric = [path for field, path in fields.items() if field in _NUMBERS or field.endswith("_tokens")]
    numbers = [value for path in numeric for value in columns[path]]
    if survey.decimal_separator(numbers):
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
