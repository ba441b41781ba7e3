"""Sends each session's lines to the log, to the spool or nowhere. No fault of storage leaves this module.

A session is drawn, or not, when it begins. One that is drawn goes straight to the log, and states its rate only when
it ends clean. One that is not waits in the spool. So a session that fails or dies is in the lake either way, with
a weight of 1.
"""

import itertools
import logging
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from audit_assets.common import sandbox_link
from audit_assets.common.faults import ignoring, is_from_signal
from audit_assets.common.spool import RESERVE_BYTES, LogFile, Spool, append_to, move_to_logs, release_dead
from audit_assets.recorder.encoding import event_line
from audit_assets.recorder.locking import lock
from audit_assets.recorder.plain import digest

# Room in a line for its count to grow, and for a sample rate.
_SPARE_BYTES = 60
_LAST_LINE_BYTES = 8 * 2**10


_LARGEST_COPY_BYTES = 2**20

_writers: weakref.WeakSet["Writer"] = weakref.WeakSet()


@dataclass(slots=True)
class _Loss:
    event_id: str
    offset: int
    line: bytes
    count: int = 0


class Losses:
    """Each line has a fixed place and width, so that it can be written over in the spool's reserve."""

    def __init__(self, new_id: Callable[[], str], overflow_envelope: str) -> None:
        self._new_id, self._overflow_envelope = new_id, overflow_envelope
        self._by_envelope: dict[str, _Loss] = {}
        self.size_bytes = 0

    def add(self, envelope: str, sample_rate: float) -> tuple[int, bytes]:
        """Count one more. Gives the place of the session's line, and the line as it now reads."""
        if envelope not in self._by_envelope and self.size_bytes > RESERVE_BYTES - _LAST_LINE_BYTES:
            envelope, sample_rate = self._overflow_envelope, 1.0
        loss = self._by_envelope.get(envelope) or _Loss(self._new_id(), self.size_bytes, b"")
        loss.count += 1
        # The event that was lost may be the one that states the session's rate.
        details = f'"count":{loss.count}' + (f',"sample_rate":{sample_rate}' if sample_rate < 1 else "")
        line = event_line(envelope, "EVENTS_DROPPED", loss.event_id, None, details).rstrip()
        if not loss.line:
            self._by_envelope[envelope] = loss
            loss.line = b" " * (len(line) + _SPARE_BYTES)
            self.size_bytes += len(loss.line)
        loss.line = line.ljust(len(loss.line) - 1) + b"\n"
        return loss.offset, loss.line

    def lines(self) -> bytes:
        return b"".join(loss.line.rstrip() + b"\n" for loss in self._by_envelope.values())

    def clear(self) -> None:
        self._by_envelope, self.size_bytes = {}, 0


@dataclass(eq=False, slots=True)
class Route:
    """Where one session's lines go."""

    envelope: str
    sample_rate: float = 1.0
    spooled_at: str | None = None
    is_discarded: bool = False


