"""Runs units of work side by side."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import TypeVar

from audit_assets.errors import AuditError

Unit = TypeVar("Unit")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Unit], Result], units: Sequence[Unit], workers: int) -> Iterator[Result]:
    """Each unit's result, in order."""
    if min(workers, len(units)) < 2:
        yield from map(work, units)
        return
    # Decoding holds the GIL, Polars is not safe to fork, and a fork would share the lake's lock.
    context = multiprocessing.get_context("spawn")
    try:
        with ProcessPoolExecutor(min(workers, len(units)), context, initializer=_exit_with_parent) as pool:
            yield from pool.map(work, units)
    except BrokenProcessPool as error:
        raise AuditError("A worker process was killed, perhaps for want of memory. Free some and run again.") from error


def _exit_with_parent() -> None:
    """The workers of a killed pool would otherwise wait for work for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
