"""Usage that a span does not state in one attribute of its own."""

from collections.abc import Iterable
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.record import Record
from audit_assets.readers.usage import set_usage
from audit_assets.tables.columns import TOKEN_NAMES
from audit_assets.tables.vocabulary import Kind

# any-agent and OpenRouter, LiteLLM, and OpenInference.
_COST_PARTS = (
    ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
    ("gen_ai.cost.input_cost", "gen_ai.cost.output_cost"),
    ("llm.cost.prompt", "llm.cost.completion"),
)
_LANGFUSE_COST = "langfuse.observation.cost_details"
COST_DETAILS = frozenset({_LANGFUSE_COST, *(key for parts in _COST_PARTS for key in parts)})


def cost_from_details(attributes: dict[str, Any]) -> float | None:
    """For a span that has no attribute for its whole cost."""
    for keys in _COST_PARTS:
        if (cost := _sum_of(attributes, keys)) is not None:
            return cost
    details = values.parsed(attributes.get(_LANGFUSE_COST))
    if not isinstance(details, dict):
        return None
    return _sum_of(details, details if details.get("total") is None else ["total"])


def _sum_of(stated: dict[str, Any], keys: Iterable[str]) -> float | None:
    try:
        amounts = [amount for key in keys if (amount := values.number(stated.get(key))) is not None]
    except ValueError as error:
        raise ValueError(f"a span's cost {error}") from None
    return sum(amounts) if amounts else None


def set_aside_usage(outer: Record, attributes: dict[str, Any]) -> None:
    """For Vercel's outer span at the root of a trace, which only repeats its steps' usage.

    Node has no context manager unless one is registered. Each step is then a trace of its own, where nothing shows that
    the outer span repeats it.
    """
    for name in TOKEN_NAMES:
        if (count := getattr(outer, name)) is not None:
            attributes[f"ai.usage.of_steps.{name}"] = count
            setattr(outer, name, None)


def read_provider_metadata(call: Record, attributes: dict[str, Any]) -> None:
    """Before version 6, the Vercel AI SDK left Anthropic's cache out of the input, and cache writes out altogether."""
    if (metadata := values.parsed(attributes.get("ai.response.providerMetadata"))) is None:
        return
    usage = _anthropic_usage(call, values.object_at(metadata, "anthropic"))
    provided = Record("", Kind.LLM_CALL)
    set_usage(provided, usage or values.object_at(metadata, "bedrock", "usage"))
    # The output is not taken: for a stream, the metadata has the count at its first token.
    for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"):
        counts = [count for count in (getattr(call, name), getattr(provided, name)) if count is not None]
        if name != "input_tokens" or "input_tokens" in usage:
            setattr(call, name, max(counts, default=None))
    call.service_tier = call.service_tier or provided.service_tier
    if call.reported_cost_usd is None:
        # Routers state what they charged.
        openrouter = values.object_at(metadata, "openrouter", "usage")
        call.reported_cost_usd = _sum_of(openrouter or values.object_at(metadata, "gateway"), ["cost"])


def _anthropic_usage(call: Record, stated: dict[str, Any]) -> dict[str, Any]:
    if usage := values.object_at(stated, "usage"):
        return usage
    if call.cache_write_tokens is not None or "cacheCreationInputTokens" not in stated:
        return {}
    # Older versions pass on only the cache counts.
    return {
        "input_tokens": call.input_tokens,
        "cache_read_input_tokens": stated.get("cacheReadInputTokens", call.cache_read_tokens),
        "cache_creation_input_tokens": stated["cacheCreationInputTokens"],
    }
