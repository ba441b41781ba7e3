"""An agent's standing, from its demotions and people's decisions in the order that they were recorded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from audit_assets.common.contract_terms import AUTONOMOUS, STANDINGS
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.store import Store
from audit_assets.oversight.tables import DEMOTIONS, DOSSIERS, STANDING_DECISIONS
from audit_assets.tables.vocabulary import NONE

DECISION = "decision"
"""The `cause` of a change that a person made."""

Change = Mapping[str, Any]
"""A row of what `standing_changes` gives."""

_STATE = pl.Schema({name: DOSSIERS.schema[name] for name in ("standing", "reason", "changed_at")})


STANDING_FILE = "standing.json"


class State(NamedTuple):
    standing: str = AUTONOMOUS
    reason: str = "Never demoted"
    changed_at: datetime | None = None

    @property
    def rank(self) -> int:
        return STANDINGS.index(self.standing)


class Standing:
    """Of one agent."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self.general = State()
        """For each kind of task that has none of its own."""
        self.by_kind: dict[str, State] = {}
        for change in changes:
            self.apply(change)

    def of(self, task_kind: str | None) -> State:
        """A task of no kind might be of any, so it has the lowest."""
        if task_kind in (None, NONE) and self.by_kind:
            return min((*self.by_kind.values(), self.general), key=lambda state: state.rank)
        return self.by_kind.get(task_kind or NONE, self.general)

    def apply(self, change: Change) -> bool:
        """Whether it changed anything. A demotion only ever lowers."""
        kind, new = change["task_kind"], State(change["standing"], change["reason"], change["changed_at"])
        before = (self.general, dict(self.by_kind))

        def after(old: State) -> State:
            return new if change["cause"] == DECISION or new.rank < old.rank else old

        if kind is None:
            self.general = after(self.general)
            self.by_kind = {name: after(old) for name, old in self.by_kind.items() if after(old) != self.general}
        elif after(self.by_kind.get(kind, self.general)) is new:
            self.by_kind[kind] = new
        return before != (self.general, self.by_kind)

    def lower(self, actions: Iterable[Mapping[str, Any]]) -> None:
        """By alerts' actions, which hold on top of every demotion and decision."""
        for action in actions:
            self.apply({**action, "task_kind": None, "reason": action["cause"], "changed_at": action["started_at"]})

    def of_kinds(self, kinds: pl.Series) -> pl.DataFrame:
        """`standing`, `reason` and `changed_at`, for each in turn."""
        distinct = kinds.unique().alias("task_kind")
        states = pl.DataFrame([self.of(kind) for kind in distinct], _STATE, orient="row").with_columns(distinct)
        asked = kinds.to_frame("task_kind")
        return asked.join(states, on="task_kind", nulls_equal=True, maintain_order="left").drop("task_kind")


def standing_changes(demotions: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """Both, oldest first. `changed_at` is when its cause or decision came, `recorded_at` when it took effect."""
    said = pl.concat_str(pl.format("Decided by {}", "recorded_by"), "note", separator=": ", ignore_nulls=True)
    decided = decisions.with_columns(cause=pl.lit(DECISION), changed_at="recorded_at", reason=said)
    return (
        pl.concat([demotions.rename({"caused_at": "changed_at"}), decided], how="diagonal")
        .sort("recorded_at", "annotation_id")
        .drop("annotation_id", "note")
    )


def standings(changes: pl.DataFrame) -> defaultdict[str, Standing]:
    """By agent."""
    found: defaultdict[str, Standing] = defaultdict(Standing)
    for change in changes.iter_rows(named=True):
        found[change["agent"]].apply(change)
    return found


def read_changes(store: Store) -> pl.DataFrame:
    """Every demotion and decision, oldest first."""
    return standing_changes(read_annotations(store, DEMOTIONS), read_annotations(store, STANDING_DECISIONS))
