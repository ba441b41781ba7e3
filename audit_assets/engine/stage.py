"""What a stage is: a plain function, with the tables it reads and writes declared beside it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from audit_assets.engine.checks import Check
from audit_assets.engine.workers import Unit
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import EVENTS_LOST, TEXT_LOST
from audit_assets.lake.publish import Merge
from audit_assets.lake.store import Store

if TYPE_CHECKING:
    from audit_assets.engine.run import Run

ALERT_GROUP = "alerts"

Rows = Mapping[str, pl.DataFrame]
"""What a unit of work gives, by table name."""
Reach = Callable[[Rows], list[tuple[date, date]]]


def as_unit(table: str, rows: pl.DataFrame) -> Unit[Rows]:
    """For rows that the holder of the lock has built, since building them must not happen twice."""
    return partial(_given, {table: rows})


def _given(rows: Rows, store: Store) -> Rows:
    return rows


Spread = Callable[[], pl.Expr]
"""For each row a number from 0 to under 1, which is the same for rows that must be combined."""


class Gathering(NamedTuple):
    """Work in two rounds. Once the parts have run, their rows are combined."""

    parts: Sequence[Unit[pl.DataFrame]]
    combine: Callable[[pl.LazyFrame], Rows]
    spread: Spread | None = None
    """With it, the second round has as many units as the first, in its order. Without it, one."""


@dataclass(frozen=True)
class Input:
    table: str
    by_when_it_happened: bool = False
    """Take the rows that happened on a day, from whichever day their session is filed under."""
    is_whole: bool = False
    """Every day depends on all of it. Only for small tables."""
    days_before: int = 0
    days_after: int = 0
    """Counted from the last day that the day's sessions reach, if the stage's own rows are filed by session."""


happened = partial(Input, by_when_it_happened=True)


@dataclass(frozen=True)
class Stage:
    outputs: tuple[str, ...]
    group: str
    """Its place in the flow: `ingest`, `events`, `sessions`, `metrics`, `quality`, `findings` or `alerts`."""
    inputs: tuple[Input, ...]
    units: Callable[[Lake, "Stage", Sequence[date]], Iterable[Unit[Rows] | Gathering]]
    """Cuts the work of building some days into units."""
    settings: object = ()
    """Everything besides the inputs that its result depends on. When this changes, every day is stale."""
    merges: Mapping[str, Merge] = field(default_factory=dict)
    """For each output whose rows from different units cannot just follow one another."""
    unfinished: Callable[[Lake], Sequence[date]] = lambda lake: ()
    """The days to build again though they are not stale, because something outside the lake let it down."""
    from_state: tuple[str, ...] = ()
    """The outputs that come from `_state/`, and so can be built again for a sealed session."""
    checks: tuple[Check, ...] = ()
    """A day that fails one stops the run, and is built again by the next."""
    before: Callable[["Run"], None] = lambda run: None
    after: Callable[["Run"], None] = lambda run: None
    """Both are called in every run, whether or not a day is stale. This one only if the checks have passed."""
    reach: Reach | None = None
    """For the stage that files sessions under days: each such day, with each other day on which they went on."""
    compute: Callable[..., pl.DataFrame] | None = None
    """For a stage that is one function of its inputs, that function."""
    is_pure: bool = False
    """Cutting and running its units changes nothing in the lake, so both may happen once its inputs are built."""

    @property
    def reads_whole_lake(self) -> bool:
        return any(source.is_whole for source in self.inputs)

    def needs(self, table: str) -> str | None:
        """The first table that `prune` takes without which a session's rows of an output cannot be built again."""
        if table in self.from_state:
            return None
        read = {source.table for source in self.inputs} | {*self.outputs}
        return next((lost for lost in (TEXT_LOST, EVENTS_LOST) if lost in read), None)

    @property
    def name(self) -> str:
        return self.outputs[0]


def leading_to(tables: Collection[str], stages: Sequence[Stage]) -> list[Stage]:
    """The stages that build these tables or anything that they are built from, in order."""
    wanted, found = set(tables), []
    for stage in reversed(stages):
        if wanted & {*stage.outputs}:
            wanted |= {source.table for source in stage.inputs}
            found.append(stage)
    return found[::-1]
