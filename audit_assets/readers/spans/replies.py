"""Finds what a model or a tool answered, in the output that a client library logged."""

from typing import Any

from audit_assets.readers import values
from audit_assets.readers.failures import has_error_flag
from audit_assets.readers.messages import messages_in
from audit_assets.readers.record import Record
from audit_assets.readers.rows import Row, list_in
from audit_assets.readers.spans.messages import replies_in
from audit_assets.readers.values import object_at
from audit_assets.tables.vocabulary import Status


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
