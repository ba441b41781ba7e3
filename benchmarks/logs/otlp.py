"""OTLP JSON as the Collector's file exporter writes it: a trace for each turn, in two attribute conventions."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from benchmarks.logs import story, timeline
from benchmarks.logs.text import Writer

Attributes = dict[str, str | int | float]
Convention = Callable[[story.ModelCall | story.ToolCall], Attributes]

OPENING, CLOSING = b'{"resourceSpans":[', b"]}"


def busy_day(writer: Writer, day: date, spans: int) -> Iterator[bytes]:
    """A request on each line. An exporter that retries sends a whole batch again."""
    return (OPENING + batch + CLOSING for batch in timeline.with_resends(_batches(writer, day, spans), writer))


def _batches(writer: Writer, day: date, spans: int) -> Iterator[bytes]:
    ended = timeline.interleaved(partial(_session, writer), day, spans)
    while batch := [Raw(span) for span in islice(ended, min(writer.around(40), 512))]:
        resource: Attributes = {
            "service.name": "agent-gateway",
            "service.version": "2.4.0",
            "deployment.environment.name": "production",
            "host.name": f"gateway-{writer.below(12)}",
            "telemetry.sdk.language": "python",
        }
        scoped = {"scope": {"name": "gateway.tracing", "version": "1.8.0"}, "spans": batch}
        yield encode({"resource": {"attributes": _key_values(resource)}, "scopeSpans": [scoped]})


def _session(writer: Writer, now_ms: int) -> Iterator[timeline.Timed]:
    cast = story.cast(writer)
    convention = _open_inference if cast.agent in ("research", "sales") else _gen_ai
    for turn in islice(story.turns(writer), min(writer.around(2), 20)):
        trace_id, root_id, started_ms = writer.hex(32), writer.hex(16), now_ms
        for call in turn.calls:
            span_id, start_ms, now_ms = writer.hex(16), now_ms + 5, now_ms + 5 + call.duration_ms
            name = f"chat {call.model}" if isinstance(call, story.ModelCall) else f"execute_tool {call.name}"
            yield _span((trace_id, span_id, root_id), name, start_ms, now_ms, convention(call), call.failure)
            if isinstance(call, story.ToolCall) and writer.chance(0.5):
                yield _span((trace_id, writer.hex(16), span_id), "GET", start_ms, now_ms, _http(writer))
        root = _agent(cast, turn, convention)
        yield _span((trace_id, root_id, ""), f"invoke_agent {cast.agent}", started_ms, now_ms + 5, root)
        now_ms += writer.around(15_000)


def _span(
    ids: tuple[str, str, str],
    name: str,
    start_ms: int,
    end_ms: int,
    attributes: Attributes,
    failure: tuple[str, str] | None = None,
) -> timeline.Timed:
    span: dict[str, Any] = {
        **dict(zip(("traceId", "spanId", "parentSpanId"), ids, strict=True)),
        "name": name,
        "kind": 1,
        "startTimeUnixNano": f"{start_ms}000000",
        "endTimeUnixNano": f"{end_ms}000000",
        "attributes": _key_values(attributes | {"error.type": failure[0]} if failure else attributes),
        "status": {"code": 2, "message": failure[1]} if failure else {},
    }
    return end_ms, encode(span)


def _key_values(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: str | int | float) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    return {"intValue": str(value)} if isinstance(value, int) else {"doubleValue": value}


def _json(value: Any) -> str:
    return encode(value).decode()


def _agent(cast: story.Cast, turn: story.Turn, convention: Convention) -> Attributes:
    shared: Attributes = {"user.id": cast.user_id, "intent": cast.intent}
    shared |= {f"app.{key}": value for key, value in cast.tags.items()}
    if convention is _gen_ai:
        return shared | {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": cast.agent,
            "gen_ai.conversation.id": cast.session_id,
        }
    return shared | {
        "openinference.span.kind": "AGENT",
        "agent.name": cast.agent,
        "session.id": cast.session_id,
        "input.value": turn.question,
        "output.value": turn.answer,
    }


def _http(writer: Writer) -> Attributes:
    url = f"https://api.example.com/v2/{writer.word()}/{writer.hex(12)}"
    return {"http.request.method": "GET", "url.full": url, "http.response.status_code": 200}


def _gen_ai(call: story.ModelCall | story.ToolCall) -> Attributes:
    if isinstance(call, story.ToolCall):
        asked: Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.call.arguments": _json(call.arguments),
        }
        return asked if call.failure else asked | {"gen_ai.tool.call.result": _json(call.result)}
    asked = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        "gen_ai.request.temperature": 0.2,
        "gen_ai.input.messages": _json([{"role": "user", "parts": [{"type": "text", "content": call.prompt}]}]),
    }
    if call.failure:
        return asked
    parts: list[dict[str, Any]] = [{"type": "text", "content": call.reply}]
    if tool := call.requested:
        parts.append({"type": "tool_call", "id": tool.call_id, "name": tool.name, "arguments": tool.arguments})
    return asked | {
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": call.cache_read_tokens,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "gen_ai.output.messages": _json([{"role": "assistant", "parts": parts}]),
    }


def _open_inference(call: story.ModelCall | story.ToolCall) -> Attributes:
    if isinstance(call, story.ToolCall):
        asked: Attributes = {
            "openinference.span.kind": "TOOL",
            "tool.name": call.name,
            "input.value": _json(call.arguments),
        }
        return asked if call.failure else asked | {"output.value": _json(call.result)}
    asked = {
        "openinference.span.kind": "LLM",
        "llm.provider": call.provider,
        "llm.model_name": call.model,
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": call.prompt,
    }
    if call.failure:
        return asked
    return asked | {
        "llm.token_count.prompt": call.input_tokens,
        "llm.token_count.prompt_details.cache_read": call.cache_read_tokens,
        "llm.token_count.completion": call.output_tokens,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": call.reply,
    }
