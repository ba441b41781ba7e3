"""The programs that are timed, each with its set-up and its totals."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from benchmarks import totals
from benchmarks.measure import BenchmarkError, Measurement, ToolMissingError, measure
from benchmarks.totals import Totals
from benchmarks.workspace import Workspace, remove, say

CCUSAGE_VERSION = "20.0.24"
_AGENT_AUDIT = Path(sys.executable).with_name("agent-audit")
_PROJECT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Side:
    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    prepare: Callable[[], object] = lambda: None
    """Comes before each run, and is not timed."""
    totals: Callable[[str], Totals] = lambda _printed: {}
    expected: Totals = field(default_factory=dict)

    def run(self, space: Workspace) -> Measurement:
        self.prepare()
        # Else this run would pay for writing out what the last one left in the page cache.
        os.sync()
        # The user's own settings and credentials stay out, and the scratch folder has no `audit.toml`.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AUDIT_", "AWS_"))}
        # An installed program does not compile Polars and itself each time it starts.
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        return measure(self.command, {**inherited, **self.environment}, space.scratch, space.timeout_s)

    def checked_run(self, space: Workspace) -> Measurement:
        measurement = self.run(space)
        totals.assert_agree(self.totals(measurement.stdout), self.expected)
        return measurement


def agent_audit(*arguments: str | Path) -> Side:
    return Side("agent-audit", [_AGENT_AUDIT, *arguments])


def first_run(lake: Path, sources: Sequence[Path | str], expected: Totals, name: str = "agent-audit") -> Side:
    return Side(
        name,
        [_AGENT_AUDIT, "run", *sources, "--lake", lake],
        prepare=partial(remove, lake),
        totals=lambda _printed: totals.of_lake(lake),
        expected=expected,
    )


def cost_question(lake: Path, expected: Totals) -> Side:
    command: list[str | Path] = [_AGENT_AUDIT, "cost", "--lake", lake, "--json"]
    return Side("agent-audit", command, totals=totals.of_cost_answer, expected=expected)


def run_then_cost(lake: Path, logs: Path, prepare: Callable[[], object], expected: Totals) -> Side:
    question = cost_question(lake, expected)
    run = shlex.join(map(str, (_AGENT_AUDIT, "run", logs, "--lake", lake)))
    both = f"{run} > /dev/null && {shlex.join(map(str, question.command))}"
    return replace(question, command=["sh", "-c", both], prepare=prepare)


def duckdb_script(output: Path, log_format: str, logs: Path, expected: Totals) -> Side:
    return Side(
        "DuckDB",
        [sys.executable, "-m", "benchmarks.baseline", log_format, logs, output],
        environment={"PYTHONPATH": str(_PROJECT)},
        prepare=partial(remove, output),
        totals=lambda _printed: totals.of_baseline(output),
        expected=expected,
    )


def ccusage(space: Workspace, logs: Path) -> Side:
    command = [_installed_ccusage(space.cache), "claude", "daily", "--offline", "--json", "--timezone", "UTC"]
    return Side("ccusage", command, {"CLAUDE_CONFIG_DIR": str(logs)}, totals=totals.of_ccusage)


def _installed_ccusage(cache: Path) -> str:
    folder = cache / f"ccusage-{CCUSAGE_VERSION}"
    program = folder / "node_modules" / ".bin" / "ccusage"
    if not program.exists():
        if not shutil.which("npm"):
            raise ToolMissingError("npm, which installs ccusage, is not on the PATH")
        say("installing ccusage")
        options = ["--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        if subprocess.run(["npm", "install", *options, f"ccusage@{CCUSAGE_VERSION}"], stdout=sys.stderr).returncode:
            raise BenchmarkError("npm could not install ccusage")
    return str(program)
