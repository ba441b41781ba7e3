"""One row of the benchmark: two sides run in turn, and the targets that their medians are held to."""

from dataclasses import dataclass, field
from statistics import median

from benchmarks.measure import BenchmarkError, Measurement
from benchmarks.sides import Side
from benchmarks.workspace import Workspace, say


@dataclass(frozen=True)
class Target:
    """Upper limits. The time is within its limit if either `ratio` or `seconds` is."""

    ratio: float | None = None
    seconds: float | None = None
    gb: float | None = None


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: Side
    against: Side | None = None
    must: Target | None = None
    aim: Target | None = None
    is_long: bool = False
    """Runs once, unless more is asked for."""


@dataclass
class Result:
    comparison: Comparison
    ours: list[Measurement] = field(default_factory=list)
    theirs: list[Measurement] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        """Of neighbouring runs, which share the machine's mood."""
        return [ours.wall_s / theirs.wall_s for ours, theirs in zip(self.ours, self.theirs, strict=False)]

    def meets(self, target: Target) -> bool:
        in_time = []
        if target.ratio:
            in_time.append(median(self.ratios) <= target.ratio)
        if target.seconds:
            in_time.append(median(run.wall_s for run in self.ours) <= target.seconds)
        in_memory = target.gb is None or max(run.peak_gb for run in self.ours) <= target.gb
        return in_memory and (any(in_time) or not in_time)


def compare(comparison: Comparison, space: Workspace, repeats: int) -> Result:
    """Every run's totals are checked, so a wrong answer stops a row at its first round and is never given a time."""
    result = Result(comparison)
    for _ in range(repeats):
        if comparison.against:
            result.theirs.append(_run(comparison.work, comparison.against, space))
        result.ours.append(_run(comparison.work, comparison.ours, space))
    return result


def _run(work: str, side: Side, space: Workspace) -> Measurement:
    try:
        measurement = side.checked_run(space)
    except BenchmarkError as error:
        raise BenchmarkError(f"{side.name}: {error}") from error
    say(f"{work}: {side.name} {measurement.wall_s:.2f} s, {measurement.peak_gb:.2f} GB")
    return measurement
