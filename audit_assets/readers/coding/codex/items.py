"""The items of a Codex conversation, which are those of OpenAI's Responses API."""

import re
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.coding.codex.results import judge
from audit_assets.readers.coding.codex.thread import Thread
from audit_assets.readers.failures import has_error_flag, status_of
from audit_assets.readers.messages import text_of
from audit_assets.readers.record import Record
from audit_assets.readers.values import word
from audit_assets.tables.vocabulary import Kind, Status

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_SEARCHES = ("web_search_call", "tool_search_call")
_NOT_TYPED_BY_THE_USER = re.compile(
    r"\s*(# AGENTS\.md instructions|<(\w+_(context|instructions|notification)|user_(action|shell_command)"
    r"|turn_aborted|skill|recommended_plugins)[ >])"
)


def is_from_model(item: dict[str, Any]) -> bool:
    return word(item.get("type")) in (*_CALLS, *_SEARCHES, "reasoning") or word(item.get("role")) == "assistant"


class Items:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._starts: dict[str | None, Record] = {}
        self._failed: set[str | None] = set()

    def read(self, item: dict[str, Any]) -> Record | None:
        kind = word(item.get("type"))
        if kind in _CALLS:
            return self._call(item)
        if kind in _RESULTS:
            return self._result(item)
        if kind in _SEARCHES:
            query = values.text(item.get("action") or item.get("arguments"))
            return self._record(
                Kind.RETRIEVAL, name=kind.removesuffix("_call"), input=query, status=status_of(item.get("status"))
            )
        if kind == "reasoning":
            thought = text_of(item.get("content") or item.get("summary"))
            return self._record(Kind.THOUGHT, thought=thought) if thought else None
        return self._message(item) if kind == "message" else None

    def note_outcome(self, event: dict[str, Any]) -> None:
        """A patch or an MCP call fails in an event of its own, which comes before the result."""
        result = values.object_at(event, "result")
        is_mcp_error = "Err" in result or has_error_flag(values.text(result.get("Ok")))
        if is_mcp_error or event.get("success") is False or word(event.get("status")) == "failed":
            self._failed.add(values.label(event.get("call_id") or event.get("id")))

    def _record(self, kind: Kind, **fields: Any) -> Record:
        content = [fields.get(key) for key in ("input", "output", "thought", "context")]
        return self._thread.record(kind, self._thread.name(content), **fields)

    def _message(self, item: dict[str, Any]) -> Record:
        role, said = word(item.get("role")), text_of(item.get("content"))
        if role == "assistant":
            is_commentary = word(item.get("phase")) == "commentary"
            return self._record(Kind.PROGRESS if is_commentary else Kind.RESPONSE, output=said)
        if role != "user":
            return self._record(Kind.OTHER, name="system_message", context=said)
        if self._thread.subagent or _NOT_TYPED_BY_THE_USER.match(said or ""):
            return self._record(Kind.OTHER, name="injected_message", input=said)
        return self._record(Kind.USER_MESSAGE, input=said)

    def _call(self, item: dict[str, Any]) -> Record:
        call_id = values.label(item.get("call_id") or item.get("id"))
        arguments = values.arguments(item.get("arguments") or item.get("input") or item.get("action"))
        start = self._thread.record(Kind.TOOL_CALL, self._thread.name([call_id, arguments]), "start", input=arguments)
        start.name = values.label(item.get("name")) or word(item["type"]).removesuffix("_call")
        # Other providers' models reuse call ids, so the halves pair by ours.
        start.call_id = start.producer_id
        start.plan = arguments if start.name == "update_plan" else None
        self._starts[call_id] = start
        return start

    def _result(self, item: dict[str, Any]) -> Record:
        call_id, output = values.label(item.get("call_id")), item.get("output")
        if isinstance(output, dict) and "content" in output:
            self.note_outcome(output | {"call_id": call_id})
            output = output["content"]
        start = self._starts.get(call_id)
        end = self._thread.record(Kind.TOOL_CALL, f"result of {start.call_id if start else call_id}", "end")
        end.output, end.call_id = text_of(output), start.call_id if start else end.producer_id
        end.thread = start.thread if start else end.thread
        judge(end)
        if call_id in self._failed and end.status is Status.OK:
            end.status = Status.ERROR
        self._failed.discard(call_id)
        return end
