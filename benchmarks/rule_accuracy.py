"""How often the first fault is the labelled one, and how many invented facts are caught, on public logs.

python -m benchmarks.rule_accuracy ../shared/corpus
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

import audit_assets
from audit_assets.rules.effects import is_write
from audit_assets.tables.expressions import is_failed

Run = dict[str, Any]
_FACTS = {"id": r"#W\d{7}|\b\d{10}\b", "price with cents": r"\$\d+\.\d\d\b", "whole price": r"\$\d{3}\b(?![.,]\d)"}


def audited(runs: list[Run], *tables: str) -> list[pl.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "runs.json")).write_text(json.dumps(runs))
        audit_assets.run(log, lake=Path(folder, "lake"))
        return [audit_assets.scan(table, lake=Path(folder, "lake")).collect() for table in tables]


def first_faults(corpus: Path) -> None:
    files = json.loads((corpus / "facts.json").read_text())["files"]
    labels = {
        str(run["task_id"]): run["agentrx_labels"]["root_cause_step"]
        for facts in files.values()
        for run in facts.get("per_session", ())
        if run.get("agentrx_labels")
    }
    runs = [run for path in sorted(corpus.glob("tau_bench/agentrx/*.json")) for run in json.loads(path.read_text())]
    runs = [run for run in runs if str(run["task_id"]) in labels and not run["reward"]]
    print(f"| Guess | Exact, of {len(labels)} | Within two steps |\n|---|---|---|")
    for name, logged in (("with", runs), ("without", [run | {"info": {}} for run in runs])):
        audits, events = audited(logged, "session_audits", "events")
        tasks = events.group_by("session_id").agg(pl.col("task_id").first())
        _score(
            f"First fault, {name} the reference actions",
            audits.join(tasks, on="session_id").select("task_id", "first_fault_index"),
            labels,
        )
    calls = events.filter(kind="tool_call")
    writes = [tool for tool in calls["name"].unique() if is_write(tool, {})]
    for name, is_it in (("First error", is_failed), ("First write", pl.col("name").is_in(writes))):
        _score(name, calls.filter(is_it).group_by("task_id").agg(pl.col("source_index").min()), labels)


def _score(name: str, guesses: pl.DataFrame, labels: dict[str, int]) -> None:
    misses = [abs(step - labels[task]) for task, step in guesses.drop_nulls().rows()]
    print(f"| {name} | {misses.count(0)} | {sum(miss <= 2 for miss in misses)} |")


def invented_facts(corpus: Path) -> None:
    """Changes the digits of one fact in one answer of each run, and counts the runs in which it is flagged."""
    runs = [run for path in sorted(corpus.glob("tau_bench/*/*.json")) for run in json.loads(path.read_text())]
    print("\n| Invented | Planted | Caught |\n|---|---|---|")
    for name, pattern in _FACTS.items():
        chance = random.Random(name)
        planted = {fake: run for run, fake in (_planted(run, pattern, chance) for run in runs) if fake}
        [facts] = audited(list(planted.values()), "facts")
        caught = planted.keys() & set(facts.filter(support="none")["fact"])
        print(f"| {name} | {len(planted)} | {len(caught) / len(planted):.0%} |")


def _planted(run: Run, pattern: str, chance: random.Random) -> tuple[Run, str | None]:
    run = json.loads(json.dumps(run))
    answers = [
        each for each in run["traj"] if each["role"] == "assistant" and re.search(pattern, each["content"] or "")
    ]
    if not answers:
        return run, None
    answer = chance.choice(answers)
    fact = chance.choice(re.findall(pattern, answer["content"]))
    fake = re.sub(r"\d", lambda _: str(chance.randint(1, 9)), fact)
    answer["content"] = answer["content"].replace(fact, fake, 1)
    return run, fake


if __name__ == "__main__":
    first_faults(Path(sys.argv[1]))
    invented_facts(Path(sys.argv[1]))
