"""Finds what is billed in a model's whole response, as a provider sends it or as LangChain wraps it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from audit_assets.formats import values
from audit_assets.formats.columns import apply, for_any, update
from audit_assets.formats.fields import Row
from audit_assets.formats.record import Record
from audit_assets.formats.usage import add_units, counts_in, prefer_usage, set_options
from audit_assets.formats.values import object_at

# A framework's own summary comes before the provider's object, which then takes its place.
USAGE_KEYS = ("usage_metadata", "usageMetadata", "token_usage", "usage")
_MARKS = {"choices", "candidates", "generations", "llm_output", "response_metadata", "lc", "raw", "object"}
_MARKS |= {"stop_reason", "stopReason", "finish_reason", "finishReason", "usage_metadata", "usageMetadata"}
_BUILT_IN_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "image_generation_calls",
}


def read_response(call: Record, response: Any, is_certain: bool = True) -> None:
    """Unless it is certain to be a response, it must look like one: a model's own answer may be any JSON."""
    if not _may_state_usage(response):
        return
    response = object_at(response)
    if not (is_certain or response.keys() & _MARKS or response.get("role") == "assistant"):
        return
    holders = list(_holders(response))
    for holder in holders:
        for key in USAGE_KEYS:
            if holder.get(key) is not None:
                is_certain |= prefer_usage(call, object_at(holder, key))
    for holder in holders if is_certain else ():
        set_options(call, holder)
        # LangChain gives its messages ids of its own.
        own_id = holder.get("id") or holder.get("responseId")
        if type(own_id) is str and not own_id.startswith(("run-", "lc_")):
            call.response_id = call.response_id or own_id
        add_units(call, _built_in_tools(holder))
        if holder.get("object") == "batch":
            call.operation = call.service_tier = "batch"
        # LangChain marks a reply from its own cache so.
        if "response_metadata" in holder and object_at(holder, "usage_metadata").get("total_cost") == 0:
            call.is_cache_hit = True


def read_possible_response(call: Record, response: Any) -> None:
    if for_any(apply(_may_state_usage, response)):
        update(read_response, call, response, False)


def _may_state_usage(response: Any) -> bool:
    return response.startswith("{") and "sage" in response if type(response) is str else response is not None


def _holders(response: Row) -> Iterator[Row]:
    match response:
        case {"generations": [[{"message": message}, *_], *_]} | {"generations": [{"message": message}, *_]}:
            pass
        case _:
            message = response if "lc" in response or "response_metadata" in response else {}
    message = object_at(message, "kwargs") or object_at(message, "data") or object_at(message)
    inner = (object_at(response, key) for key in ("llm_output", "raw") if key in response)
    yield from filter(
        None, (message, object_at(message, "response_metadata"), *inner, response != message and response)
    )


def _built_in_tools(response: Row) -> dict[str, float]:
    """OpenAI and Google bill these, and leave them out of the usage object."""
    if not response.keys() & {"output", "tool_usage", "candidates", "grounding_metadata", "groundingMetadata"}:
        return {}
    items = [item for item in _listed(response, "output") if item.get("status") != "failed"]
    # Opening a page that a search found is no further search.
    billed = (item for item in items if object_at(item, "action").get("type", "search") == "search")
    used = Counter(
        _BUILT_IN_TOOLS[kind] for item in billed if (kind := values.word(item.get("type"))) in _BUILT_IN_TOOLS
    )
    for holder in (response, *_listed(response, "candidates")):
        grounding = object_at(holder, "groundingMetadata") or object_at(holder, "grounding_metadata")
        if isinstance(queries := grounding.get("webSearchQueries") or grounding.get("web_search_queries"), list):
            used["web_searches"] += len({str(query) for query in queries if query})
    stated = counts_in({"tool_usage": object_at(response, "tool_usage")})
    return {name: count for name, count in {**used, **stated}.items() if count and name != "service_tier"}


def _listed(holder: Row, key: str) -> list[Row]:
    items = holder.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
