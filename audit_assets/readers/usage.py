"""One converter for every provider's usage object.

In a record, `input_tokens` includes cache reads and writes, and `output_tokens` includes reasoning.
"""

from collections.abc import Mapping
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.fields import FieldMap
from audit_assets.readers.record import Record

_COUNTS = FieldMap(
    input_tokens=(
        values.count,
        "prompt_tokens input_tokens inputTokens promptTokens promptTokenCount prompt_token_count",
    ),
    output_tokens=(
        values.count,
        "completion_tokens output_tokens outputTokens completionTokens candidatesTokenCount candidates_token_count",
    ),
    cache_read_tokens=(
        values.count,
        "cache_read_input_tokens cacheReadInputTokens cached_tokens cache_read_tokens cache_read cached_input_tokens"
        " cachedInputTokens prompt_cache_hit_tokens cachedContentTokenCount cached_content_token_count",
    ),
    cache_write_tokens=(
        values.count,
        "cache_creation_input_tokens cacheWriteInputTokens cache_write_tokens cache_creation_tokens cache_creation",
    ),
    cache_write_1h_tokens=(values.count, "ephemeral_1h_input_tokens cache_write_1h_tokens"),
    reasoning_tokens=(
        values.count,
        "reasoning_tokens reasoningTokens thinking_tokens reasoning thoughtsTokenCount thoughts_token_count",
    ),
    service_tier=(values.label, "service_tier"),
)
_ANTHROPIC_CACHE = {"cache_read_input_tokens", "cache_creation_input_tokens"}
_BEDROCK_CACHE = {"cacheReadInputTokens", "cacheWriteInputTokens"}


def set_usage(record: Record, usage: Mapping[str, Any]) -> None:
    """Read the usage object of OpenAI, Anthropic, Gemini, Bedrock, or a library that passes one on."""
    stated = _flattened(usage)
    _COUNTS.fill(record, stated)
    # LiteLLM keeps Anthropic's cache keys beside a `prompt_tokens` that already includes them.
    is_anthropic = "prompt_tokens" not in stated and not _ANTHROPIC_CACHE.isdisjoint(stated)
    if is_anthropic or not _BEDROCK_CACHE.isdisjoint(stated):
        record.input_tokens = _add(record.input_tokens, record.cache_read_tokens, record.cache_write_tokens)
    if "promptTokenCount" in stated or "prompt_token_count" in stated:
        tool_input = values.count(stated.get("toolUsePromptTokenCount") or stated.get("tool_use_prompt_token_count"))
        record.input_tokens = _add(record.input_tokens, tool_input)
        record.output_tokens = _add(record.output_tokens, record.reasoning_tokens)
    for detail in stated.get("cacheDetails") or ():
        if detail.get("ttl") == "1h":
            record.cache_write_1h_tokens = values.count(detail.get("inputTokens"))
    include_parts(record, stated.get("total_tokens"))


def include_parts(record: Record, stated_total: Any = None) -> None:
    """Add cache and reasoning tokens to their totals where the numbers prove that the producer left them out.

    A part larger than its whole is proof, and so is a stated total that is over by exactly that part.
    """
    if record.cache_write_1h_tokens:
        record.cache_write_tokens = max(record.cache_write_tokens or 0, record.cache_write_1h_tokens)
    cached = (record.cache_read_tokens or 0) + (record.cache_write_tokens or 0)
    reasoning = record.reasoning_tokens or 0
    if not cached and not reasoning:
        return
    tokens_in, tokens_out = record.input_tokens or 0, record.output_tokens or 0
    is_stated = stated_total is not None and str(stated_total).isdecimal()
    excess = int(stated_total) - tokens_in - tokens_out if is_stated else 0
    if cached and (cached > tokens_in or excess in (cached, cached + reasoning)):
        record.input_tokens = tokens_in + cached
        excess -= cached
    if reasoning and (reasoning > tokens_out or excess == reasoning):
        record.output_tokens = tokens_out + reasoning


def _flattened(usage: Mapping[str, Any]) -> dict[str, Any]:
    """Providers file details under different headings, but their own names tell them apart."""
    flat: dict[str, Any] = {}
    for key, value in usage.items():
        if type(value) is dict:
            flat = _flattened(value) | flat
        elif value is not None:
            flat[key] = value
    return flat


def _add(*counts: int | None) -> int | None:
    return None if counts.count(None) == len(counts) else sum(filter(None, counts))
