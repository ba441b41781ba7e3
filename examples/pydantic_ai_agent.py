"""A Pydantic AI agent that exports OpenTelemetry to a file. Its test model needs no key and no network.

pip install pydantic-ai-slim opentelemetry-sdk
python examples/pydantic_ai_agent.py logs/
"""

import json
import sys
from pathlib import Path

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage

QUESTIONS = ("Where is my order?", "Has my parcel left yet?")

agent = Agent(TestModel(), name="orders", instructions="Answer questions about orders.")
lookups: list[int] = []


@agent.tool_plain
def lookup(order: int) -> str:
    """The status of an order."""
    lookups.append(order)
    if len(lookups) == 1:
        raise ModelRetry("The order service is unavailable. Try again.")
    return "shipped"


def main(logs: Path) -> None:
    logs.mkdir(parents=True, exist_ok=True)
    total = RunUsage()
    with (logs / "spans.jsonl").open("a", encoding="utf-8") as file:
        # To send spans to a Collector instead, use `OTLPSpanExporter()` here.
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider = TracerProvider(resource=Resource({"service.name": "shop", "service.version": "1.0"}))
        provider.add_span_processor(BatchSpanProcessor(exporter))
        agent.instrument = InstrumentationSettings(tracer_provider=provider)
        for question in QUESTIONS:
            total += agent.run_sync(question).usage
        provider.shutdown()
    counted = {"llm_calls": total.requests, "input_tokens": total.input_tokens, "output_tokens": total.output_tokens}
    print(json.dumps(counted))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "logs/"))
