"""One writer at a time."""

import os
import socket
import threading
import time
import uuid
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Protocol

import filelock

from audit_assets.errors import AuditError
from audit_assets.lake.filesystems import S3, explained
from audit_assets.lake.store import Store

LEASE_S = 60.0
_HOLDER = "_state/holder.txt"


class Lock(Protocol):
    def try_acquire(self, holder: str) -> bool: ...
    def confirm(self) -> None: ...
    def release(self) -> None: ...


def acquire(store: Store, wait_s: float) -> Lock:
    lock: Lock = _Lease(store) if store.is_remote else _FileLock(store)
    holder = f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    deadline = time.monotonic() + wait_s
    with explained("write to", store.url):
        while not lock.try_acquire(holder):
            if time.monotonic() >= deadline:
                other = (store.read(_HOLDER) or b"another run").decode().partition("\n")[0]
                lapse = f" A dead run's hold lapses in {LEASE_S:.0f} s." if store.is_remote else ""
                raise AuditError(f"The lake at {store.url} is being written by {other}. Run again when it ends.{lapse}")
            time.sleep(0.5)
    return lock


class _FileLock:
    """The operating system frees it when its holder dies."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = filelock.FileLock(Path(store.url, "_state", "lock"), blocking=False)

    def try_acquire(self, holder: str) -> bool:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            return False
        Path(self._store.url, _HOLDER).write_text(holder)
        return True

    def confirm(self) -> None:
        """It cannot be lost."""

    def release(self) -> None:
        Path(self._store.url, _HOLDER).unlink(missing_ok=True)
        self._lock.release()


class _Lease:
    """An object that its holder keeps rewriting. Conditional writes let only one process take it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        bucket, _, key = f"{store.url}/{_HOLDER}".removeprefix(S3).partition("/")
        self._object = {"Bucket": bucket, "Key": key}
        self._holder = self._etag = ""
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def try_acquire(self, holder: str) -> bool:
        self._holder = holder
        if not (self._put(IfNoneMatch="*") or self._take_over()):
            return False
        threading.Thread(target=self._keep_alive, daemon=True).start()
        return True

    def confirm(self) -> None:
        with self._renewing, explained("write to", self._store.url):
            if self._released.is_set() or not self._put(IfMatch=self._etag):
                raise AuditError(
                    f"Another run took over the lake at {self._store.url} while this one stalled. Run again."
                )

    def release(self) -> None:
        try:
            self.confirm()
            self._released.set()
            self._store.delete(_HOLDER)
        except AuditError:
            # It is another's by now, or will lapse.
            self._released.set()

    def _take_over(self) -> bool:
        try:
            held = self._store.fs.call_s3("head_object", **self._object)
        except FileNotFoundError:
            return self._put(IfNoneMatch="*")
        # By the server's clock, since ours may be wrong.
        age = (
            parsedate_to_datetime(held["ResponseMetadata"]["HTTPHeaders"]["date"].partition("GMT")[0] + "GMT")
            - held["LastModified"]
        )
        return age.total_seconds() > LEASE_S and self._put(IfMatch=held["ETag"])

    def _keep_alive(self) -> None:
        while not self._released.wait(LEASE_S / 4):
            try:
                self.confirm()
            except AuditError:
                # The next commit confirms again, and stops the run if the lease is really gone.
                continue

    def _put(self, **condition: str) -> bool:
        # New content gives a new etag, so a renewal defeats a takeover that began before it.
        body = f"{self._holder}\n{uuid.uuid4()}".encode()
        try:
            self._etag = self._store.fs.call_s3("put_object", Body=body, **self._object, **condition)["ETag"]
        except OSError as error:
            answer: Any = getattr(error.__cause__, "response", {})
            if answer.get("Error", {}).get("Code") in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        return True
