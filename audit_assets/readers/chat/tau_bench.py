"""What tau-bench's result files add to a chat transcript."""

from collections import defaultdict
from copy import copy
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.record import Record
from audit_assets.readers.values import word

_ACTION, _API_OUTPUT = "Action:", "API output: "


def describe(start: Record, info: dict[str, Any]) -> None:
    task = values.object_at(info, "task")
    start.agent = start.agent or "tau-bench"
    start.goal, start.reference_actions = values.text(task.get("instruction")), values.text(task.get("actions"))
    start.error = values.text(info.get("error"))
    # Every domain numbers its tasks from zero.
    start.case_hash = values.content_hash(start.goal) if start.goal else None


def is_crashed_trial(run: Any) -> bool:
    return isinstance(run, dict) and run.get("traj") == [] and {"task_id", "reward"} <= run.keys()


def with_tool_calls(traj: list[Any]) -> list[Any]:
    """The `react` and `act` agents write calls and results as text. Respell those as messages with tool calls."""
    is_in_text = any(
        _ACTION in _said(message, "assistant") or _said(message, "user").startswith(_API_OUTPUT) for message in traj
    )
    return [_respelt(message) for message in traj] if is_in_text else traj


def _said(message: Any, role: str) -> str:
    is_plain = isinstance(message, dict) and word(message.get("role")) == role and not message.get("tool_calls")
    return str(message["content"]) if is_plain and isinstance(message.get("content"), str) else ""


def _respelt(message: Any) -> Any:
    if (output := _said(message, "user")).startswith(_API_OUTPUT):
        return message | {"role": "tool", "content": output.removeprefix(_API_OUTPUT)}
    thought, _, stated = _said(message, "assistant").rpartition(_ACTION)
    action = values.parsed(stated.strip())
    # The benchmark runs nothing that it cannot parse: it sends that to the user.
    if not isinstance(action, dict) or not {"name", "arguments"} <= action.keys():
        return message
    reply = message | {"reasoning_content": thought.strip().removeprefix("Thought:").strip() or None}
    if action["name"] != "respond":
        return reply | {"content": None, "tool_calls": [{"function": action}]}
    arguments = action["arguments"]
    return reply | {"content": values.text(arguments.get("content") if isinstance(arguments, dict) else arguments)}


class Cases:
    """A crashed trial states only its task's number. A file is one domain, so the task's other trials tell its case."""

    def __init__(self) -> None:
        self._known: dict[str | None, str] = {}
        self._waiting: defaultdict[str | None, list[Record]] = defaultdict(list)

    def complete(self, start: Record) -> list[Record]:
        """Give `start` its case if that is known. Returns fuller copies of the earlier starts that waited for it."""
        start.case_hash = start.case_hash or self._known.get(start.task_id)
        if start.case_hash is None:
            self._waiting[start.task_id].append(copy(start))
            return []
        self._known[start.task_id] = start.case_hash
        earlier = self._waiting.pop(start.task_id, [])
        for record in earlier:
            record.case_hash = start.case_hash
        return earlier
