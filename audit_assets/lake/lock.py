"""One writer at a time."""

import os
import socket
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import filelock

from audit_assets.errors import AuditError
from audit_assets.lake import lease
from audit_assets.lake.filesystems import explained
from audit_assets.lake.store import Store

_HOLDER = "_state/holder.txt"


class Lock(Protocol):
    def try_acquire(self, holder: str) -> bool: ...
    def confirm(self) -> None: ...
    def release(self) -> None: ...


def acquire(store: Store, wait_s: float) -> Lock:
    lock: Lock = lease.Lease(store, _HOLDER) if store.is_remote else _FileLock(store)
    deadline = time.monotonic() + wait_s
    with explained("write to", store.url):
        while not lock.try_acquire(_this_process()):
            if time.monotonic() >= deadline:
                other = holder_of(store) or "another run"
                lapse = f" A dead run's hold lapses in {lease.LEASE_S:.0f} s." if store.is_remote else ""
                raise AuditError(f"The lake at {store.url} is being written by {other}. Run again when it ends.{lapse}")
            time.sleep(0.5)
    return lock


def holder_of(store: Store) -> str:
    return (store.read(_HOLDER) or b"").decode(errors="replace").partition("\n")[0]


def _this_process() -> str:
    since = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"process {os.getpid()} (`{_command()}`) on {socket.gethostname()}, since {since}"


def _command() -> str:
    """Without its arguments, which may hold a secret or the id of a user to forget."""
    program = Path(sys.argv[0])
    if program.stem == "agent-audit":
        return " ".join([program.stem, *sys.argv[1:2]])
    if program.name == "__main__.py":
        return program.parent.name
    return "python" if program.name in ("", "-", "-c") else program.name


class _FileLock:
    """The operating system frees it when its holder dies."""

    def __init__(self, store: Store) -> None:
        self._holder = Path(store.url, _HOLDER)
        self._lock = filelock.FileLock(Path(store.url, "_state", "lock"), blocking=False)

    def try_acquire(self, holder: str) -> bool:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            return False
        # A full disk must not keep out the command that would free some of it.
        with suppress(OSError):
            self._holder.write_text(holder, encoding="utf-8", errors="replace")
        return True

    def confirm(self) -> None:
        """It cannot be lost."""

    def release(self) -> None:
        with suppress(OSError):
            self._holder.unlink()
        self._lock.release()
