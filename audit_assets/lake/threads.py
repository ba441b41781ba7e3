"""For work on many files, each of which is mostly a wait for a disk, a network or Polars."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 8


def in_threads(work: Callable[[Item], Result], items: Collection[Item]) -> list[Result]:
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))
