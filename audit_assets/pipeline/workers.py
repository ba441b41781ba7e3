"""Runs units of work side by side."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Unit = TypeVar("Unit")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Unit], Result], units: Sequence[Unit], workers: int) -> Iterator[Result]:
    """Each unit's result, in order."""
    if min(workers, len(units)) < 2:
        yield from map(work, units)
        return
    # Decoding holds the GIL, and Polars is not safe to fork.
    with ProcessPoolExecutor(min(workers, len(units)), multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(work, units)
