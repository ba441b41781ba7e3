"""What happens in a session of a service agent, before it is spelt as native events or as spans."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.logs.text import Writer

# The last has no known price, as in most real estates.
MODELS = (
    ("openai", "gpt-4o-2024-08-06"),
    ("openai", "gpt-4o-mini-2024-07-18"),
    ("openai", "gpt-4.1-2025-04-14"),
    ("anthropic", "claude-sonnet-4-5-20250929"),
    ("anthropic", "claude-haiku-4-5-20251001"),
    ("vllm", "in-house-8b"),
)
AGENTS = ("helpdesk", "helpdesk", "helpdesk", "billing", "billing", "trip-planner", "research", "sales")
INTENTS = ("order_status", "refund", "change_address", "complaint", "booking", "invoice", "product_question", "cancel")
TOOLS = [
    f"{verb}_{noun}"
    for verb in ("get", "search", "update", "create")
    for noun in ("order", "customer", "invoice", "ticket", "article", "booking")
]
# Below every model's long-context tier, so that a baseline needs one rate for each kind of token.
LARGEST_CONTEXT_TOKENS = 150_000


@dataclass(slots=True)
class Cast:
    session_id: str
    agent: str
    version: str
    user_id: str
    tags: dict[str, str]
    intent: str


@dataclass(slots=True)
class ModelCall:
    provider: str
    model: str
    prompt: str
    duration_ms: int
    failure: tuple[str, str] | None
    reply: str = ""
    input_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    requested: "ToolCall | None" = None


@dataclass(slots=True)
class ToolCall:
    call_id: str
    name: str
    arguments: dict[str, Any]
    duration_ms: int
    failure: tuple[str, str] | None
    result: dict[str, Any] | None


@dataclass(slots=True)
class Turn:
    question: str
    calls: list[ModelCall | ToolCall]
    answer: str


def cast(writer: Writer) -> Cast:
    user = writer.around(8_000)
    return Cast(
        session_id=writer.uuid(),
        agent=writer.choice(AGENTS),
        version=writer.choice(("2.3.1", "2.4.0", "2.4.0")),
        user_id=f"user{user}@example.org" if user % 20 == 0 else f"u-{user}",
        tags={"tenant": f"tenant-{user % 200}", "channel": writer.choice(("web", "app", "email", "voice"))},
        intent=writer.choice(INTENTS),
    )


def turns(writer: Writer) -> Iterator[Turn]:
    """An endless conversation: the caller takes as much as it wants."""
    provider, model = writer.choice(MODELS)
    context_tokens = writer.around(1_500)
    while True:
        question = writer.prose(110)
        calls: list[ModelCall | ToolCall] = []
        while True:
            prompt = writer.prose(250) if calls else question
            call = ModelCall(provider, model, prompt, writer.around(1_400), _failure(writer, 0.015))
            calls.append(call)
            if call.failure:
                continue
            call.cache_read_tokens = context_tokens // 128 * 128 if writer.chance(0.6) else 0
            call.input_tokens = context_tokens + writer.around(300)
            call.output_tokens = writer.around(120)
            context_tokens = call.input_tokens if call.input_tokens < LARGEST_CONTEXT_TOKENS else 2_000
            if len(calls) > 20 or writer.chance(0.42):
                call.reply = writer.prose(280)
                break
            call.reply, call.requested = writer.prose(70), _tool_call(writer)
            calls.append(call.requested)
        yield Turn(question, calls, call.reply)


def _tool_call(writer: Writer) -> ToolCall:
    failure = _failure(writer, 0.06)
    result = None if failure else {"items": [writer.record(5) for _ in range(writer.around(1.5))], "next": None}
    name = TOOLS[writer.around(5) % len(TOOLS)]
    return ToolCall(f"call_{writer.hex(24)}", name, writer.record(3), writer.around(250), failure, result)


def _failure(writer: Writer, share: float) -> tuple[str, str] | None:
    return writer.failure() if writer.chance(share) else None
