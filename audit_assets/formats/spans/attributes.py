"""What span attributes mean, in OpenTelemetry GenAI, OpenInference, OpenLLMetry, the Vercel AI SDK and others."""

import re
from functools import lru_cache
from typing import Any

from audit_assets.formats import values
from audit_assets.formats.fields import FieldMap
from audit_assets.formats.values import arguments, count, flag, host, label, number, text
from audit_assets.tables.vocabulary import Kind

KIND = "openinference.span.kind"
"""Formats that have no such attribute restate their kinds as this one."""
_KINDS_BY_ATTRIBUTE = {
    KIND: {
        **dict.fromkeys(("llm", "embedding"), Kind.LLM_CALL),
        **dict.fromkeys(("retriever", "reranker"), Kind.RETRIEVAL),
        **dict.fromkeys(("chain", "prompt", "evaluator"), Kind.CHAIN),
        "tool": Kind.TOOL_CALL,
        "agent": Kind.AGENT,
        "guardrail": Kind.GUARDRAIL,
    },
    "gen_ai.operation.name": {
        **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings", "call_llm"), Kind.LLM_CALL),
        "invoke_agent": Kind.AGENT,
        "execute_tool": Kind.TOOL_CALL,
        "invoke_workflow": Kind.CHAIN,
        "retrieval": Kind.RETRIEVAL,
        "plan": Kind.PLAN,
        "search_memory": Kind.MEMORY_READ,
    },
    "traceloop.span.kind": {"tool": Kind.TOOL_CALL, "agent": Kind.AGENT, "workflow": Kind.CHAIN, "task": Kind.CHAIN},
    "llm.request.type": dict.fromkeys(("chat", "completion", "embedding"), Kind.LLM_CALL),
    "mlflow.spanType": {
        **dict.fromkeys(("llm", "chat_model", "embedding"), Kind.LLM_CALL),
        **dict.fromkeys(("retriever", "reranker"), Kind.RETRIEVAL),
        **dict.fromkeys(("chain", "parser", "memory", "workflow", "task", "evaluator"), Kind.CHAIN),
        "tool": Kind.TOOL_CALL,
        "agent": Kind.AGENT,
        "guardrail": Kind.GUARDRAIL,
    },
}
_VERCEL_OPERATION = re.compile(r"ai\.(?:(toolCall)|\w+\.(do[A-Z]\w+)|(?:generate|stream|embed)\w*)(?: |$)")
_VERCEL_KINDS = {1: Kind.TOOL_CALL, 2: Kind.LLM_CALL, None: Kind.CHAIN}
_MODEL_KEYS = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
KIND_KEYS = frozenset(("ai.operationId", "gen_ai.tool.name", "tool.name", *_KINDS_BY_ATTRIBUTE, *_MODEL_KEYS))
"""All that `kind_of` reads."""

_TAG_PREFIXES = (
    "ai.telemetry.metadata.",
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "tags.",
    "tag.",
    "metadata.",
    "app.",
)
# These describe the machine or the framework's own state. As tags, their values would swamp every breakdown.
_NOT_A_TAG = re.compile(
    r"(telemetry|process|host|os|container|k8s\.(pod|node|replicaset)|service\.instance)\."
    r"|ls_|lc_|langgraph_|checkpoint_|(session|thread|conversation)_id$"
)
_LONGEST_TAG = 100
_KEYS_REMEMBERED = 4096


def kind_of(attributes: dict[str, Any], span_name: str | None) -> Kind:
    # Vercel's outer span only sums its steps, whatever other conventions have been stamped on it.
    if vercel := _VERCEL_OPERATION.match(str(attributes.get("ai.operationId") or span_name)):
        return _VERCEL_KINDS[vercel.lastindex]
    # Google ADK adds a span that joins the results of parallel calls, each of which has its own.
    tool_name = attributes.get("gen_ai.tool.name") or attributes.get("tool.name")
    if tool_name == "(merged tools)" or span_name == "execute_tool (merged)":
        return Kind.CHAIN
    # Setting an agent up, or reading a response back, is bookkeeping, though the span may name a model.
    if attributes.get("gen_ai.operation.name") in ("create_agent", "fetch_response"):
        return Kind.OTHER
    for key, kinds in _KINDS_BY_ATTRIBUTE.items():
        if key in attributes and (kind := kinds.get(str(attributes[key]).lower())):
            return kind
    if "gen_ai.tool.name" in attributes:
        return Kind.TOOL_CALL
    if any(key in attributes for key in _MODEL_KEYS):
        return Kind.LLM_CALL
    return Kind.CHAIN if "gen_ai.operation.name" in attributes or "mlflow.spanType" in attributes else Kind.OTHER


def is_vercel(operation_id: Any, span_name: str | None) -> bool:
    return _VERCEL_OPERATION.match(str(operation_id or span_name)) is not None


def _service(name: Any) -> str | None:
    return None if str(name).startswith("unknown_service") else label(name)


RESOURCE_FIELDS = FieldMap(
    service=(_service, "service.name"),
    agent=(label, "gen_ai.agent.name"),
    agent_version=(label, "gen_ai.agent.version langfuse.release service.version"),
    session_id=(label, "gen_ai.conversation.id session.id"),
    user_id=(label, "user.id enduser.id"),
)

