"""The messages and replies of a span, from its attributes and its events."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from audit_assets.formats import values
from audit_assets.formats.failures import has_error_flag
from audit_assets.formats.fields import Row, list_in
from audit_assets.formats.messages import messages_in, text_of
from audit_assets.formats.record import Record
from audit_assets.formats.values import object_at
from audit_assets.tables.vocabulary import Status

_FLATTENED = re.compile(
    r"(?:(?P<input>llm\.input_messages|gen_ai\.prompt)|(?P<output>llm\.output_messages|gen_ai\.completion)"
    r"|(?P<tools>llm\.tools|llm\.request\.functions))\.(?=\d+\.)"
)
# OpenInference names the type of each element after its index.
_ELEMENT_TYPE = re.compile(r"(?<=\d)\.(message|message_content|tool_call|tool)(?=\.)")


DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
EVALUATION = "gen_ai.evaluation.result"
EXCEPTIONS = ("exception", "gen_ai.client.operation.exception")
# These hold attributes that a span could have had itself.
_ATTRIBUTE_EVENTS = (DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion")

_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
_MESSAGE_KEYS = ("role", "content", "parts", "tool_calls", "id")
_BLOCK_KEYS = {"type", "text", "toolUse", "toolResult", "reasoningContent", "image", "document"}


def take_flattened(attributes: dict[str, Any]) -> dict[str, Any]:
    """Remove attributes such as `llm.input_messages.0.message.role`, and return them."""
    return type(attributes)((key, attributes.pop(key)) for key in [*filter(_path_of, attributes)])


def unflattened(attributes: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The input, the output and the tools."""
    tree: dict[str, Any] = {}
    for key, steps, leaf in filter(None, map(_path_of, attributes)):
        branch = tree
        for step in steps:
            if type(branch.get(step)) is not dict:
                branch[step] = {}
            branch = branch[step]
        branch[leaf] = attributes[key]
    tree = _with_lists(tree)
    return tree.get("input"), tree.get("output"), tree.get("tools")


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


def requested_tools(output: Any, vercel_calls: Any = None) -> list[str] | None:
    # Every spelling of a call has one of these words, and most replies need not be decoded.
    replies = []
    if output and (type(output) is not str or "tool" in output or "function" in output):
        response = values.parsed(output)
        replies = messages_in(replies_in(response) or response)
    if vercel_calls:
        replies += messages_in([{"tool_calls": values.parsed(vercel_calls)}])
    return sorted({call.name for _, parts in replies for call in parts.calls if call.name}) or None


class Event(NamedTuple):
    name: str | None
    attributes: dict[str, Any]
    time: Any = None
    """As it was written. Few events need one, so a bad one is not yet a fault."""


def is_span_event_read(name: Any) -> bool:
    return name == "exception" or (type(name) is str and name.startswith("gen_ai."))


def message_in(event_name: str | None, fields: dict[str, Any]) -> dict[str, Any] | None:
    """The chat message in an event such as `gen_ai.user.message` or `gen_ai.choice`. None for any other event."""
    named = _MESSAGE_EVENT.fullmatch(event_name or "")
    if not named and event_name != CHOICE:
        return None
    # Span events have no body, so some libraries put it in one attribute.
    if isinstance(body := values.parsed(fields.get("gen_ai.event.content")), dict):
        fields = body
    if (inner := fields.get("message")) is not None:
        fields = _as_message(inner) or {"content": inner}
    # Gemini's content is itself a message.
    fields = _as_message(fields.get("content")) or fields
    message = {key: fields[key] for key in _MESSAGE_KEYS if fields.get(key) is not None}
    if _is_block_list(blocks := values.parsed(message.get("content"))):
        message["content"] = blocks
    if "tool_calls" in message:
        message["tool_calls"] = values.parsed(message["tool_calls"])
    return {"role": named[1] if named else "assistant"} | message


def _as_message(stated: Any) -> dict[str, Any] | None:
    message = values.parsed(stated)
    if not isinstance(message, dict):
        return None
    # A reply may be JSON of the model's own making.
    has_message_keys = "role" in message or (bool(message) and message.keys() <= set(_MESSAGE_KEYS[:-1]))
    return message if has_message_keys else None


