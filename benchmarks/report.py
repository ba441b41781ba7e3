"""The benchmark's results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil

from benchmarks.comparison import Result, Target
from benchmarks.measure import SAMPLE_S, Measurement
from benchmarks.sides import CCUSAGE_VERSION

_COLUMNS = (
    *("Work", "Runs", "Wall s", "CPU s", "Peak GB"),
    *("Against", "Its wall s", "Its CPU s", "Its peak GB"),
    *("Ratio", "Must reach", "Aim"),
)
_METHOD = (
    "Times are medians over whole processes, run in turn on logs in the page cache. The ratio is the median over"
    " the rounds, with its range. Peak memory is the highest of any run: the RSS of the whole process tree, summed"
    f" every {SAMPLE_S * 1000:.0f} ms, so shared libraries count once for each process. MinIO's own CPU time and memory"
    " are left out."
)


def heading() -> str:
    return f"{_line(_COLUMNS)}\n{'|---' * len(_COLUMNS)}|"


def row(result: Result) -> str:
    comparison = result.comparison
    against = [comparison.against.name, *_figures(result.theirs), _ratio(result)] if comparison.against else [""] * 5
    verdicts = [_verdict(result, target) for target in (comparison.must, comparison.aim)]
    return _line([comparison.work, str(len(result.ours)), *_figures(result.ours), *against, *verdicts])


def row_without_figures(work: str, why: str) -> str:
    return _line([work, *[""] * (len(_COLUMNS) - 3), " ".join(why.split()).replace("|", r"\|"), ""])


def footing(scale: float) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory_gb = psutil.virtual_memory().total / 1e9
    packages = ", ".join(f"{name} {version(name)}" for name in ("agent-audit", "polars", "msgspec", "duckdb"))
    paragraphs = [
        _METHOD,
        f"{_processor()}, {cores} cores, {memory_gb:.0f} GB, {platform.system()} {platform.machine()}."
        f" Python {platform.python_version()}, {packages}, ccusage {CCUSAGE_VERSION}.",
    ]
    if scale != 1:
        paragraphs.append(f"Sizes are scaled by {scale:g}. The targets are meant for the full sizes.")
    return "".join(f"\n{paragraph}\n" for paragraph in paragraphs).rstrip()


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _figures(runs: list[Measurement]) -> list[str]:
    wall_s, cpu_s = median(run.wall_s for run in runs), median(run.cpu_s for run in runs)
    return [f"{figure:.2f}" for figure in (wall_s, cpu_s, max(run.peak_gb for run in runs))]


def _ratio(result: Result) -> str:
    spread = f" ({min(result.ratios):.2f} to {max(result.ratios):.2f})" if len(result.ratios) > 1 else ""
    return f"{median(result.ratios):.2f}x{spread}"


def _verdict(result: Result, target: Target | None) -> str:
    if target is None:
        return ""
    time = " or ".join(f"{limit:.3g}{unit}" for limit, unit in ((target.ratio, "x"), (target.seconds, " s")) if limit)
    limits = " and ".join(filter(None, (time, f"{target.gb:g} GB" if target.gb else "")))
    return f"{limits}: {'met' if result.meets(target) else '**missed**'}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or "An unnamed processor"
