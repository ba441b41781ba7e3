"""Conversations whose every text can be searched for."""

import json
from datetime import UTC, datetime
from functools import lru_cache

from tests.harness import parquet_as_text
from tests.logs import START, event, llm, tool


def conversation(name, t=0, agent="shop", user=None):
    """Only its first record names the agent and the user. Its texts contain `said-<name>`."""
    said = f"said-{name}"
    return [
        event("SESSION_START", t, name, agent=agent, user_id=user),
        event("USER_MESSAGE", t + 1, name, text=f"{said} write to {name}@example.com, password=hunter2{name}"),
        llm(t + 2, name, response=said),
        tool(
            "find", t + 3, name, "FAILED", arguments={"q": said}, error=f"{said} was not found for {name}@example.com"
        ),
        tool("find", t + 4, name, arguments={"q": said}, result=f"NO STOCK {said}"),
        event("TASK_COMPLETED", t + 5, name),
    ]


def files_with(lake, text):
    """Every file of the lake that holds the text, with Parquet decoded."""
    files = (path for path in lake.rglob("*") if path.is_file())
    holding = (path for path in files if text in _decoded(path.read_bytes(), path.suffix))
    return {path.parent.relative_to(lake).as_posix() for path in holding}


@lru_cache(1000)
def _decoded(content, suffix):
    return parquet_as_text(content) if suffix == ".parquet" else content.decode()


def answers(audit):
    """What the questions say, less names that a mode or `forget` may change."""
    said = {
        "cost": audit.ask("cost", "--by", "date,agent,model"),
        "reliability": audit.ask("reliability"),
        "errors": audit.ask("errors")["by_class"],
        "support": audit.ask("support")["summary"],
    }
    # Sums in parallel differ in their last bits.
    return json.loads(json.dumps(said), parse_float=lambda digits: round(float(digits), 6))


def keep(table, from_day, section="retention"):
    """The setting under which the days before `from_day` expire."""
    age = (datetime.now(UTC).date() - START.date()).days
    return f"{section}.{table}_days = {age - from_day}\n"


def pruned(audit, settings):
    audit.configure(settings).ask("prune")
    return audit
