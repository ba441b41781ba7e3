"""Builds log records in each format. Times are seconds after `START`."""

import hashlib
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 10, tzinfo=UTC)
HOUR, DAY = 3600, 86_400
MIDNIGHT = 14 * HOUR
ENVELOPE = {"event_id", "parent_id", "agent", "agent_version", "user_id", "tags", "sample_rate"}


def at(seconds):
    return START + timedelta(seconds=seconds)


def day(number):
    return START.date() + timedelta(number)


def event(event_type, t, session="s", **fields):
    envelope = {key: fields.pop(key) for key in ENVELOPE & fields.keys()}
    return {
        "session_id": session,
        "event_type": event_type,
        "timestamp": at(t).isoformat(),
        **envelope,
        "details": fields,
    }


def tool(name, t, session="s", status="SUCCESS", **fields):
    return event("TOOL_CALL_END", t, session, function=name, status=status, **fields)


def llm(t, session="s", model="gpt-4", tokens=(1000, 0), **fields):
    """At the default model and size it costs $0.03."""
    return event(
        "LLM_CALL_END", t, session, model=model, prompt_tokens=tokens[0], completion_tokens=tokens[1], **fields
    )


def hex_id(name, digits):
    return hashlib.sha256(name.encode()).hexdigest()[:digits]


def typed(attributes):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in attributes.items()]


def span(name, start, end, attributes=None, parent=None, trace="t", **more):
    return {
        "traceId": hex_id(trace, 32),
        "spanId": hex_id(name, 16),
        "parentSpanId": hex_id(parent, 16) if parent else "",
        "name": name,
        "startTimeUnixNano": str(round(at(start).timestamp() * 1e6) * 1000),
        "endTimeUnixNano": str(round(at(end).timestamp() * 1e6) * 1000),
        "attributes": typed(attributes or {}),
        **more,
    }


def request(*spans, scope="sdk", resource=None):
    scoped = {"scope": {"name": scope}, "spans": list(spans)}
    return {"resourceSpans": [{"resource": {"attributes": typed(resource or {})}, "scopeSpans": [scoped]}]}


def chat(tokens=None, model="gpt-4"):
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model} | used(tokens)


def agent(name="planner", tokens=None):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | used(tokens)


def execute(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def used(tokens):
    return {} if tokens is None else {"gen_ai.usage.input_tokens": tokens}


def claude(kind, t, message, session="c", **more):
    line = {"type": kind, "sessionId": session, "uuid": f"u{t}", "timestamp": at(t).isoformat(), "cwd": "/srv/depot"}
    return line | {"message": message, **more}


def claude_reply(t, message_id, *blocks, output=10, **more):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": output}
    message = {"id": message_id, "model": "claude-sonnet-4-5", "content": list(blocks), "usage": usage}
    return claude("assistant", t, message, **more)
