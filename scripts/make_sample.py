"""Writes the synthetic sample in `data/logs`: three weeks of three invented agents.

    python scripts/make_sample.py [FOLDER]

Planted in it: an outage of `order_lookup`, a worse release of `helpdesk` that loops and invents tracking numbers, a
model with no price, and bad lines.
"""

import gzip
import json
import random
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

SEED = 7
FIRST_DAY = datetime(2026, 3, 2, tzinfo=UTC)
DAYS = 21
OUTAGE = (datetime(2026, 3, 11, 13, 0, tzinfo=UTC), datetime(2026, 3, 11, 15, 30, tzinfo=UTC))
WORSE_RELEASE = datetime(2026, 3, 16, tzinfo=UTC)

# Intent: its share of sessions, the tools it needs, its feature tag, and what users say.
INTENTS = {
    "track_order": (50, ["order_lookup"], "orders", ["Where is order {order}?", "订单 {order} 到哪了？"]),
    "refund": (22, ["order_lookup", "refund"], "refunds", ["Refund order {order}. I am at {user}@example.com."]),
    "product_question": (22, ["search_docs"], "advice", ["Is the kettle dishwasher safe?", "这个水壶保修多久？"]),
    "unknown": (6, [], "advice", ["hm", "???"]),
}
ERRORS = {
    "order_lookup": [("FAILED", "Order {order} not found"), ("TIMEOUT", "no reply after 5000 ms")],
    "refund": [("FAILED", "amount must be positive"), ("FAILED", "HTTP 403: refund over limit for order {order}")],
    "search_docs": [("FAILED", "429 Too Many Requests"), ("FAILED", "检索服务超时")],
}


def arrivals(rng: random.Random, day: datetime, on_weekdays: int) -> list[datetime]:
    count = on_weekdays if day.weekday() < 5 else on_weekdays // 2
    return sorted(day + timedelta(hours=rng.triangular(6, 24, 13)) for _ in range(count))


