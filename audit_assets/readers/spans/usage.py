"""Usage that a span does not state in one attribute of its own."""

from typing import Any

from audit_assets.readers import values
from audit_assets.readers.record import Record
from audit_assets.readers.usage import set_usage
from audit_assets.tables.vocabulary import Kind


def read_provider_metadata(call: Record, attributes: dict[str, Any]) -> None:
    """Before version 6, the Vercel AI SDK left Anthropic's cache out of the input, and cache writes out altogether."""
    if (metadata := values.parsed(attributes.get("ai.response.providerMetadata"))) is None:
        return
    usage = _anthropic_usage(call, values.object_at(metadata, "anthropic"))
    provided = Record("", Kind.LLM_CALL)
    set_usage(provided, usage or values.object_at(values.object_at(metadata, "bedrock"), "usage"))
    # The output is not taken: for a stream, the metadata has the count at its first token.
    for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"):
        counts = [count for count in (getattr(call, name), getattr(provided, name)) if count is not None]
        if name != "input_tokens" or "input_tokens" in usage:
            setattr(call, name, max(counts, default=None))
    call.service_tier = call.service_tier or provided.service_tier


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
