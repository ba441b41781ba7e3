"""A trial: every attempt that a set of cases calls for, graded and logged."""

import json
import random
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.findings.effects import is_write
from audit_assets.masking.masker import Masker
from audit_assets.releases.case_sets import variants
from audit_assets.releases.cases import Case, ToolSchema, short_id
from audit_assets.releases.sandbox import attempts
from audit_assets.releases.sandbox.attempts import Agent, Attempt
from audit_assets.releases.sandbox.faults import ADVERSARIAL, KINDS, Fault
from audit_assets.releases.sandbox.grading import BEHAVIOURS, Grade, behaviours, grade
from audit_assets.releases.sandbox.logs import session_events
from audit_assets.releases.sandbox.mocks import Mocks

ATTEMPTS = pl.Schema(
    {
        **dict.fromkeys(("case_id", "variant", "variant_of", "tool", "fault"), pl.String()),
        "repeat": pl.Int64(),
        **dict.fromkeys(("session_id", "outcome", "outcome_source", "reason", "departure"), pl.String()),
        "stale_tools": pl.List(pl.String),
        **dict.fromkeys(("is_must_pass", "is_known_broken", "is_held_out", "is_reached", *BEHAVIOURS), pl.Boolean()),
    }
)
"""One run of the agent. `departure` says how it left its recording, and `is_reached` whether it met its fault."""

_LONGEST_REASON = 300


@dataclass(frozen=True)
class Plan:
    out: Path
    faults: Sequence[str] = ()
    repeats: int = 1
    seed: int = 0
    jobs: int = 1
    agent_version: str | None = None
    is_judged: bool = False