class HelpdeskSession:
    """One conversation with the helpdesk, in the native event log."""

    def __init__(self, rng: random.Random, session_id: str, start: datetime) -> None:
        self.rng, self.session_id, self.now = rng, session_id, start
        self.is_worse = start >= WORSE_RELEASE
        self.order = rng.randint(10_000, 99_999)
        self.events: list[dict[str, Any]] = []

    def log(self, event_type: str, after_s: float = 0.05, **details: Any) -> None:
        self.now += timedelta(seconds=after_s)
        self.events.append(
            {
                "session_id": self.session_id,
                "event_id": f"e{len(self.events) + 1}",
                "event_type": event_type,
                "timestamp": self.now.isoformat(timespec="milliseconds"),
                "details": details,
            }
        )

    def play(self) -> list[dict[str, Any]]:
        rng, user = self.rng, f"u{int(self.rng.paretovariate(0.25)) % 900}"
        [intent] = rng.choices(list(INTENTS), [share for share, *_ in INTENTS.values()])
        _, tools, feature, phrases = INTENTS[intent]
        self.log("SESSION_START", user_input=rng.choice(phrases).format(order=self.order, user=user))
        tags = {"project": rng.choice(["web", "web", "mobile"]), "feature": feature}
        version = "1.5.0" if self.is_worse else "1.4.0"
        self.events[0] |= {"agent": "helpdesk", "agent_version": version, "user_id": user, "tags": tags}
        self.log("INTENT_CLASSIFIED", 0.2, intent=intent, confidence=round(rng.uniform(0.6, 0.99), 2))
        if intent == "refund":
            self.log("PROGRESS", text="Checking your order.")
        has_worked = bool(tools) and all(self.use(tool) for tool in tools)
        if has_worked and intent == "track_order" and self.is_worse and self.order % 12 == 0:
            self.loop()
        self.call_model()
        self.conclude(intent, has_worked and rng.random() > (0.14 if self.is_worse else 0.04))
        return self.events

    def call_model(self) -> None:
        rng = self.rng
        if rng.random() < 0.01:
            self.log(
                "LLM_CALL_END", 0.3, model="gpt-4.1", status="FAILED", error="HTTP 429: rate limit", duration_ms=300
            )
        took, prompt = rng.lognormvariate(0.4, 0.4), rng.randint(1800, 2600) + (1500 if self.is_worse else 0)
        usage = {
            "prompt_tokens": prompt,
            "cached_tokens": rng.choice([0, 1024]),
            "completion_tokens": rng.randint(40, 300),
        }
        self.log(
            "LLM_CALL_END", took + 0.01, model="gpt-4.1", status="SUCCESS", duration_ms=round(took * 1000), **usage
        )

    def use(self, tool: str) -> bool:
        self.call_model()
        if any(self.attempt(tool) for _ in range(2)):
            if tool == "order_lookup":
                self.log("MILESTONE", name="order_found")
            return True
        self.log("FALLBACK", function=tool, reason="used the standard apology")
        return False

    def loop(self) -> None:
        usage = {"model": "gpt-4.1", "prompt_tokens": 3900, "completion_tokens": 40, "status": "SUCCESS"}
        for _ in range(3):
            self.log("LLM_CALL_END", 1.3, duration_ms=1200, thought="I should look the order up to be sure.", **usage)
            self.log("TOOL_CALL_START", function="order_lookup", kwargs=self.arguments("order_lookup"))
            self.log("TOOL_CALL_END", 0.25, function="order_lookup", duration_ms=250, **self.success("order_lookup"))

    def arguments(self, tool: str) -> dict[str, Any]:
        return {"query": "kettle care and warranty"} if tool == "search_docs" else {"order": self.order}

    def success(self, tool: str) -> dict[str, Any]:
        results = {
            "order_lookup": {"order": self.order, "state": "shipped", "tracking": f"TR{self.order * 37}"},
            "refund": {"order": self.order, "state": "refunded"},
            "search_docs": {"text": "Wash the kettle by hand. Its warranty lasts 730 days."},
        }
        return {"status": "SUCCESS", "result": results[tool]}

    def answer(self, intent: str) -> str:
        is_invented = self.is_worse and self.order % 9 == 1
        tracking = self.order * (41 if is_invented else 37)
        return {
            "track_order": f"Order {self.order} is on its way. Track it with TR{tracking}.",
            "refund": f"Order {self.order} is refunded.",
            "product_question": "Please wash it by hand. The warranty lasts 730 days.",
        }[intent]

    def attempt(self, tool: str) -> bool:
        rng = self.rng
        self.log("TOOL_CALL_START", function=tool, kwargs=self.arguments(tool))
        is_cached = tool == "search_docs" and rng.random() < 0.3
        took = 0.004 if is_cached else rng.lognormvariate(0.8 if tool == "refund" else -1.4, 0.5)
        result = self.success(tool)
        if tool == "order_lookup" and OUTAGE[0] <= self.now < OUTAGE[1]:
            result = {"status": "FAILED", "error": f"503 Service Unavailable (request r-{rng.getrandbits(24):06x}1)"}
        elif not is_cached and rng.random() < (0.25 if self.is_worse and tool == "refund" else 0.02):
            status, message = rng.choice(ERRORS[tool])
            result, took = (
                {"status": status, "error": message.format(order=self.order)},
                5 if status == "TIMEOUT" else took,
            )
        self.log("TOOL_CALL_END", took, function=tool, duration_ms=round(took * 1000), cache_hit=is_cached, **result)
        return "result" in result

    def conclude(self, intent: str, is_success: bool) -> None:
        self.log("AGENT_RESPONSE", response=self.answer(intent) if is_success else "Sorry, I could not do that.")
        if not is_success and self.rng.random() < 0.6:
            self.log("HUMAN_HANDOFF", 2)
        self.log("TASK_COMPLETED" if is_success else "TASK_FAILED")
        if is_success and intent == "refund":
            self.log("MEASURE", name="refunded_usd", value=self.rng.randint(8, 120))
        if self.rng.random() < 0.3:
            self.log("USER_FEEDBACK", 9, rating="up" if self.rng.random() < (0.9 if is_success else 0.2) else "down")
        self.log("SESSION_END", 1)


def helpdesk_lines(rng: random.Random, day: datetime) -> list[str]:
    starts = arrivals(rng, day, 70)
    events = [
        event
        for number, start in enumerate(starts, 1)
        for event in HelpdeskSession(rng, f"hd-{day:%m%d}-{number:03}", start).play()
    ]
    lines = [json.dumps(event, ensure_ascii=False) for event in sorted(events, key=lambda event: event["timestamp"])]
    if day.day == 5:
        lines.insert(40, "WARNING:root:log buffer flushed early")
        lines.insert(90, json.dumps({"session_id": "hd-0305-900", "event_type": "SESSION_START", "timestamp": "soon"}))
    if day.day == 19:
        lines.append(lines[-1][:60])
    return lines


class SeededIds(IdGenerator):
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def generate_span_id(self) -> int:
        return self.rng.getrandbits(64)

    def generate_trace_id(self) -> int:
        return self.rng.getrandbits(128)


