"""Runs the agent once on one case, in a process of its own, and serves it the mocks."""

import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from audit_assets.common.sandbox_link import LOGS, SOCKET, VARIABLE
from audit_assets.errors import AuditError
from audit_assets.releases.cases import ToolSchema
from audit_assets.releases.sandbox import agent_process
from audit_assets.releases.sandbox.logs import Event, agent_events, call_events, now
from audit_assets.releases.sandbox.mocks import Mocks, Signature

Ending = Literal["answered", "crashed", "hung", "looped"]

_LOOK_EVERY_S = 0.01
_TIME_TO_END_S = 10
_LONGEST_FOLDER = 70
_MOST_OUTPUT_BYTES = 2**20


@dataclass(frozen=True)
class Agent:
    """It has an `entry` or a `command`."""

    entry: str | None = None
    command: Sequence[str] = ()
    check: str | None = None
    time_limit_s: float = 60


@dataclass
class Attempt:
    mocks: Mocks
    seed: int = 0
    offered: Mapping[str, ToolSchema] = field(default_factory=dict)
    """The tools that an MCP client is told of."""
    started_at: str = field(default_factory=now)
    ended_at: str = ""
    ending: Ending | None = None
    answer: Any = None
    error: str | None = None
    verdict: bool | None = None
    """The check function's, with its `reason`."""
    reason: str = ""
    check_error: str | None = None
    load_error: str | None = None
    events: list[Event] = field(default_factory=list)

    def end(self, ending: Ending, error: str | None = None) -> None:
        if self.ending is None:
            self.ending, self.error, self.ended_at = ending, error, now()


class _Desk:
    """A method for each thing that the agent's processes may ask."""

    def __init__(self, attempt: Attempt, agent: Agent) -> None:
        self._attempt, self._agent, self._mocks = attempt, agent, attempt.mocks

    def job(self) -> dict[str, Any]:
        case = msgspec.to_builtins(self._mocks.case)
        job = vars(self._agent) | {"case": case, "seed": self._attempt.seed, "answer": self._attempt.answer}
        # A command's answer is checked by a second process.
        return job | ({"command": ()} if self._attempt.ending else {})

    def tools(self) -> dict[str, Any]:
        return {tool: msgspec.to_builtins(schema) for tool, schema in self._attempt.offered.items()}

    def declare(self, tool: str, signature: dict[str, Any]) -> None:
        self._mocks.signatures[tool] = Signature(**signature)

    def was_avoided(self, tool: str, fallback: str | None) -> bool:
        return self._mocks.was_avoided(tool, fallback)

    def call(self, tool: str, arguments: Any, logged: Any = None, signature: Any = None) -> dict[str, Any]:
        """A caller that has not `logged` the call itself has it logged here."""
        # Several functions may go by one name.
        if signature:
            self.declare(tool, signature)
        started_at, served = now(), self._mocks.answer(tool, arguments, logged)
        if logged is None:
            self._attempt.events += call_events(served.call, started_at)
        status_code = self._mocks.fault.status_code if self._mocks.fault and served.is_faulted else None
        stated = msgspec.structs.asdict(served.call)
        return stated | {"error_type": served.call.error_type or "ToolError", "status_code": status_code}

    def answered(self, answer: Any) -> list[dict[str, Any]]:
        self._attempt.answer = answer
        self._attempt.end("answered")
        return [msgspec.structs.asdict(served.call) for served in self._mocks.served]

    def checked(self, verdict: bool | None, reason: str) -> None:
        self._attempt.verdict, self._attempt.reason, self._attempt.check_error = verdict, reason, None

    def raised(self, stage: str, error: str) -> None:
        if stage == "loading":
            self._attempt.load_error = error
        elif self._attempt.ending:
            self._attempt.check_error = error
        self._attempt.end("crashed", error)


@contextmanager
def serving(attempt: Attempt, agent: Agent) -> Iterator[Path]:
    """Gives the attempt's folder, where its processes find the mocks and leave their logs."""
    desk, lock = _Desk(attempt, agent), threading.Lock()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            # The asker may be ended at any moment.
            with suppress(OSError, json.JSONDecodeError):
                about, fields = json.loads(self.rfile.readline())
                with lock:
                    reply = getattr(desk, about)(**fields)
                self.wfile.write(json.dumps(reply).encode() + b"\n")

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads, request_queue_size = True, 1024

    # A socket's path may have about 100 bytes.
    parent = None if len(tempfile.gettempdir()) < _LONGEST_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="sandbox-", dir=parent, ignore_cleanup_errors=True) as folder,
        Server(os.path.join(folder, SOCKET), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(_LOOK_EVERY_S,), daemon=True).start()
        try:
            yield Path(folder)
        finally:
            server.shutdown()
            attempt.events += agent_events(Path(folder, LOGS))


def run(attempt: Attempt, agent: Agent, is_stopped: threading.Event) -> Attempt:
    case = attempt.mocks.case
    with serving(attempt, agent) as folder:
        (folder / agent_process.INPUT).write_text(json.dumps({"case_id": case.case_id, "messages": case.messages}))
        attempt.check_error = "it did not finish" if agent.check and not agent.command else None
        code = _run_process(folder, attempt, agent, is_stopped)
        if agent.command and code == 0:
            attempt.answer = _tail(folder / agent_process.OUTPUT).strip()
            attempt.end("answered")
        last_words = _tail(folder / "stderr").strip().rpartition("\n")[2]
        attempt.end("crashed", f"its process ended with code {code}{f': {last_words}' if last_words else ''}")
        if agent.command and agent.check and attempt.ending == "answered":
            attempt.check_error = "it did not finish"
            _run_process(folder, attempt, agent, is_stopped)
    if attempt.load_error:
        names = " and ".join(filter(None, (agent.entry, *agent.command[:1], agent.check)))
        raise AuditError(f"Cannot load {names} from this folder: {attempt.mocks.mask(attempt.load_error)}")
    return attempt


def _run_process(folder: Path, attempt: Attempt, agent: Agent, is_stopped: threading.Event) -> int:
    inherited = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
    # MCP clients pass on little of their environment, so the server is told all that it needs.
    server = {"command": sys.executable, "args": ["-m", f"{__package__}.mcp_server", str(folder)], "env": inherited}
    own = {VARIABLE: str(folder), "AUDIT_MCP_SERVER": json.dumps(server), "PYTHONHASHSEED": str(attempt.seed)}
    with (folder / agent_process.OUTPUT).open("wb") as out, (folder / "stderr").open("wb") as err:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", agent_process.__name__],
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            env=os.environ | own,
            start_new_session=True,
        )
    deadline = time.monotonic() + agent.time_limit_s
    try:
        while process.poll() is None and not is_stopped.wait(_LOOK_EVERY_S):
            if attempt.mocks.is_looping:
                attempt.end("looped", "it was stopped after making the same call over and over")
                break
            if time.monotonic() > deadline:
                attempt.end("hung", f"it gave no answer within {agent.time_limit_s:g} s")
                break
    finally:
        try:
            process.communicate(timeout=_TIME_TO_END_S)
        except subprocess.TimeoutExpired:
            process.kill()
    return process.wait()


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MOST_OUTPUT_BYTES, 0))
        return file.read().decode(errors="replace")
