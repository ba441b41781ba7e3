"""Where test workers fill every core, each keeps to one. It is a plugin, so that it is loaded before Polars.

A small run hands over between threads thousands of times, which costs more across cores.
"""

import os

_worker = os.environ.get("PYTEST_XDIST_WORKER")
_cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

if _worker and 0 < len(_cores) <= int(os.environ["PYTEST_XDIST_WORKER_COUNT"]):
    # Left to count its cores, Polars would start one thread, which hides faults of order.
    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    os.sched_setaffinity(0, {_cores[int(_worker.removeprefix("gw")) % len(_cores)]})