def _is_block_list(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(block, dict) and _BLOCK_KEYS & block.keys() for block in content
    )


def with_events(attributes: dict[str, Any], events: Sequence[Event], is_tool: bool) -> dict[str, Any]:
    """A span's attributes, and whatever its events state that they do not."""
    stated: dict[str, Any] = {}
    for event in events:
        if event.name in _ATTRIBUTE_EVENTS:
            stated |= event.attributes
        elif is_tool:
            stated |= _of_tool_event(event)
        elif message := message_in(event.name, event.attributes):
            key = "gen_ai.completion" if event.name == CHOICE else "gen_ai.prompt"
            earlier = stated.get(key)
            stated[key] = [*earlier, message] if isinstance(earlier, list) else [message]
    if is_tool:
        stated |= _of_tool_messages(stated)
    return stated | {key: value for key, value in attributes.items() if value is not None}


def _of_tool_event(event: Event) -> dict[str, Any]:
    """Strands records a tool's arguments as a tool message, and its result as a choice."""
    if event.name == "gen_ai.tool.message":
        return {"gen_ai.tool.call.arguments": event.attributes.get("content")}
    if event.name == CHOICE:
        return {"gen_ai.tool.call.result": _result_text(event.attributes.get("message"))}
    return {}


def _of_tool_messages(stated: dict[str, Any]) -> dict[str, Any]:
    found = {}
    if (arguments := _first_part(stated.get("gen_ai.input.messages")).get("arguments")) is not None:
        found["gen_ai.tool.call.arguments"] = arguments
    if (response := _first_part(stated.get("gen_ai.output.messages")).get("response")) is not None:
        found["gen_ai.tool.call.result"] = _result_text(response)
    return found


def _first_part(messages: Any) -> dict[str, Any]:
    match values.parsed(messages):
        case [{"parts": [dict() as part, *_]}, *_]:
            return part
    return {}


def _result_text(result: Any) -> str | None:
    blocks = values.parsed(result)
    return text_of(blocks) if blocks and _is_block_list(blocks) else values.text(result)


def messages_of(output: Any) -> list[Row]:
    """The messages of a provider's response or a LangChain result. Any other object is taken to be one itself."""
    reply = values.parsed(output)
    reply = replies_in(reply) or ([reply] if isinstance(reply, dict) else reply)
    return [_unwrapped(message) for message in reply if isinstance(message, dict)] if isinstance(reply, list) else []


def _unwrapped(message: Row) -> Row:
    """LangChain serializes a message as a call of its constructor, or as its type and its data."""
    if "lc" in message:
        return object_at(message, "kwargs")
    return object_at(message, "data") or message if message.keys() == {"type", "data"} else message


def read_reply(call: Record, output: Any) -> None:
    """Set the tools that a model asked for, and its thought. Take its messages out of a response's envelope."""
    output = values.parsed(output)
    replies = [parts for _, parts in messages_in(messages_of(output))]
    names = {requested.name for parts in replies for requested in parts.calls if requested.name}
    call.requested_tools = sorted(names) or call.requested_tools
    call.thought = "\n".join(thought for parts in replies for thought in parts.thoughts) or call.thought
    if replies and (list_in(object_at(output), "choices") or list_in(object_at(output), "generations")):
        said = [parts.text or ", ".join(f"{it.name}({it.arguments})" for it in parts.calls) for parts in replies]
        call.output = "\n".join(filter(None, said)) or call.output


def is_result_of(tool: str | None, output: Any) -> bool:
    """Whether the output is the message in which LangChain returns that tool's result."""
    message = _unwrapped(object_at(output))
    return "tool_call_id" in message and message.get("name") == tool


def read_result(call: Record, output: Any) -> None:
    """A LangChain tool that handles its own error ends normally, and says so only in the message it returns."""
    message = _unwrapped(object_at(output, "output") or object_at(output))
    if "tool_call_id" in message:
        call.call_id = call.call_id or values.label(message["tool_call_id"])
        call.output = values.text(message.get("content"))
    is_flagged = "tool_call_id" in message and str(message.get("status")).lower() == "error"
    if call.status is Status.OK and (is_flagged or has_error_flag(call.output)):
        call.status = Status.ERROR
