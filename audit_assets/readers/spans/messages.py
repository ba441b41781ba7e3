"""Finds a model call's messages where they are spread over attributes, or inside a whole response."""

import re
from functools import lru_cache
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.messages import messages_in

_FLATTENED = re.compile(
    r"(?:(?P<input>llm\.input_messages|gen_ai\.prompt)|(?P<output>llm\.output_messages|gen_ai\.completion)"
    r"|(?P<tools>llm\.tools|llm\.request\.functions))\.(?=\d+\.)"
)
# OpenInference names the type of each element after its index.
_ELEMENT_TYPE = re.compile(r"(?<=\d)\.(message|message_content|tool_call|tool)(?=\.)")


def take_flattened(attributes: dict[str, Any]) -> dict[str, Any]:
    """Remove attributes such as `llm.input_messages.0.message.role`, and return them as `input`, `output`, `tools`."""
    tree: dict[str, Any] = {}
    for key, steps, leaf in filter(None, [*map(_path_of, attributes)]):
        branch = tree
        for step in steps:
            if type(branch.get(step)) is not dict:
                branch[step] = {}
            branch = branch[step]
        branch[leaf] = attributes.pop(key)
    return tree and _with_lists(tree)


@lru_cache(4096)
def _path_of(key: str) -> tuple[str, list[str], str] | None:
    if not (flattened := _FLATTENED.match(key)):
        return None
    *steps, leaf = _ELEMENT_TYPE.sub("", key[flattened.end() :]).split(".")
    return key, [str(flattened.lastgroup), *("parts" if step == "contents" else step for step in steps)], leaf


def _with_lists(branch: dict[str, Any]) -> Any:
    listed = {key: _with_lists(value) if type(value) is dict else value for key, value in branch.items()}
    return [listed[key] for key in sorted(listed, key=int)] if listed and all(map(str.isdecimal, listed)) else listed


def replies_in(response: Any) -> list[Any]:
    """The messages in a provider's or a framework's whole response. Empty if it is not one that we know."""
    match response:
        case {"choices": list(choices)}:
            return [choice["message"] for choice in choices if values.object_at(choice, "message")]
        case {"candidates": list(candidates)}:
            return [candidate["content"] for candidate in candidates if values.object_at(candidate, "content")]
        # LangChain has a list of generations for each prompt, which its tracer may have taken out.
        case {"generations": [list(generations), *_]} | {"generations": list(generations)}:
            replies = (values.object_at(generation, "message") for generation in generations)
            return [{"role": "assistant"} | (values.object_at(reply, "kwargs") or reply) for reply in replies if reply]
        case {"output": list(items), "object": "response"}:
            return items
        case {"output": {"message": dict(message)}} | {"content": {"parts": list()} as message}:
            return [message]
        case {"role": "assistant"}:
            return [response]
        # any-agent lists the calls alone.
        case [{"tool.name": _}, *_]:
            calls = [{"name": call.get("tool.name")} for call in response if isinstance(call, dict)]
            return [{"role": "assistant", "tool_calls": calls}]
    return []


def requested_tools(output: Any, rest: dict[str, Any]) -> list[str]:
    # Every spelling of a call has one of these words, and most replies need not be decoded.
    replies = []
    if output and (type(output) is not str or "tool" in output or "function" in output):
        response = values.parsed(output)
        replies = messages_in(replies_in(response) or response)
    if "ai.response.toolCalls" in rest:
        replies += messages_in([{"tool_calls": values.parsed(rest["ai.response.toolCalls"])}])
    return sorted({call.name for _, parts in replies for call in parts.calls if call.name}) if replies else []