class Writer:
    def __init__(self, folder: str, rotate_bytes: float, own_envelope: str) -> None:
        # A rehearsal must not pass for production.
        folder = os.path.join(sandbox_link.FOLDER, sandbox_link.LOGS) if sandbox_link.FOLDER else folder
        self._folder, self._rotate_bytes, self._own_envelope = folder, rotate_bytes, own_envelope
        self._start()
        with lock:
            _writers.add(self)
            self._open_spool()

    def _start(self) -> None:
        self._name, self._numbers = os.urandom(6).hex(), itertools.count(1)
        self._log = LogFile(self._folder, self._name, self._rotate_bytes)
        self._spool: Spool | None = None
        self._has_tried_spool = False
        self._open_routes: set[Route] = set()
        self._losses = Losses(self.new_id, self._own_envelope)
        self.dropped_events = 0

    def new_id(self) -> str:
        return f"{self._name}-{next(self._numbers)}"

    def begin(self, route: Route, session_id: str, sample_rate: float) -> None:
        with lock:
            self._open_routes.add(route)
            # With no spool, a session that failed could not be brought back, so all are kept.
            if sample_rate < 1 and not sandbox_link.FOLDER and (spool := self._open_spool()):
                route.sample_rate = float(sample_rate)
                # By its id, which leaves the agent's random numbers alone and a conversation's parts together.
                if int(digest(session_id), 16) >= sample_rate * 2**64:
                    route.spooled_at = spool.session_file(self.new_id().rpartition("-")[2])

    def write(self, route: Route, line: bytes) -> None:
        try:
            with lock:
                if route.spooled_at:
                    append_to(route.spooled_at, line)
                elif not route.is_discarded:
                    # Generators that Python closes as it exits still record, when even `open` has gone.
                    if not self._has_tried_spool and not sys.is_finalizing():
                        self._open_spool()
                    self._log.append(line)
                if self._losses.size_bytes:
                    self._write_losses()
        except OSError as error:
            if is_from_signal(error):
                raise
            self.drop(route, error)

    def drop(self, route: Route, cause: Exception) -> None:
        """Count an event as lost. Its session is kept, so that the count is too."""
        with lock:
            self.keep(route)
            if route.is_discarded:
                return
            self.dropped_events += 1
            offset, line = self._losses.add(route.envelope, route.sample_rate)
            if self._spool:
                with ignoring(OSError):
                    self._spool.note_loss(offset, line)
            is_first = self.dropped_events == 1
        if is_first:
            reason = cause.strerror if isinstance(cause, OSError) else type(cause).__name__
            logging.getLogger(__package__).warning("Events for %s are being dropped: %s.", self._folder, reason)

    def keep(self, route: Route) -> None:
        """Make sure of an open session, which then stands only for itself."""
        with lock:
            if route not in self._open_routes:
                return
            path, route.spooled_at, route.sample_rate = route.spooled_at, None, 1.0
            # If it cannot even be moved, it is read from the spool once this process is dead.
            if path:
                with ignoring(OSError):
                    self._unspool(path)

    def end(self, route: Route) -> bool:
        """Settle the session's fate. False if it is not this process's to end."""
        with lock:
            if route not in self._open_routes:
                return False
            self._open_routes.remove(route)
            if path := route.spooled_at:
                route.spooled_at, route.is_discarded = None, True
                with ignoring(OSError):
                    os.unlink(path)
            return True

    def close(self) -> None:
        """Leave nothing but ordinary logs. A later write opens new files."""
        with lock, ignoring(OSError):
            self._keep_all()
            self._write_losses()
            spool, self._spool, self._has_tried_spool = self._spool, None, False
            if spool:
                # The spool takes with it the counts that the log had no room for.
                self._losses.clear()
                spool.close()
            self._log.close()

    def _keep_all(self) -> None:
        for route in list(self._open_routes):
            self.keep(route)

    def _unspool(self, path: str) -> None:
        """Into the log where possible, since a file for each session would soon be thousands."""
        with ignoring(OSError), open(path, "rb") as spooled:
            if len(lines := spooled.read(_LARGEST_COPY_BYTES)) < _LARGEST_COPY_BYTES:
                self._log.append(lines)
                os.unlink(path)
                return
        move_to_logs(path)

    def _write_losses(self) -> None:
        if lines := self._losses.lines():
            with ignoring(OSError):
                self._log.append(lines)
                self._losses.clear()
                if self._spool:
                    self._spool.clear_losses()

    def _open_spool(self) -> Spool | None:
        self._has_tried_spool = True
        with ignoring(OSError):
            if (spool := self._spool) and spool.is_deleted:
                self._spool = None
                spool.disown()
            if not self._spool:
                self._spool = Spool(self._folder, self.new_id())
                release_dead(self._folder)
        return self._spool

    def _leave_to_parent(self) -> None:
        with ignoring(OSError):
            if self._spool:
                self._spool.disown()
            self._log.close()
        self._start()


def _before_fork() -> None:
    # A child may fail in a session that its parent sees end clean, or outlive it.
    with lock:
        for writer in list(_writers):
            writer._keep_all()


def _in_forked_child() -> None:
    for writer in list(_writers):
        writer._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
