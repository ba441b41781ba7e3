"""Reads what a recorder wrote, and runs agents in processes of their own."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
_PRELUDE = """
import os, signal, sys
from audit_assets.recorder import Detail, Recorder
recorder = Recorder(sys.argv[1], agent="helpdesk")

@recorder.tool
def lookup(order):
    if order is None:
        raise LookupError("no such order")
    return order

def pause(word="paused"):
    print(word, flush=True)
    sys.stdin.readline()
"""


def logged(audit, event_type=None):
    """The events in the logs proper, with their details beside the envelope. Every line must be strict JSON."""
    lines = [line for path in sorted(audit.logs.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    events = [json.loads(line.decode(), parse_constant=_refuse) for line in lines if line.strip()]
    return [event["details"] | event for event in events if event_type in (None, event["event_type"])]


def _refuse(constant):
    raise ValueError(constant)


@contextlib.contextmanager
def agent(logs, code):
    """A process that has run up to its first `pause()`. It is killed with the end of the block."""
    command = [sys.executable, "-S", "-c", _PRELUDE + textwrap.dedent(code), logs]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=ENVIRONMENT, text=True, **pipes) as process:
        try:
            process.said = process.stdout.readline().strip()
            assert process.said, process.stderr.read()
            yield process
        finally:
            process.kill()


def finish(process):
    """Let it run to its end. Gives what it wrote to stderr."""
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return errors


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], env=ENVIRONMENT, text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
