"""What a span says of a model call: its usage and cost, its messages, and what was asked for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from audit_assets.common.names import names_its_price
from audit_assets.formats import values
from audit_assets.formats.columns import (
    among,
    apply,
    apply_distinct,
    given_or,
    unzipped,
    update,
)
from audit_assets.formats.fields import field_of
from audit_assets.formats.record import Record
from audit_assets.formats.responses import read_possible_response
from audit_assets.formats.spans.messages import (
    requested_tools,
    take_flattened,
    unflattened,
)
from audit_assets.formats.usage import (
    add_units,
    counts_in,
    meaning_of,
    prefer_usage,
    read_counts,
    set_counts,
    set_options,
    set_usage,
)
from audit_assets.formats.whole_runs import first_token_at, milliseconds
from audit_assets.tables.vocabulary import Convention

_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
# These instrumentors copy the provider's counts as they are. A total that they give is of their own making.
_CONVENTIONS = {
    "org.springframework.boot": Convention.AS_THE_PROVIDER,
    "opentelemetry.instrumentation.botocore.bedrock-runtime": Convention.CACHE_APART,
    **dict.fromkeys(
        (
            "opentelemetry.instrumentation.bedrock",
            "openlit.instrumentation.anthropic",
            "openlit.instrumentation.bedrock",
        ),
        Convention.CACHE_APART | Convention.TOTAL_IS_A_SUM,
    ),
    **dict.fromkeys(
        (
            "opentelemetry.instrumentation.google_generativeai",
            "opentelemetry.instrumentation.vertexai",
            "openlit.instrumentation.google_ai_studio",
        ),
        Convention.REASONING_APART,
    ),
}
_VERCEL_BEFORE_6 = re.compile(r"\bai/[1-5]\.")
# any-agent and OpenRouter, LiteLLM, and OpenInference.
_COST_PARTS = (
    ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
    ("gen_ai.cost.input_cost", "gen_ai.cost.output_cost"),
    ("llm.cost.prompt", "llm.cost.completion"),
)
_LANGFUSE_COST = "langfuse.observation.cost_details"
_COST_DETAILS = frozenset({_LANGFUSE_COST, *(key for parts in _COST_PARTS for key in parts)})


# Not `gen_ai.server.time_to_first_token`, which some producers state in seconds and others in milliseconds.
_SECONDS_TO_FIRST_TOKEN = ("gen_ai.latency.time_to_first_token", "gen_ai.response.time_to_first_chunk")
_LANGFUSE_FIRST_TOKEN = "langfuse.observation.completion_start_time"
_PROVIDER_METADATA = "ai.response.providerMetadata"
_RESPONSES = ("output.value", "gen_ai.completion", "traceloop.entity.output", "gcp.vertex.agent.llm_response")


def read_usage(record: Record, attributes: dict[str, Any]) -> None:
    """Takes the counts that it knows out of the attributes."""
    if keys := _usage_keys(tuple(attributes)):
        counts = {key: attributes.pop(key) if meaning_of(key) else attributes[key] for key in keys}
        read_counts(set_counts, record, type(attributes)(counts))
        user_agent = attributes.get("ai.request.headers.user-agent")
        record.convention = apply_distinct(_convention, record.instrumentor, record.provider, user_agent)
    if "gen_ai.usage.raw" in attributes:
        update(prefer_usage, record, apply(values.object_at, attributes["gen_ai.usage.raw"]))
    if not attributes.keys().isdisjoint(_COST_DETAILS):
        record.reported_cost_usd = apply(_cost, record.reported_cost_usd, among(attributes, _COST_DETAILS.__contains__))


@lru_cache(1024)
def _usage_keys(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key.startswith(_PREFIXES)]


def _convention(instrumentor: str | None, provider: str | None, user_agent: Any) -> int:
    convention = _CONVENTIONS.get(instrumentor or "", 0)
    if "bedrock" in (provider or "") and _VERCEL_BEFORE_6.search(str(user_agent)):
        convention = Convention.CACHE_APART | Convention.TOTAL_IS_A_SUM
    return int(convention) | Convention.NO_CACHE_LIFETIME.value


def _cost(whole: float | None, attributes: dict[str, Any]) -> float | None:
    if whole is not None:
        return whole
    for keys in _COST_PARTS:
        if (cost := _sum_of(attributes, keys)) is not None:
            return cost
    details = values.parsed(attributes.get(_LANGFUSE_COST))
    if not isinstance(details, dict):
        return None
    return _sum_of(details, details if details.get("total") is None else ["total"])


def _sum_of(stated: dict[str, Any], keys: Iterable[str]) -> float | None:
    amounts = [amount for key in keys if (amount := field_of(stated, key, values.number)) is not None]
    return sum(amounts) if amounts else None


def _read_provider_metadata(call: Record, by_provider: Any) -> None:
    """The Vercel AI SDK passes on here, under each provider's name, what its own usage has no place for."""
    for provider, metadata in values.object_at(by_provider).items():
        stated = values.object_at(metadata)
        usage = values.object_at(stated, "usage") or values.object_at(stated, "usageMetadata")
        if provider == "anthropic" and not usage and call.cache_write_tokens is None:
            usage = _anthropic_cache(call, stated)
        if not prefer_usage(call, usage):
            # Bedrock's has only the cache counts, so it does not show whether the span's input includes them.
            convention = call.convention
            set_usage(call, usage)
            call.convention = convention
        # Before version 5, the SDK had no place for OpenAI's or DeepSeek's cache reads.
        if provider != "anthropic" and call.cache_read_tokens is None:
            call.cache_read_tokens = counts_in(stated).get("cache_read_tokens")
        set_options(call, stated)
        if queries := values.object_at(stated, "groundingMetadata").get("webSearchQueries"):
            add_units(call, {"web_searches": len(set(map(str, queries)))})
        if provider in ("gateway", "openrouter"):
            call.charged_cost_usd = call.charged_cost_usd or _sum_of(stated, ["cost"])


