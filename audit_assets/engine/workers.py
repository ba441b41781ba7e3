"""Runs units of work side by side, on this machine."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import polars as pl

from audit_assets.engine.worker_start import start_worker
from audit_assets.errors import AuditError
from audit_assets.lake.store import Store

Result = TypeVar("Result")
Unit = Callable[[Store], Result]
"""It can be pickled, and shares nothing with other units but the lake. It may be run twice."""


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many units to plan on running at once."""

    def map(self, units: Sequence[Unit[Result]], holds_gil: bool = False) -> Iterator[Result]:
        """Each unit's result, in order."""


@dataclass(frozen=True)
class LocalWorkers:
    store: Store
    count: int
    may_spawn: bool
    """A new process imports the main module again, which a user's script may not be ready for."""

    def map(self, units: Sequence[Unit[Result]], holds_gil: bool = False) -> Iterator[Result]:
        count = min(self.count, len(units))
        if count < 2 or (holds_gil and not self.may_spawn):
            return (unit(self.store) for unit in units)
        if not holds_gil:
            return _results(ThreadPoolExecutor(count), lambda unit: unit(self.store), units)
        # Polars is not safe to fork, and a fork would share the lake's lock.
        threads = max(1, pl.thread_pool_size() // count)
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), start_worker, (threads,))
        return _results(pool, partial(_in_own_store, self.store.url), units)


def _results(pool: Executor, work: Callable[[Unit[Result]], Result], units: Sequence[Unit[Result]]) -> Iterator[Result]:
    try:
        with pool:
            yield from pool.map(work, units)
    except BrokenProcessPool as error:
        raise AuditError(
            "A worker process was killed, perhaps for want of memory. Free some, or lower --workers, and run again."
        ) from error


def _in_own_store(url: str, unit: Unit[Result]) -> Result:
    return unit(Store.of_worker(url))
