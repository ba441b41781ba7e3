"""Turns a list of chat messages into the records of one session."""

import re
from dataclasses import dataclass, field
from typing import Any

from audit_assets.formats import values
from audit_assets.formats.failures import infer_status, status_of
from audit_assets.formats.fields import field_of, note
from audit_assets.formats.messages import Parts, ToolCall, ToolResult, content_of, parts_of, text_of, unread_tool_blocks
from audit_assets.formats.record import Phase, Record
from audit_assets.formats.responses import USAGE_KEYS, read_response
from audit_assets.formats.usage import set_usage
from audit_assets.tables.vocabulary import IdKind, Kind, Status

ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_is_role = re.compile(r"[a-z_-]{1,30}").fullmatch
_COMMAND_BLOCK = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and not {"content", "tool_calls", "parts"}.isdisjoint(value)


def role_of(message: dict[str, Any]) -> str:
    # OpenAI's Responses API gives its items a type in place of a role.
    kind = values.word(message.get("type"))
    if kind in ("function_call", "reasoning") or values.word(message.get("object")) == "response":
        return "assistant"
    if kind == "function_call_output":
        return "user"
    if not isinstance(message.get("role"), str):
        raise ValueError("a message has no role")
    role: str = message["role"].lower()
    # An event is named for its role, and masking would not know a key once it is in lower case.
    return ROLES.get(role, role) if _is_role(role) else "other"


def response_of(message: dict[str, Any]) -> dict[str, Any]:
    """The provider's response where it was stored beside the message, else the message itself."""
    response = (message.get("extra") or {}).get("response")
    return response if isinstance(response, dict) else message


def time_of(message: dict[str, Any]) -> int | None:
    stated = (message.get("extra") or {}).get("timestamp") or message.get("timestamp") or message.get("created_at")
    try:
        return values.timestamp(stated or response_of(message).get("created"))
    except ValueError as error:
        raise ValueError(f"a message's time {error}") from None