class TripPlanner:
    """An agent instrumented with the OpenTelemetry SDK. Its logs state no outcome: `audit.toml` defines one."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.now, self.exporter = rng, FIRST_DAY, InMemorySpanExporter()
        resource = Resource({"service.name": "trip-planner", "service.version": "0.9.2", "project": "travel"})
        provider = TracerProvider(ALWAYS_ON, resource, id_generator=SeededIds(rng))
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("trip_planner")

    def spans_of(self, day: datetime) -> tuple[ReadableSpan, ...]:
        self.exporter.clear()
        for number, start in enumerate(arrivals(self.rng, day, 16), 1):
            user = f"t{self.rng.randint(1, 400)}"
            self.run(f"trip-{day:%m%d}-{number:02}", user, start, "book_trip", ["search_flights", "book"])
            if self.rng.random() < 0.1:
                later = start + timedelta(minutes=self.rng.randint(20, 300))
                self.run(f"trip-{day:%m%d}-{number:02}b", user, later, "cancel_trip", ["cancel_booking"])
        return self.exporter.get_finished_spans()

    def run(self, session_id: str, user: str, start: datetime, intent: str, tools: list[str]) -> None:
        self.now = start
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "trip-planner", "user.id": user}
        attributes |= {"gen_ai.conversation.id": session_id, "intent": intent, "feature": "trips"}
        root = self.tracer.start_span("invoke_agent trip-planner", attributes=attributes, start_time=self.clock(0))
        with trace.use_span(root):
            tokens = self.chat()
            for tool in tools:
                if not (self.tool(tool) or self.tool(tool)):
                    break
                tokens += self.chat()
        # Like many frameworks, it repeats its children's usage.
        root.set_attribute("gen_ai.usage.input_tokens", tokens)
        root.end(self.clock(0.1))

    def chat(self) -> int:
        tokens = self.rng.randint(5000, 9000)
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": "claude-sonnet-4-5-20250929",
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.cache_read.input_tokens": 4000,
            "gen_ai.usage.output_tokens": self.rng.randint(150, 700),
        }
        span = self.tracer.start_span("chat", attributes=attributes, start_time=self.clock(0.01))
        span.end(self.clock(self.rng.lognormvariate(1.5, 0.4)))
        return tokens

    def tool(self, name: str) -> bool:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        span = self.tracer.start_span(f"execute_tool {name}", attributes=attributes, start_time=self.clock(0.01))
        has_failed = self.rng.random() < 0.04
        if has_failed:
            span.set_attribute("error.type", "TimeoutError")
            span.set_status(trace.StatusCode.ERROR, f"supplier {self.rng.randint(1, 40)} timed out")
        span.end(self.clock(self.rng.lognormvariate(0.5, 0.6)))
        return not has_failed

    def clock(self, advance_s: float) -> int:
        self.now += timedelta(seconds=advance_s)
        return round(self.now.timestamp() * 1000) * 1_000_000


def otlp_line(spans: tuple[ReadableSpan, ...]) -> str:
    """OTLP/JSON differs from protobuf's own JSON in its hex ids and numeric enums."""
    request = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for encoded, span in zip(request["resourceSpans"][0]["scopeSpans"][0]["spans"], spans, strict=True):
        assert span.context
        encoded |= {"traceId": f"{span.context.trace_id:032x}", "spanId": f"{span.context.span_id:016x}"}
        if span.parent:
            encoded["parentSpanId"] = f"{span.parent.span_id:016x}"
    return json.dumps(request)


def invoice_runs(rng: random.Random, day: datetime) -> Iterator[str]:
    """A nightly evaluation of an agent on a team's own model, as chat transcripts."""
    for task in range(1, 7):
        at = day + timedelta(hours=2, minutes=task)
        usage = {"prompt_tokens": rng.randint(700, 900), "completion_tokens": rng.randint(20, 60)}
        call = {"id": "call_1", "function": {"name": "read_invoice", "arguments": json.dumps({"invoice": task})}}
        messages: list[dict[str, Any]] = [
            {"role": "user", "content": f"Does invoice {task} match its order?"},
            {"role": "assistant", "content": None, "tool_calls": [call], "usage": usage},
            {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"total": 100 + task})},
            {"role": "assistant", "content": "Yes, it matches.", "usage": usage},
        ]
        for message in messages:
            at += timedelta(milliseconds=rng.randint(300, 2000))
            message["timestamp"] = at.isoformat()
        run = {"session_id": f"inv-{day:%m%d}-{task}", "agent": "invoice-checker", "model": "ledger-7b"}
        reward = float(rng.random() > task * 0.05)
        yield json.dumps(run | {"task_id": f"invoice-{task}", "reward": reward, "messages": messages})


def sample_files() -> dict[str, list[str]]:
    rng = random.Random(SEED)
    planner = TripPlanner(rng)
    files: dict[str, list[str]] = defaultdict(list)
    for day in (FIRST_DAY + timedelta(days) for days in range(DAYS)):
        # As log rotation leaves them: all but the latest are compressed.
        is_latest = day == FIRST_DAY + timedelta(DAYS - 1)
        files[f"helpdesk/{day:%Y-%m-%d}.jsonl{'' if is_latest else '.gz'}"] = helpdesk_lines(rng, day)
        files[f"trip-planner/traces-{day:%Y-%m-%d}.json.gz"] = [otlp_line(planner.spans_of(day))]
        files["invoice-checker/nightly.jsonl"] += invoice_runs(rng, day)
    files["helpdesk/NOTES.txt"] = ["These logs are synthetic. This file is not a log, so a run skips it."]
    return files


def write_sample(folder: Path) -> None:
    files = sample_files()
    for agent in {name.partition("/")[0] for name in files}:
        shutil.rmtree(folder / agent, ignore_errors=True)
        (folder / agent).mkdir(parents=True)
    for name, lines in files.items():
        content = "".join(f"{line}\n" for line in lines).encode()
        (folder / name).write_bytes(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "data" / "logs")
