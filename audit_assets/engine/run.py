"""One command that holds the lake, with each of its steps recorded in `pipeline_runs`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from importlib.metadata import version

import msgspec
import polars as pl

from audit_assets.config import Settings
from audit_assets.engine.stage import Stage
from audit_assets.engine.workers import Workers
from audit_assets.errors import cause_of
from audit_assets.lake.journal import note_json
from audit_assets.lake.lake import Lake
from audit_assets.masking.masker import Masker
from audit_assets.tables.journal import PIPELINE_RUNS

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the steps done, and the steps in all."""

_VERSION = version("agent-audit")


def silent(activity: str, done: int, total: int) -> None:
    """Reports nothing."""


class Step(msgspec.Struct):
    """A row of `pipeline_runs`."""

    date: date
    run_id: str
    command: str
    stage: str
    started_at: datetime
    version: str
    status: str = "interrupted"
    duration_s: float | None = None
    days: int | None = None
    rows_in: int | None = None
    rows_out: int | None = None
    bytes_in: int | None = None
    bytes_out: int | None = None
    error: str | None = None


@dataclass
class Run:
    lake: Lake
    settings: Settings
    command: str
    id: str
    workers: Workers
    plan: Callable[[Settings, str], list[Stage]]
    steps: list[Step] = field(default_factory=list)
    _has_committed: bool = field(default=False, init=False)

    @property
    def stages(self) -> list[Stage]:
        return self.plan(self.settings, self.lake.timezone)

    @contextmanager
    def step(self, stage: str, has_work: bool = True, is_quick: bool = False) -> Iterator[Step]:
        """It fails if its body raises, or sets `error`. Quick steps share a commit, since a kill loses little."""
        step = Step(self.lake.today(), self.id, self.command, stage, datetime.now(UTC), _VERSION)
        self.steps.append(step)
        began = time.monotonic()
        try:
            if has_work:
                # A process that is killed can record nothing, so the row says so beforehand.
                self.note_steps()
                self.lake.manifest.is_caught_up &= self.command == "check"
                if is_quick and self._has_committed:
                    self.lake.save_point()
                else:
                    self.lake.commit()
                    self._has_committed = True
            yield step
        except Exception as error:
            step.error = cause_of(error)
            self._end(step, began)
            raise
        self._end(step, began)

    def note_steps(self) -> None:
        if self.steps:
            note_json(self.lake, PIPELINE_RUNS, msgspec.json.Encoder().encode_lines(self.steps).decode())

    def _end(self, step: Step, began: float) -> None:
        step.duration_s, step.status = time.monotonic() - began, "failed" if step.error else "ok"
        if step.error:
            step.error = Masker(self.settings.masking).mask(pl.Series([step.error])).item()