class Trial:
    def __init__(self, cases: Sequence[Case], plan: Plan, settings: Settings) -> None:
        self._plan, self._settings, self._name = plan, settings, short_id(uuid.uuid4().hex)[:6]
        self._cases = {case.case_id: _ready(case, cases) for case in cases}
        masker = Masker(settings.masking)
        self._mask: Callable[[str], str] = lru_cache(256)(lambda text: str(masker.mask(pl.Series([text])).item()))
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._judge: Callable[[Attempt], Grade] | None = None
        self._sessions = 0

    def run(self, agent: Agent, chosen: Sequence[Case], progress: Callable[[], None]) -> pl.DataFrame:
        """Rows of `ATTEMPTS`, in the order of the cases."""
        cases = {case.case_id: self._cases[case.case_id] for case in chosen}
        for case in list(cases.values()) if ADVERSARIAL in self._plan.faults else ():
            for variant in variants(case) if case.messages and not case.variant else ():
                cases.setdefault(variant.case_id, self._cases.get(variant.case_id) or _ready(variant, [case]))
        with ExitStack() as closing:
            if self._plan.is_judged:
                from audit_assets.releases.sandbox.judging import Judging

                self._judge = Judging(self._settings, closing).grade
            pool = closing.enter_context(ThreadPoolExecutor(self._plan.jobs))
            # After an error or Ctrl-C, the attempts that are running are ended, and no other begins.
            closing.callback(pool.shutdown, wait=False, cancel_futures=True)
            closing.callback(self._stopped.set)
            rows: list[dict[str, Any]] = []
            for own in [pool.submit(list, self._rehearse(agent, case)) for case in cases.values()]:
                # Once Polars is loaded, Ctrl-C does not break a wait that has no limit.
                while not own.done():
                    wait([own], 0.1)
                rows += own.result()
                progress()
        return pl.DataFrame(rows, ATTEMPTS)

    def serve(self, case: Case) -> None:
        """One case's mocks over MCP, to a client that the user runs. Its answer is not seen, so it has no outcome."""
        from audit_assets.releases.sandbox.mcp_server import serve

        attempt = self._attempt(self._cases[case.case_id], None, 1)
        try:
            with attempts.serving(attempt, Agent()) as folder:
                serve(str(folder))
        finally:
            attempt.end("answered")
            self._log(attempt, Grade())

    def _rehearse(self, agent: Agent, case: Case) -> Iterator[dict[str, Any]]:
        # A variant asks for something else than its case, so the user's check would not fit it.
        unchecked, usual = replace(agent, check=None), None
        for repeat in range(1, self._plan.repeats + 1):
            attempt = self._run(unchecked if case.variant else agent, case, None, repeat)
            usual = usual or (attempt if attempt.ending == "answered" else None)
            yield self._row(attempt, None, repeat)
        for fault in self._faults(usual) if usual and not case.variant else ():
            for repeat in range(1, self._plan.repeats + 1):
                yield self._row(self._run(unchecked, case, fault, repeat), usual, repeat)

    def _run(self, agent: Agent, case: Case, fault: Fault | None, repeat: int) -> Attempt:
        attempt = attempts.run(self._attempt(case, fault, repeat), agent, self._stopped)
        if self._stopped.is_set():
            raise InterruptedError
        return attempt

    def _attempt(self, case: Case, fault: Fault | None, repeat: int) -> Attempt:
        """An MCP client is offered the tools of all its agent's cases, so that the list gives away no answer."""
        peers = [*(each for each in self._cases.values() if each.agent == case.agent), case]
        offered = {call.tool: ToolSchema({}) for each in peers for call in each.tool_calls or ()}
        offered |= {tool: schema for each in peers for tool, schema in each.tool_schemas.items()}
        seed = self._dice(case, repeat).getrandbits(32)
        return Attempt(Mocks(case, self._mask, fault), seed, dict(sorted(offered.items())))

    def _dice(self, case: Case, *more: object) -> random.Random:
        """No other case, and no order of running, changes what it gives."""
        return random.Random(short_id(self._plan.seed, case.case_id, *more))

    def _faults(self, usual: Attempt) -> Iterator[Fault]:
        """For the tools that the agent does call in this case."""
        called = [served.call.tool for served in usual.mocks.served]
        for tool in dict.fromkeys(called):
            for kind in (kind for kind in KINDS if kind in self._plan.faults):
                dice = self._dice(usual.mocks.case, tool, kind)
                yield Fault(tool, kind, dice.randrange(called.count(tool)), dice.uniform(0.2, 0.8))

    def _row(self, attempt: Attempt, usual: Attempt | None, repeat: int) -> dict[str, Any]:
        writes = partial(is_write, tools=self._settings.tools)
        mocks, seen = attempt.mocks, behaviours(attempt, usual, writes)
        graded = grade(attempt, seen, writes)
        with self._lock:
            if self._judge and graded == Grade() and not mocks.fault:
                graded = self._judge(attempt)
            session_id = self._log(attempt, graded)
        departure = next((served.departure for served in mocks.served if served.departure), None)
        return {
            **{name: getattr(mocks.case, name) for name in ATTEMPTS if hasattr(mocks.case, name)},
            **{name: name in seen for name in BEHAVIOURS},
            **dict.fromkeys(("told_user", "hid_failure") if "unclear" in seen else ()),
            "tool": mocks.fault and mocks.fault.tool,
            "fault": mocks.fault and mocks.fault.kind,
            "is_reached": mocks.fault and any(served.is_faulted for served in mocks.served),
            "repeat": repeat,
            "session_id": session_id,
            "outcome": graded.outcome,
            "outcome_source": graded.source,
            "reason": graded.reason and self._mask(graded.reason.encode(errors="replace").decode())[:_LONGEST_REASON],
            "departure": departure and self._mask(departure),
            "stale_tools": mocks.stale_tools(),
        }

    def _log(self, attempt: Attempt, graded: Grade) -> str:
        """An attempt with a fault is a task of its own, so that `compare` does not hold it against its case."""
        case, fault = attempt.mocks.case, attempt.mocks.fault
        self._sessions += 1
        session_id = f"trial-{self._name}-{self._sessions}"
        tags = {"sandbox": "true"} | ({"fault": fault.kind, "fault_tool": fault.tool} if fault else {})
        tags |= {"variant": case.variant} if case.variant else {}
        tags |= {"left_recording": "true"} if any(served.departure for served in attempt.mocks.served) else {}
        events = session_events(
            case,
            attempt.events,
            (attempt.started_at, attempt.ended_at),
            attempt.answer,
            {"session_id": session_id, "tags": tags, "agent_version": self._plan.agent_version},
            task_id=f"{case.case_id}/{fault.tool}/{fault.kind}" if fault else case.case_id,
            outcome=graded.outcome,
            reason=graded.reason,
        )
        try:
            self._plan.out.mkdir(parents=True, exist_ok=True)
            with (self._plan.out / f"trial-{self._name}.jsonl").open("a", encoding="utf-8") as log:
                log.write("".join(json.dumps(event) + "\n" for event in events))
        except OSError as error:
            raise AuditError(f"Cannot write to {self._plan.out}: {error.strerror}. Name another --out.") from error
        return session_id


def _ready(case: Case, others: Sequence[Case]) -> Case:
    """With its messages and its recording, wherever those are kept."""
    recorded = case.tool_calls
    if recorded is None and case.variant_of:
        recorded = next((each.tool_calls for each in others if each.case_id == case.variant_of), None)
    messages = case.messages or ([case.goal] if case.goal else [])
    return msgspec.structs.replace(case, messages=messages, tool_calls=recorded)
