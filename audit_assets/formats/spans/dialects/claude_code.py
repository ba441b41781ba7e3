"""Claude Code's own telemetry. Its log events and its spans describe the same calls, in the same undotted attributes.

A tool has a span that is only its start, and beneath it one for the permission and one for the execution.
"""

from typing import Any

from audit_assets.formats import claude_code as transcripts
from audit_assets.formats import values
from audit_assets.formats.fields import FieldMap, field_of
from audit_assets.formats.record import Record
from audit_assets.formats.usage import set_options, set_usage
from audit_assets.formats.values import label
from audit_assets.tables.vocabulary import REJECTED, Convention, Kind, Status

SPAN_TYPE = "span.type"
PREFIX = "claude_code."
PROMPT = "claude_code.user_prompt"
_KINDS = {
    **dict.fromkeys(("llm_request", "api_request", "api_error"), Kind.LLM_CALL),
    **dict.fromkeys(("tool", "tool.execution", "tool_result"), Kind.TOOL_CALL),
    **dict.fromkeys(("tool.blocked_on_user", "tool_decision"), Kind.CONFIRMATION),
    "interaction": Kind.AGENT,
    "user_prompt": Kind.USER_MESSAGE,
    "assistant_response": Kind.RESPONSE,
    "compaction": Kind.COMPACTION,
}


def _said(text: Any) -> str | None:
    return None if text == "<REDACTED>" else values.text(text)


_FIELDS = FieldMap(
    # `user.id` names only the installation.
    user_id=(label, "user.account_uuid"),
    subagent=(label, "agent_id agent.name"),
    input=(_said, "prompt user_prompt"),
    output=(_said, "response"),
    error=(values.text, "error"),
    error_type=(label, "error_type error_class status_code"),
    time_to_first_token_ms=(values.duration_ms, "ttft_ms"),
    context_tokens=(values.count, "pre_tokens"),
)
_TOOL_FIELDS = _FIELDS.extended(
    name=(label, "tool_name"), call_id=(label, "tool_use_id"), input=(values.arguments, "tool_input tool_parameters")
)
_TEXTS = ("prompt", "prompt_text", "user_prompt", "response", "tool_input", "tool_parameters", "error", "agent.name")


def is_event(name: str, attributes: dict[str, Any]) -> bool:
    """Its other events are about hooks, plugins and settings."""
    return name.startswith(PREFIX) and _kind(name, attributes) is not Kind.OTHER


def _kind(name: str, attributes: dict[str, Any]) -> Kind:
    kind = _KINDS.get(name.removeprefix(PREFIX), Kind.OTHER)
    if kind is not Kind.CONFIRMATION:
        return kind
    # A tool that was refused has no result.
    if attributes.get("decision") == "reject":
        return Kind.TOOL_CALL
    return kind if _is_by_a_person(attributes) else Kind.OTHER


def _is_by_a_person(decision: dict[str, Any]) -> bool:
    return str(decision.get("source")).startswith("user")


def restated(attributes: dict[str, Any], span_name: str | None) -> dict[str, Any]:
    """Undotted, each attribute would be a tag."""
    if not str(span_name).startswith(PREFIX):
        return attributes
    return {key if "." in key else PREFIX + key: value for key, value in attributes.items() if key not in _TEXTS}


def complete(record: Record, attributes: dict[str, Any], span_name: str | None) -> None:
    if not span_name or not span_name.startswith(PREFIX):
        return
    record.kind = _kind(span_name, attributes)
    (_TOOL_FIELDS if record.kind in (Kind.TOOL_CALL, Kind.CONFIRMATION) else _FIELDS).fill(record, attributes)
    is_refused = attributes.get("decision") == "reject"
    if is_refused or span_name.endswith("api_error") or values.flag(attributes.get("success")) is False:
        record.status = Status.ERROR
    if is_refused:
        record.error_type = REJECTED if _is_by_a_person(attributes) else "permission_denied"

    if record.kind is Kind.LLM_CALL:
        record.model, record.operation = record.model or label(attributes.get("model")), "chat"
        record.reported_cost_usd = field_of(attributes, "cost_usd", values.number) or None
        record.retry_count = (field_of(attributes, "attempt", values.count) or 1) - 1 or None
        set_usage(record, {key: attributes[key] for key in attributes if key.endswith("_tokens") and "." not in key})
        set_options(record, attributes)
        record.convention = int(Convention.CACHE_APART | Convention.NO_CACHE_LIFETIME)
        _identify(record, attributes.get("request_id"))
        failure = f"{transcripts.LAST_ATTEMPT} {record.session_id}"
        record.request_id = failure if record.status is Status.ERROR else label(attributes.get("request_id"))
    elif record.kind in (Kind.USER_MESSAGE, Kind.AGENT):
        record.request_id = f"{transcripts.PROMPT} {record.session_id}"
    elif span_name == f"{PREFIX}tool":
        record.phase, record.status = "start", None
    elif record.kind is not Kind.OTHER and span_name.startswith(f"{PREFIX}tool"):
        record.name = label(attributes.get("tool_name"))
        record.phase = "end" if record.kind is Kind.TOOL_CALL else None
        _identify(record, record.call_id)


def _identify(record: Record, own_id: Any) -> None:
    """Makes an event and a span copies of one another. A gateway may reuse an id in another trace."""
    if own_id:
        record.identity = f"{record.thread}\t{record.kind}\t{own_id}"
