"""Token counts under the open-ended names that platforms give them."""

import re
from collections.abc import Mapping
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.record import Record
from audit_assets.readers.rows import field_of
from audit_assets.readers.usage import include_parts

# In order: the first that matches wins.
_PARTS = {
    "write_1h": re.compile(r"(creation|write|ephemeral).*1h"),
    "write_5m": re.compile(r"(creation|write|ephemeral).*5m"),
    "write": re.compile(r"cache.?(creation|write)"),
    "read": re.compile(r"cache.?(read|hit)|cached"),
    "reasoning": re.compile(r"reasoning|thought|thinking"),
}
_INPUT = ("input", "input_tokens", "prompt_tokens", "inputtokens", "prompttokens")
_OUTPUT = ("output", "output_tokens", "completion_tokens", "outputtokens", "completiontokens")
_TOTAL = ("total", "total_tokens", "totaltokens")
# Langfuse does not take these out of `input` and `output`: OpenInference's details, and LangChain's priority tier.
_NOT_A_BUCKET = re.compile(r"(prompt|completion)_details\.|(input|output)_priority")
# LangChain files the tokens of a service tier under its name.
_TIER = re.compile(r"(?:input_|output_)?(priority|flex)(?:_|$)")


def set_parts(record: Record, details: Mapping[str, Any]) -> None:
    """Set the cache and reasoning counts. Where one part has several names, they are taken to be the same tokens."""
    parts: dict[str, int] = {}
    for key, tokens in _counts(details).items():
        if part := _part_named(key):
            parts[part] = max(tokens, parts.get(part, 0))
        if tier := _TIER.match(key):
            record.service_tier = tier[1]
    record.cache_read_tokens = parts.get("read", record.cache_read_tokens)
    record.reasoning_tokens = parts.get("reasoning", record.reasoning_tokens)
    record.cache_write_1h_tokens = parts.get("write_1h", record.cache_write_1h_tokens)
    if not parts.keys().isdisjoint(("write", "write_5m", "write_1h")):
        record.cache_write_tokens = max(parts.get("write", 0), parts.get("write_5m", 0) + parts.get("write_1h", 0))


def set_usage_metadata(record: Record, usage: Mapping[str, Any]) -> None:
    """LangChain's usage, whose totals include their details."""
    record.input_tokens = field_of(usage, "input_tokens", values.count)
    record.output_tokens = field_of(usage, "output_tokens", values.count)
    set_parts(record, values.object_at(usage, "input_token_details") | values.object_at(usage, "output_token_details"))


def set_buckets(record: Record, usage: Mapping[str, Any]) -> None:
    """Langfuse's usage, whose keys exclude one another. Some clients send overlapping ones, which their total shows."""
    counts = _counts(usage)
    plain_in, plain_out, total = (_first(counts, names) for names in (_INPUT, _OUTPUT, _TOTAL))
    set_parts(record, counts)
    more_in, more_out = _other_buckets(counts)
    if not total:
        # Anthropic states cache writes both whole and by lifetime.
        writes = sum(tokens for key, tokens in counts.items() if _is_bucket(key) and "write" in str(_part_named(key)))
        more_in -= max(writes - (record.cache_write_tokens or 0), 0)
    tokens_in, tokens_out = (plain_in or 0) + more_in, (plain_out or 0) + more_out
    if total and tokens_in + tokens_out > total:
        if total - (plain_out or 0) in (plain_in, tokens_in):
            tokens_out = plain_out or 0
        tokens_in = max(total - tokens_out, plain_in or 0)
    if tokens_in or tokens_out:
        record.input_tokens, record.output_tokens = tokens_in or plain_in, tokens_out or plain_out
    include_parts(record, total)


def _other_buckets(counts: dict[str, int]) -> tuple[int, int]:
    """The input and the output that are counted apart from the plain ones."""
    more_in = more_out = 0
    for key, tokens in counts.items():
        if not _is_bucket(key):
            continue
        part = _part_named(key)
        if "output" in key or part == "reasoning":
            more_out += tokens
        elif "input" in key or part:
            more_in += tokens
    return more_in, more_out


def _is_bucket(key: str) -> bool:
    return key not in (*_INPUT, *_OUTPUT, *_TOTAL) and not _NOT_A_BUCKET.match(key)


def _counts(usage: Mapping[str, Any]) -> dict[str, int]:
    """Other keys may hold what is no count of tokens, such as seconds of audio."""
    keys = [key for key in usage if _part_named(key.lower()) or re.search("input|output|total|token", key.lower())]
    stated = {key.lower(): field_of(usage, key, values.count) for key in keys if not isinstance(usage[key], dict)}
    tiers = {key: 0 for key in usage if _TIER.match(key)}
    return tiers | {key: tokens for key, tokens in stated.items() if tokens is not None}


def _part_named(key: str) -> str | None:
    return next((part for part, pattern in _PARTS.items() if pattern.search(key)), None)


def _first(counts: dict[str, int], names: tuple[str, ...]) -> int | None:
    return next((counts[name] for name in names if name in counts), None)