@dataclass
class Conversation:
    """Reads messages in order. Each message of the assistant is one model call."""

    session_id: str
    model: str | None = None
    has_commands_in_text: bool = False
    """The agent writes its command in a code block, and gets the result as the user's next message."""
    first_position: int = 0

    _index: int = 0
    _history: str = ""
    _records: list[Record] = field(default_factory=list)
    _waiting: list[tuple[ToolCall, str]] = field(default_factory=list)

    def read(self, message: dict[str, Any]) -> list[Record]:
        role, parts, ts = role_of(message), parts_of(message), time_of(message)
        self._index += 1
        # A message is identified by all that led to it, so a log that repeats the history adds nothing.
        self._history = values.content_hash([self._history, role, content_of(message), repr(parts.calls), ts])
        self._records = []
        for kind in unread_tool_blocks(message):
            note(f"a {kind} block", "was passed over, and is in no tool call")
        if role == "assistant":
            self._from_assistant(message, parts)
        elif role == "tool" and not parts.results:
            call_id = values.label(message.get("tool_call_id") or message.get("id"))
            self._add_result(ToolResult(call_id, text_of(message.get("content")), _stated_failure(message)), message)
        elif role in ("user", "tool", "exit"):
            self._from_user(message, parts, role)
        else:
            self._add(Kind.OTHER, name=f"{role}_message", context=parts.text)
        for record in self._records:
            record.ts = ts
        return self._records

    def _from_assistant(self, message: dict[str, Any], parts: Parts) -> None:
        self._waiting = [] if self.has_commands_in_text else self._waiting
        calls = parts.calls or self._commands(message, parts.text)
        model_call = self._add_model_call(message)
        model_call.thought = parts.thought
        if calls:
            model_call.output = parts.text
        elif parts.text:
            self._add(Kind.RESPONSE, output=parts.text, producer_parent_id=model_call.producer_id)
        for call in calls:
            start = self._add(Kind.TOOL_CALL, "start", name=call.name, input=call.arguments)
            # Producers reuse call ids within a run, so each call gets one of ours.
            start.call_id, start.producer_parent_id = start.producer_id, model_call.producer_id
            self._waiting.append((call, str(start.call_id)))

    def _add_model_call(self, message: dict[str, Any]) -> Record:
        response = response_of(message)
        model = values.label(response.get("model")) or self.model
        call = self._add(Kind.LLM_CALL, name=model, model=model, status=Status.OK, operation="chat")
        call.reported_cost_usd = field_of(message.get("extra") or message, "cost", values.number)
        usage = next(filter(None, (values.object_at(response, key) for key in reversed(USAGE_KEYS))), None)
        set_usage(call, usage or {key: stated for key, stated in response.items() if key.endswith("_tokens")})
        read_response(call, response)
        return call

    def _commands(self, message: dict[str, Any], said: str | None) -> list[ToolCall]:
        if not self.has_commands_in_text:
            return []
        actions = (message.get("extra") or {}).get("actions")
        if actions is None:
            # The agent runs nothing unless there is exactly one block.
            blocks = _COMMAND_BLOCK.findall(said or "")
            actions = [{"command": blocks[0].strip()}] if len(blocks) == 1 else []
        return [ToolCall(None, "bash", values.to_json({"command": action.get("command")})) for action in actions]

    def _from_user(self, message: dict[str, Any], parts: Parts, role: str) -> None:
        if response_of(message) is not message:
            # A reply that could not be parsed is billed all the same, and is stored on the complaint about it.
            self._add_model_call(message)
        for result in parts.results:
            self._add_result(result, message)
        was_submitted = values.word((message.get("extra") or {}).get("exit_status")) == "submitted"
        if self.has_commands_in_text and self._waiting and not parts.results and (role == "user" or was_submitted):
            self._add_result(ToolResult(None, parts.text, False if was_submitted else None), message)
        elif role == "exit" or (self.has_commands_in_text and self._index > 2):
            self._add(Kind.OTHER, name=f"{role}_message", input=parts.text)
        elif parts.text or not parts.results:
            self._add(Kind.USER_MESSAGE, input=parts.text)

    def _add_result(self, result: ToolResult, message: dict[str, Any]) -> None:
        name = result.tool or values.label(message.get("name"))
        end = self._add(Kind.TOOL_CALL, "end", name=name, output=result.output)
        end.call_id = self._claim(result.id, name) or end.producer_id
        if result.is_error is None:
            infer_status(end, (message.get("extra") or {}).get("returncode"))
        else:
            end.status = Status.ERROR if result.is_error else Status.OK

    def _claim(self, call_id: str | None, name: str | None) -> str | None:
        """The waiting call that a result answers: by id, else the first of that tool, else the first."""
        candidates = (
            [waiting for waiting in self._waiting if call_id and waiting[0].id == call_id]
            or [waiting for waiting in self._waiting if name and waiting[0].name == name]
            or [waiting for waiting in self._waiting if not (call_id and waiting[0].id)]
        )
        if not candidates:
            return None
        self._waiting.remove(candidates[0])
        return candidates[0][1]

    def _add(self, kind: Kind, phase: Phase | None = None, **fields: Any) -> Record:
        own_id = f"{self._history}.{len(self._records)}"
        record = Record(f"{self.session_id}\t{own_id}", kind, phase, self.session_id, producer_id=own_id, **fields)
        record.position = self.first_position + self._index * 1000 + len(self._records)
        record.source_index, record.id_kind = self._index, IdKind.CONTENT
        self._records.append(record)
        return record


def _stated_failure(message: dict[str, Any]) -> bool | None:
    if (flagged := values.flag_if_any(message.get("is_error", message.get("error")))) is not None:
        return flagged
    status = status_of(message.get("status"))
    return None if status is None else status is not Status.OK
