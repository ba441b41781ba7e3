"""The one span model. Every trace format decodes to a `Span`, and `span_record` does the rest."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from audit_assets.common.names import names_its_price
from audit_assets.formats import values
from audit_assets.formats.columns import (
    among,
    apply,
    apply_distinct,
    for_all,
    for_any,
    given_or,
    only_alone,
    same,
    unzipped,
    update,
)
from audit_assets.formats.failures import has_error_flag, status_of
from audit_assets.formats.fields import field_of
from audit_assets.formats.record import Record
from audit_assets.formats.responses import read_possible_response
from audit_assets.formats.spans.attributes import (
    FIELDS,
    KIND_KEYS,
    RESOURCE_FIELDS,
    TOOL_FIELDS,
    SpanTags,
    is_vercel,
    kind_of,
    session_in_metadata,
)
from audit_assets.formats.spans.dialects import dialect_of
from audit_assets.formats.spans.messages import (
    EXCEPTIONS,
    Event,
    requested_tools,
    take_flattened,
    unflattened,
    with_events,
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
from audit_assets.tables.vocabulary import FETCH, Convention, Kind, Status, Tie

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
_LONGEST_US = values.LONGEST_DURATION_MS * 1000
_RESPONSES = ("output.value", "gen_ai.completion", "traceloop.entity.output", "gcp.vertex.agent.llm_response")


def _read_usage(record: Record, attributes: dict[str, Any]) -> None:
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


class Span(Struct):
    """Ids are lower-case hex, times are microseconds since the epoch, and attributes are plain JSON values."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str | None
    started_at: int
    ended_at: int | None
    attributes: dict[str, Any]
    instrumentor: str = ""
    is_error: bool = False
    status_message: str | None = None
    exception: dict[str, Any] | None = None
    """The attributes of its last `exception` event, for formats that have no `events`."""
    events: Sequence[Event] = ()


@dataclass
class Resource:
    """What produced some spans. It is read once for them all, and a fault in it is each one's."""

    attributes: dict[str, Any]
    tag_attributes: tuple[str, ...]

    @cached_property
    def stated(self) -> tuple[Record, SpanTags]:
        record = Record("", Kind.OTHER)
        return record, SpanTags(RESOURCE_FIELDS.fill(record, self.attributes), self.tag_attributes)

    @cached_property
    def meaning(self) -> str:
        """The same for resources that give their spans the same, as those of a service's many hosts do."""
        record, tags = self.stated
        return values.to_json([record, tags.inherited])


def span_record(span: Span, resource: Resource) -> Record:
    """Its fields may be columns, and the record then stands for many."""
    if (dialect := dialect_of(span.attributes, span.instrumentor)) is None:
        return _record(span, span.attributes, resource)
    only_alone(span.attributes)
    record = _record(span, dialect.restated(span.attributes, span.name), resource)
    dialect.complete(record, span.attributes, span.name)
    return record


def _record(span: Span, attributes: dict[str, Any], resource: Resource) -> Record:
    ended_at, duration_ms, clock_skew_ms = unzipped(apply(_timing, span.started_at, span.ended_at))
    kind = same(apply_distinct(kind_of, among(attributes, KIND_KEYS.__contains__), span.name))
    if span.events:
        attributes = with_events(attributes, span.events, is_tool=kind is Kind.TOOL_CALL)
    of_resource, tags = resource.stated
    record = replace(
        of_resource,
        identity=apply("span\t{}\t{}".format, span.trace_id, span.span_id),
        kind=kind,
        thread=apply("trace\t".__add__, span.trace_id),
        trace_id=span.trace_id,
        producer_id=span.span_id,
        producer_parent_id=span.parent_id,
        instrumentor=span.instrumentor,
        name=span.name,
        ts=span.started_at,
        ended_at=ended_at,
        duration_ms=duration_ms,
        clock_skew_ms=clock_skew_ms,
    )
    rest = (TOOL_FIELDS if kind is Kind.TOOL_CALL else FIELDS).fill(record, attributes)
    record.tags = apply_distinct(tags.of, among(rest, tags.reads))
    if "metadata" in attributes:
        record.session_id = given_or(record.session_id, apply(session_in_metadata, attributes["metadata"]))
    _read_usage(record, rest)
    if kind is Kind.LLM_CALL:
        _read_model_call(record, rest, attributes)
    elif kind is Kind.AGENT and same(apply(values.word, rest.get("traceloop.span.kind"))) == "agent":
        record.agent = apply(_agent, record.agent, rest.get("traceloop.entity.name"))
    elif same(record.operation) == "fetch_response":
        record.operation, record.response_id = FETCH, record.call_id
    if not for_all(span.parent_id):
        place = record.service, record.agent, record.session_id
        record.tie = apply(_tie, span.parent_id, attributes.get("ai.operationId"), span.name, *place)
    _read_status(record, span, rest)
    record.attributes = apply(values.to_json, rest) if rest else None
    return record


def _timing(started_at: int, ended_at: int | None) -> tuple[int | None, float | None, float | None]:
    """The end, the duration and the clock's skew."""
    if ended_at is None or ended_at < started_at:
        return None, None, (started_at - ended_at) / 1000 if ended_at else None
    if ended_at - started_at > _LONGEST_US:
        raise ValueError("a span lasts over a year, so its start or end time is wrong")
    return ended_at, (ended_at - started_at) / 1000, None


def _agent(known: str | None, entity: Any) -> str | None:
    return known or values.label(entity)


def _tie(parent_id: str | None, operation_id: Any, name: str | None, *place: str | None) -> str | None:
    """Node has no context manager unless one is registered. Each of Vercel's steps is then a trace of its own."""
    if parent_id is None and is_vercel(operation_id, name):
        return f"{Tie.WITHIN}:" + "\t".join(map(str, place))
    return None


def _read_model_call(record: Record, rest: dict[str, Any], attributes: dict[str, Any]) -> None:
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


def _read_status(record: Record, span: Span, rest: dict[str, Any]) -> None:
    is_flagged = False
    if record.kind is Kind.TOOL_CALL:
        # Strands states the status of a tool's result apart from its span's.
        is_flagged = apply(
            _is_flagged, record.output, given_or(rest.get("gen_ai.tool.status"), rest.get("tool.status"))
        )
    # An exception event alone is no failure: code records the ones it handles, too.
    has_failed = given_or(span.is_error, given_or(record.error_type, is_flagged))
    if not for_any(has_failed) and for_all(span.ended_at):
        record.status = Status.OK
        return
    raised = [event.attributes for event in span.events if event.name in EXCEPTIONS]
    stated = span.status_message, raised[-1] if raised else span.exception or {}, record.error, record.error_type
    record.status, record.error, record.error_type = unzipped(apply(_outcome, has_failed, span.ended_at, *stated))


def _outcome(
    has_failed: Any,
    ended_at: int | None,
    message: str | None,
    exception: dict[str, Any],
    error: str | None,
    error_type: str | None,
) -> tuple[Status, str | None, str | None]:
    if not has_failed:
        return Status.UNFINISHED if ended_at is None else Status.OK, error, error_type
    error = message or values.text(exception.get("exception.message")) or error
    error_type = error_type or values.label(exception.get("exception.type"))
    return Status.TIMEOUT if status_of(error_type) is Status.TIMEOUT else Status.ERROR, error, error_type


def _is_flagged(result: str | None, status: Any) -> bool:
    return has_error_flag(result) or (status is not None and str(status).lower() == "error")
