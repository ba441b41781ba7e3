"""The GenAI events that carry a call's messages. They are the same inside a span and as log records."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from audit_assets.readers import values
from audit_assets.readers.messages import text_of

DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
EVALUATION = "gen_ai.evaluation.result"
EXCEPTIONS = ("exception", "gen_ai.client.operation.exception")
# These hold attributes that a span could have had itself.
ATTRIBUTE_EVENTS = (DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion")

_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
_MESSAGE_KEYS = ("role", "content", "parts", "tool_calls", "id")
_BLOCK_KEYS = {"type", "text", "toolUse", "toolResult", "reasoningContent", "image", "document"}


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
        if event.name in ATTRIBUTE_EVENTS:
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
