"""An attempt as one session of the native event log, with all that the agent's own recorders wrote of it."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from audit_assets.common.redaction import mask, mask_json
from audit_assets.formats.values import parsed
from audit_assets.releases.cases import Case, RecordedCall

Event = dict[str, Any]

_FRAME = ("SESSION_START", "SESSION_END", "TASK_STARTED", "HEARTBEAT")
# What the agent says of itself is no outcome, since that is what is on trial.
_CLAIMS = {"TASK_COMPLETED": "reported_success", "TASK_FAILED": "reported_failure"}
_OUTCOMES = {"success": "TASK_COMPLETED", "failure": "TASK_FAILED"}
_LONGEST_TEXT = 100_000


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()


def _event(event_type: str, timestamp: str, event_id: str | None = None, **details: Any) -> Event:
    stated = {name: _without_credentials(value) for name, value in details.items() if value is not None}
    return {"event_type": event_type, "timestamp": timestamp, "event_id": event_id or _new_id(), "details": stated}


def _new_id() -> str:
    return uuid.uuid4().hex


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict | list):
        masked = mask_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
        return parsed(masked) if len(masked) <= _LONGEST_TEXT else masked[:_LONGEST_TEXT]
    return mask(value)[:_LONGEST_TEXT] if isinstance(value, str) else value


def call_events(call: RecordedCall, started_at: str) -> list[Event]:
    status, event_id = "error" if call.is_error or call.error is not None else "ok", _new_id()
    ending = {"result": call.result, "status": status, "error": call.error, "error_type": call.error_type}
    return [
        _event("TOOL_CALL_START", started_at, event_id, function=call.tool, parameters=call.arguments),
        _event("TOOL_CALL_END", now(), event_id, function=call.tool, **ending),
    ]


def agent_events(folder: Path) -> Iterator[Event]:
    for path in sorted(folder.glob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            # The last line of a process that was killed may be torn.
            with suppress(ValueError):
                yield json.loads(line)


def details_of(events: Sequence[Event], *event_types: str) -> list[dict[str, Any]]:
    return [event["details"] for event in events if event["event_type"] in event_types]


def session_events(
    case: Case, own: Sequence[Event], span: tuple[str, str], answer: Any, envelope: Mapping[str, Any], **task: Any
) -> list[Event]:
    """`envelope` has the `session_id`, the `tags` and the `agent_version`. `task` has the `task_id` and `outcome`."""
    (started_at, ended_at), outcome, reason = span, task.pop("outcome"), task.pop("reason")
    own = sorted(own, key=lambda event: event["timestamp"])
    first = next((event for event in own if "agent" in event), {})
    tags = {key: value for each in details_of(own, "SESSION_START") for key, value in each.get("tags", {}).items()}
    start = _event("SESSION_START", started_at, tags=tags | envelope["tags"], goal=case.goal)
    events = [start, _event("TASK_STARTED", started_at, **task)]
    if not details_of(own, "USER_MESSAGE"):
        events += [_event("USER_MESSAGE", started_at, text=text) for text in case.messages]
    events += _within(own, start["event_id"])
    ended_at = max([ended_at, *(event["timestamp"] for event in own)])
    if as_text(answer) and not details_of(own, "AGENT_RESPONSE"):
        events.append(_event("AGENT_RESPONSE", ended_at, response=answer))
    if outcome in _OUTCOMES:
        events.append(_event(_OUTCOMES[outcome], ended_at, error=reason if outcome == "failure" else None, **task))
    events.append(_event("SESSION_END", ended_at))
    identity = {
        "session_id": envelope["session_id"],
        "agent": case.agent or first.get("agent"),
        "agent_version": envelope["agent_version"] or first.get("agent_version"),
    }
    # A second recorder is a subagent, and keeps its name.
    return [
        event | identity | ({"agent": event["agent"]} if event.get("agent") not in (None, first.get("agent")) else {})
        for event in events
    ]


def _within(own: Sequence[Event], start_id: str) -> Iterator[Event]:
    """However many sessions and tasks the agent opened, they are parts of the one attempt."""
    dropped = {event["event_id"] for event in own if event["event_type"] in _FRAME}
    for event in own:
        if event["event_type"] in _CLAIMS:
            event = event | {"event_type": "MILESTONE", "details": {"name": _CLAIMS[event["event_type"]]}}
        if event["event_type"] not in _FRAME:
            details = {name: value for name, value in event["details"].items() if name != "task_id"}
            moved = {"parent_id": start_id} if event.get("parent_id") in dropped else {}
            yield {name: value for name, value in event.items() if name != "user_id"} | moved | {"details": details}