FIELDS = FieldMap(
    session_id=(
        label,
        "gen_ai.conversation.id session.id langfuse.session.id gcp.vertex.agent.session_id"
        " traceloop.association.properties.session_id traceloop.association.properties.conversation_id"
        " traceloop.association.properties.thread_id traceloop.association.properties.chat_id"
        " ai.telemetry.metadata.sessionId ai.telemetry.metadata.session_id ai.telemetry.metadata.conversationId",
    ),
    user_id=(
        label,
        "user.id enduser.id langfuse.user.id traceloop.association.properties.user_id"
        " ai.telemetry.metadata.userId ai.telemetry.metadata.user_id",
    ),
    agent=(label, "gen_ai.agent.name agent.name ai.telemetry.functionId"),
    agent_version=(label, "gen_ai.agent.version"),
    operation=(label, "gen_ai.operation.name llm.request.type"),
    model=(
        label,
        "gen_ai.response.model ai.response.model llm.model_name embedding.model_name gen_ai.request.model ai.model.id",
    ),
    provider=(label, "gen_ai.provider.name llm.provider ai.model.provider gen_ai.system llm.system"),
    endpoint=(host, "server.address gen_ai.openai.api_base url.full http.url"),
    # The tier that was asked for may not be the one that was given.
    service_tier=(
        label,
        "openai.response.service_tier gen_ai.openai.response.service_tier gen_ai.response.service_tier"
        " openai.request.service_tier gen_ai.openai.request.service_tier gen_ai.request.service_tier",
    ),
    reported_cost_usd=(
        number,
        "llm.cost.total gen_ai.usage.cost gen_ai.usage.total_cost gen_ai.usage.cost_usd gen_ai.cost.total_cost"
        " litellm.cost.total llm.usage.total_cost operation.cost",
    ),
    call_id=(label, "gen_ai.response.id ai.response.id"),
    time_to_first_token_ms=(values.duration_ms, "ai.response.msToFirstChunk ai.stream.msToFirstChunk"),
    prompt_version=(label, "gen_ai.prompt.version llm.prompt_template.version traceloop.prompt.version"),
    error_type=(label, "error.type"),
    error=(text, "error.message"),
    # No convention has names for these, so the native log's are taken.
    intent=(label, "intent"),
    task_id=(label, "task_id"),
    confidence=(number, "confidence"),
    retry_count=(count, "retry_count"),
    is_fallback=(flag, "fallback"),
    is_cache_hit=(flag, "cache_hit"),
    business_impact=(label, "business_impact"),
    input=(
        text,
        "gen_ai.input.messages ai.prompt.messages ai.prompt input.value traceloop.entity.input gen_ai.prompt"
        " gcp.vertex.agent.llm_request",
    ),
    output=(
        text,
        "gen_ai.output.messages ai.response.text ai.response.object output.value traceloop.entity.output"
        " gen_ai.completion gen_ai.output gcp.vertex.agent.llm_response",
    ),
    thought=(text, "ai.response.reasoning"),
    context=(text, "gen_ai.system_instructions"),
    tool_definitions=(text, "gen_ai.tool.definitions ai.prompt.tools"),
)

TOOL_FIELDS = FIELDS.extended(
    name=(label, "gen_ai.tool.name tool.name ai.toolCall.name traceloop.entity.name"),
    call_id=(label, "gen_ai.tool.call.id tool.id ai.toolCall.id"),
    input=(
        arguments,
        "gen_ai.tool.call.arguments ai.toolCall.args ai.toolCall.input gcp.vertex.agent.tool_call_args"
        " gen_ai.tool.args tool_arguments input.value traceloop.entity.input",
    ),
    output=(
        text,
        "gen_ai.tool.call.result ai.toolCall.result ai.toolCall.output gcp.vertex.agent.tool_response tool_response",
    ),
)


class SpanTags:
    """A span's tags: its resource, the metadata that conventions set aside for users, and undotted attributes."""

    def __init__(self, resource: dict[str, Any], named: tuple[str, ...]) -> None:
        self._resource_tags, self._named = _tags_among(resource), {key: resource.get(key) for key in named}
        self.inherited = self._resource_tags, self._named
        """All that it takes from the resource."""
        self._of_resource_alone = self._merged({})

    def reads(self, key: str) -> bool:
        return _may_be_tag(key) or key in self._named

    def of(self, attributes: dict[str, Any]) -> str | None:
        if any(map(_may_be_tag, attributes)) or not attributes.keys().isdisjoint(self._named):
            return self._merged(attributes)
        return self._of_resource_alone

    def _merged(self, attributes: dict[str, Any]) -> str | None:
        stated = self._resource_tags | values.object_at(attributes, "metadata")
        for key in filter(_may_be_tag, attributes):
            if key == "tag.tags":
                listed = values.parsed(attributes[key])
                stated |= values.parsed(values.tags(listed)) or {} if isinstance(listed, list) else {}
            elif key != "metadata":
                stated[_unprefixed(key)] = attributes[key]
        named = {key: attributes.get(key, of_resource) for key, of_resource in self._named.items()}
        return values.tags(_tags_among(stated) | named)


@lru_cache(_KEYS_REMEMBERED)
def _may_be_tag(key: str) -> bool:
    return "." not in key or key.startswith(_TAG_PREFIXES)


@lru_cache(_KEYS_REMEMBERED)
def _unprefixed(key: str) -> str:
    return key.removeprefix(next((prefix for prefix in _TAG_PREFIXES if key.startswith(prefix)), ""))


def _tags_among(stated: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in stated.items()
        if type(value) not in (dict, list) and len(str(value)) <= _LONGEST_TAG and not _NOT_A_TAG.match(key)
    }


def session_in_metadata(stated: Any) -> str | None:
    """LangChain and LangGraph pass their conversation's id as metadata."""
    metadata = values.object_at(stated)
    return text(metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id") or None)
