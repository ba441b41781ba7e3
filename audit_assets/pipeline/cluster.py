"""Runs units of work on a Dask cluster, which sends a dead worker's units to another."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from audit_assets.errors import AuditError
from audit_assets.lake.manifest import MANIFEST
from audit_assets.lake.store import Store
from audit_assets.pipeline.workers import Result, Unit

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_S = 15.0
# Long enough for a cluster that scales from nothing.
WITHOUT_WORKERS_S = 300.0
_POLL_S = 1.0
_SAME_EVERYWHERE = ("agent-audit", "genai-prices", "polars")


class Cluster:
    """It connects when it is first given work, and until `closing` closes."""

    def __init__(self, store: Store, address: str, closing: ExitStack) -> None:
        self._store, self._address, self._closing = store, address, closing

    def map(self, units: Sequence[Unit[Result]], holds_gil: bool = False) -> Iterator[Result]:
        if not units:
            return
        work = partial(_on_worker, self._store.url, uuid.uuid4().hex, _versions())
        futures = self._client.map(work, units, key="agent-audit", pure=False)
        try:
            yield from map(self._result, futures)
        finally:
            for future in futures:
                future.release()

    @cached_property
    def _client(self) -> "Client":
        try:
            from distributed import Client
        except ImportError as error:
            raise AuditError("A scheduler needs Dask. Install it with: pip install 'agent-audit[dask]'") from error
        try:
            client = self._closing.enter_context(Client(self._address, timeout=CONNECT_S, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise AuditError(
                f"Cannot reach a Dask scheduler at {self._address}. Check the address, such as tcp://HOST:8786."
            ) from error
        self._closing.callback(_drop_copies, client)
        return client

    def _result(self, future: "Future[Any]") -> Any:
        from distributed import CancelledError, KilledWorker

        had_workers_at = time.monotonic()
        try:
            while not _is_done_soon(future):
                if self._client.nthreads():
                    had_workers_at = time.monotonic()
                elif time.monotonic() - had_workers_at > WITHOUT_WORKERS_S:
                    raise AuditError(f"The Dask scheduler at {self._address} has no workers. Start some first.")
            return future.result()
        except KilledWorker as error:
            raise AuditError("Several Dask workers died on one unit of work. Give them more memory.") from error
        except (CancelledError, OSError) as error:
            raise AuditError(f"Lost the Dask scheduler at {self._address}. Run again once it is back.") from error
        except (ImportError, RuntimeError) as error:
            raise AuditError(
                f"Dask could not run a unit of work ({type(error).__name__})."
                " Install this release of agent-audit on the scheduler and on every worker."
            ) from error


def _is_done_soon(future: "Future[Any]") -> bool:
    with suppress(TimeoutError):
        future.exception(timeout=_POLL_S)
    return bool(future.done())


def _versions() -> dict[str, str]:
    return {name: version(name) for name in _SAME_EVERYWHERE}


def _on_worker(url: str, step: str, versions: dict[str, str], unit: Unit[Result]) -> Result:
    for name, here in _versions().items():
        if here != versions[name]:
            raise AuditError(f"A Dask worker has {name} {here}, not {versions[name]}. Install the same everywhere.")
    return unit(_store_for(url, step))


@lru_cache(maxsize=1)
def _store_for(url: str, step: str) -> Store:
    """No input changes during a step, so its units share what they fetch."""
    store = Store.of_worker(url)
    if store.read(MANIFEST) is None:
        raise AuditError(f"A Dask worker finds no lake at {url}. Keep the lake where every worker can reach it.")
    return store


def _drop_copies(client: "Client") -> None:
    """What workers have fetched may hold text that a later `forget` is to remove."""
    with suppress(OSError, RuntimeError):
        client.run(_drop_store, on_error="ignore")


def _drop_store() -> None:
    _store_for.cache_clear()
