"""Lets Polars work on one batch while Python decodes the next."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

# Polars needs the GIL back between its hundreds of calls. At Python's usual 5 ms, the waits would outlast the work.
_SWITCH_INTERVAL_S = 0.0002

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

    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        with ThreadPoolExecutor(1) as thread:
            yield defer
            wait()
    finally:
        sys.setswitchinterval(usual_interval)