def _anthropic_cache(call: Record, stated: dict[str, Any]) -> dict[str, Any]:
    """Older versions pass on only the cache counts, and leave them out of the input."""
    if "cacheCreationInputTokens" not in stated:
        return {}
    return {
        "input_tokens": call.input_tokens,
        "cache_read_input_tokens": stated.get("cacheReadInputTokens", call.cache_read_tokens),
        "cache_creation_input_tokens": stated["cacheCreationInputTokens"],
    }


def read_model_call(record: Record, rest: dict[str, Any], attributes: dict[str, Any]) -> None:
    for key in _RESPONSES:
        if key in attributes:
            read_possible_response(record, attributes[key])
    reply = record.output
    if flattened := take_flattened(rest):
        asked, answered, tools = unzipped(apply(unflattened, flattened))
        record.input = given_or(apply(values.text, asked), record.input)
        record.output = given_or(apply(values.text, answered), record.output)
        record.tool_definitions = given_or(record.tool_definitions, apply(values.text, tools))
        reply = given_or(answered, record.output)
    record.requested_tools = apply(requested_tools, reply, rest.get("ai.response.toolCalls"))
    asked_for = given_or(attributes.get("gen_ai.request.model"), attributes.get("ai.model.id"))
    record.model, record.requested_model, record.service_tier = unzipped(
        apply_distinct(
            _as_requested, record.model, record.service_tier, asked_for, rest.get("llm.invocation_parameters")
        )
    )
    if _PROVIDER_METADATA in rest:
        update(_read_provider_metadata, record, rest[_PROVIDER_METADATA])
    for key in _SECONDS_TO_FIRST_TOKEN:
        if key in rest:
            record.time_to_first_token_ms = field_of(rest, key, milliseconds)
    if _LANGFUSE_FIRST_TOKEN in rest:
        # Its SDKs write the time as JSON.
        at = field_of(rest, _LANGFUSE_FIRST_TOKEN, lambda stated: values.timestamp(str(stated).strip('"')))
        update(first_token_at, record, at)


def _as_requested(
    model: str | None, tier: str | None, asked_for: Any, invocation: Any
) -> tuple[str | None, str | None, str | None]:
    """The model, the one that was requested, and the tier."""
    parameters = values.object_at(invocation)
    if asked_for != model and type(asked_for) is str and names_its_price(asked_for):
        model = asked_for
    names = (asked_for, parameters.get("model"), parameters.get("model_name"))
    requested = next((name for name in names if name and type(name) is str), None)
    return model or requested, requested, tier or field_of(parameters, "service_tier", values.label)
