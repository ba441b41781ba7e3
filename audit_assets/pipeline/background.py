"""Lets Polars work on one batch while Python decodes the next."""

import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

# Polars needs the GIL back between its hundreds of calls. At Python's usual 5 ms, the waits would outlast the work.
_SWITCH_INTERVAL_S = 0.0002
# Decoded JSON has no cycles, so looking for them is wasted.
_OBJECTS_BEFORE_COLLECTING = 100_000

Defer = Callable[[Callable[[], None]], None]


@contextmanager
def in_background() -> Iterator[Defer]:
    """Gives a function that starts a job as soon as the one before has ended. All have ended on leaving."""
    running: list[Future[None]] = []

    def wait() -> None:
        if running:
            running.pop().result()

    def defer(job: Callable[[], None]) -> None:
        wait()
        running.append(thread.submit(job))

    with _tuned_for_decoding(), ThreadPoolExecutor(1) as thread:
        yield defer
        wait()


@contextmanager
def _tuned_for_decoding() -> Iterator[None]:
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
