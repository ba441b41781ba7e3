"""The CPU time that recording an event takes, beside the OpenTelemetry SDK writing the same calls to a file.

A tool call is two events, its start and its end, and one span. CPU time counts every thread, and leaves out waiting
for a core. Other load can still double it, so the sides take turns, and each figure is the least of its rounds.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SimpleSpanProcessor

from audit_assets.recorder import Recorder

ROUNDS, SESSIONS, CALLS_PER_SESSION = 15, 30, 10
EVENTS_PER_SESSION = 2 * CALLS_PER_SESSION + 2
_SENTENCE = "The parcel left the warehouse on Monday, and should arrive within three days. "
RESULTS = {
    "small object": {"order": 5521, "status": "shipped", "note": _SENTENCE},
    "1 KB of text": _SENTENCE * 13,
    "4 KB of text": _SENTENCE * 51,
    "a field named key": {"key": "order", "note": _SENTENCE},
    "a password": {"order": 5521, "note": _SENTENCE, "password": "swordfish"},
    "a password in 4 KB": f"{_SENTENCE * 25}Your password: swordfish {_SENTENCE * 25}",
}

RunSession = Callable[[], None]
Side = Callable[[Path, Any], AbstractContextManager[RunSession]]


@contextmanager
def recording(folder: Path, result: Any, sample_rate: float = 1) -> Iterator[RunSession]:
    recorder = Recorder(folder, agent="helpdesk", sample_rate=sample_rate)

    @recorder.tool
    def lookup(order: int) -> Any:
        return result

    def run_session() -> None:
        with recorder.session(user_id="u1", tags={"team": "care"}):
            for order in range(CALLS_PER_SESSION):
                lookup(order)

    yield run_session
    recorder.close()
    if recorder.dropped_events:
        raise RuntimeError("The recorder dropped events, so its time is not comparable.")


@contextmanager
def tracing(folder: Path, result: Any, is_batched: bool = False) -> Iterator[RunSession]:
    with (folder / "spans.jsonl").open("w") as file:
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(exporter) if is_batched else SimpleSpanProcessor(exporter))
        span = provider.get_tracer("benchmark").start_as_current_span

        def run_session() -> None:
            with span("invoke_agent helpdesk", attributes={"user.id": "u1", "team": "care"}):
                for order in range(CALLS_PER_SESSION):
                    asked = {"gen_ai.tool.name": "lookup", "gen_ai.tool.call.arguments": json.dumps({"order": order})}
                    with span("execute_tool lookup", attributes=asked) as call:
                        text = result if isinstance(result, str) else json.dumps(result)
                        call.set_attribute("gen_ai.tool.call.result", text)

        yield run_session
        provider.shutdown()
    if (folder / "spans.jsonl").read_bytes().count(b"\n") != SESSIONS * (CALLS_PER_SESSION + 1):
        raise RuntimeError("The SDK dropped spans, so its time is not comparable.")


SIDES: dict[str, Side] = {
    "recorder": recording,
    "sampling 10%": partial(recording, sample_rate=0.1),
    "SDK, simple": tracing,
    "SDK, batched": partial(tracing, is_batched=True),
}


def microseconds_per_event(side: Side, result: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        with side(Path(folder), result) as run_session:
            for _ in range(SESSIONS):
                run_session()
        return (time.process_time() - started) / (SESSIONS * EVENTS_PER_SESSION) * 1e6


def main() -> None:
    print(f"{'CPU µs an event':20}" + "".join(f"{name:>14}" for name in SIDES))
    for name, result in RESULTS.items():
        rounds = [[microseconds_per_event(side, result) for side in SIDES.values()] for _ in range(ROUNDS)]
        print(f"{name:20}" + "".join(f"{min(times):14.1f}" for times in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
