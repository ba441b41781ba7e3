"""Restates MLflow's span attributes in the GenAI conventions. They reach us in its own traces and over OTLP."""

from typing import Any

from audit_assets.readers import values
from audit_assets.readers.json_text.decoding import decode
from audit_assets.readers.record import BadRecord, Record
from audit_assets.readers.spans.messages import replies_in
from audit_assets.readers.usage import set_usage
from audit_assets.tables.vocabulary import Kind

SPAN_TYPE = "mlflow.spanType"

_MODEL_TYPES = ("LLM", "CHAT_MODEL", "EMBEDDING")
_RENAMED = {
    "mlflow.spanInputs": "input.value",
    "mlflow.spanOutputs": "output.value",
    "mlflow.chat.tools": "gen_ai.tool.definitions",
    "mlflow.llm.provider": "gen_ai.provider.name",
    "tool_call_id": "gen_ai.tool.call.id",
    # LangChain's colour for the console. Undotted, it would be a tag.
    "color": "langchain.color",
}
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "total_tokens": "gen_ai.usage.total_tokens",
    "cache_read_input_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_creation_input_tokens": "gen_ai.usage.cache_write.input_tokens",
    "cache_creation_input_tokens_above_1hr": "gen_ai.usage.cache_write_1h.input_tokens",
}
_COST = {
    "total_cost": "gen_ai.usage.total_cost",
    "input_cost": "gen_ai.usage.input_cost",
    "output_cost": "gen_ai.usage.output_cost",
}
_PROVIDED = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
    "cache_write_1h_tokens": "gen_ai.usage.cache_write_1h.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
_REQUEST_PARAMETERS = {
    *("model", "model_name", "stream", "stream_options", "temperature", "top_p", "top_k", "n", "seed", "stop"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "tool_choice", "parallel_tool_calls", "batch_size"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "encoding_format", "timeout", "store"),
}


def decoded(attributes: dict[str, Any]) -> dict[str, Any]:
    """MLflow writes each value as JSON text."""
    plain = {}
    for key, stated in attributes.items():
        value = decode(stated.encode()) if type(stated) is str else stated
        plain[key] = stated if isinstance(value, BadRecord) else value
    return plain


def restated(attributes: dict[str, Any], span_name: str | None) -> dict[str, Any]:
    if str(attributes[SPAN_TYPE]).startswith('"'):
        attributes = decoded(attributes)
    stated = {_RENAMED.get(key, key): value for key, value in attributes.items() if value is not None}
    span_type, usage = str(stated.get(SPAN_TYPE)).upper(), stated.pop("mlflow.chat.tokenUsage", None)
    found = _under_names(usage, _USAGE) | _under_names(stated.pop("mlflow.llm.cost", None), _COST)
    # A span is `UNKNOWN` unless its author gave it a type.
    if span_type == "UNKNOWN" and usage and "mlflow.llm.model" in stated:
        stated[SPAN_TYPE] = span_type = "LLM"
    if span_type == "TOOL":
        found["gen_ai.tool.name"] = span_name
    elif span_type in _MODEL_TYPES:
        provided = _provided_usage(stated.get("output.value"))
        # The provider's object is the fuller, and the two must not be mixed: MLflow has not always added the cache.
        found = (found | provided if _is_same_usage(found, provided) else found) | _of_model_call(stated)
        if replies := replies_in(stated.get("output.value")):
            stated["output.value"] = replies
        stated = {f"mlflow.request.{key}" if key in _REQUEST_PARAMETERS else key: it for key, it in stated.items()}
    if usage and span_type not in _MODEL_TYPES and "mlflow.llm.model" in stated:
        found["gen_ai.request.model"] = stated["mlflow.llm.model"]
    return found | stated


def _under_names(stated: Any, names: dict[str, str]) -> dict[str, Any]:
    if (stated := values.parsed(stated)) is None:
        return {}
    if not isinstance(stated, dict):
        raise ValueError("an MLflow span's usage or cost is not an object")
    return {name: stated[key] for key, name in names.items() if stated.get(key) is not None}


def _is_same_usage(stated: dict[str, Any], provided: dict[str, Any]) -> bool:
    """Whether the response's usage is what MLflow states, or that with the cached tokens added."""
    if "gen_ai.usage.input_tokens" not in provided:
        return False
    whole = provided["gen_ai.usage.input_tokens"]
    cached = sum(provided.get(f"gen_ai.usage.cache_{way}.input_tokens", 0) for way in ("read", "write"))
    return values.count(stated.get("gen_ai.usage.input_tokens")) in (None, whole, whole - cached)


def _provided_usage(response: Any) -> dict[str, Any]:
    """MLflow 2 states no usage of its own, but keeps the provider's or LangChain's whole response."""
    holders = [response, values.object_at(response, "llm_output"), values.object_at(response, "raw")]
    match response:
        case {"generations": [[{"message": message}, *_], *_]}:
            holders.insert(0, message)
    usages = (values.object_at(holder, key) for holder in holders for key in ("usage", "usage_metadata", "token_usage"))
    set_usage(call := Record("", Kind.LLM_CALL), next(filter(None, usages), {}))
    return {name: count for field, name in _PROVIDED.items() if (count := getattr(call, field)) is not None}


def _of_model_call(stated: dict[str, Any]) -> dict[str, Any]:
    response, metadata = stated.get("output.value"), values.object_at(stated, "metadata")
    holders = (response, values.object_at(response, "llm_output"), stated, stated.get("invocation_params"))
    models = (
        holder.get(key)
        for holder in (*holders, stated.get("input.value"))
        if isinstance(holder, dict)
        for key in ("model", "model_name", "model_version", "modelId")
    )
    model = next((name for name in models if name and type(name) is str), metadata.get("ls_model_name"))
    return {
        "gen_ai.request.model": stated.get("mlflow.llm.model") or model,
        "gen_ai.provider.name": metadata.get("ls_provider"),
    }
