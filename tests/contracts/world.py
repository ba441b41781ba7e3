"""Contracts and logs for these tests."""

import json

from tests.logs import DAY, event, tool


def contract(terms="", since="2026-03-01", agent="helpdesk"):
    return f'[[contracts]]\nagent = "{agent}"\nsince = {since}\n{terms}\n'


def session(name, t, *steps, agent="helpdesk", **envelope):
    """Each step is an event type with its fields. They come a second apart."""
    start = event("SESSION_START", t, name, agent=agent, **envelope)
    return [start, *(event(kind, t + number, name, **fields) for number, (kind, fields) in enumerate(steps, 1))]


def call(name, status="SUCCESS", **arguments):
    return "TOOL_CALL_END", {"function": name, "parameters": arguments, "status": status}


def answer(name, approved, **arguments):
    return "CONFIRMATION", {"function": name, "approved": approved, "parameters": arguments or None}


def intent(kind):
    return "INTENT_CLASSIFIED", {"intent": kind}


DONE, FAILED, END = ("TASK_COMPLETED", {}), ("TASK_FAILED", {}), ("SESSION_END", {})


def tasks(day, version, kind, failed, succeeded):
    return [
        line
        for number, outcome in enumerate([FAILED] * failed + [DONE] * succeeded)
        for line in session(
            f"{day}-{kind}-{number}", day * DAY + number * 60, intent(kind), outcome, agent_version=version
        )
    ]


def outrage(day, agent="helpdesk"):
    """Enough calls to `wipe` within an hour to raise a P0, if it is forbidden."""
    times = range(day * DAY, day * DAY + 600, 100)
    return [tool("wipe", t, f"{agent}-wipe-{t}", agent=agent) for t in times]


def breaches(audit):
    return sorted(audit.rows("findings", "session_id", "seq", "rule", "severity", category="contract"))


def published(audit, agent="helpdesk"):
    return json.loads((audit.lake / "standing.json").read_text(encoding="utf-8"))["agents"][agent]
