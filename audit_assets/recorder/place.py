"""Which session, and which call in it, the running code belongs to."""

import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from audit_assets.recorder.session import Session


class Place(NamedTuple):
    session: "Session"
    parent_id: str | None
    outer: "Place | None" = None
    """Where the code is once it leaves the session."""


class Places:
    def __init__(self) -> None:
        self.here: ContextVar[Place | None] = ContextVar("place", default=None)
        self._threads: dict[Session, list[int]] = {}
        """For each open session, the thread of each `with` block that is in it."""

    def session(self) -> "Session | None":
        if place := self.here.get():
            return place.session
        # Python gives a new thread no context. If there is only one session, the thread is taken to work for it.
        if len(self._threads) == 1:
            for session, threads in self._threads.copy().items():
                if threading.get_ident() not in threads:
                    return session
        return None

    def enter(self, session: "Session", parent_id: str | None) -> None:
        self.here.set(Place(session, parent_id, self.here.get()))
        self._threads.setdefault(session, []).append(threading.get_ident())

    def leave(self, session: "Session") -> bool:
        """Whether that was the last block to be in the session."""
        # A generator may be closed from another context than the one that it began in.
        if (place := self.here.get()) and place.session is session:
            self.here.set(place.outer)
        with suppress(KeyError, IndexError):
            self._threads[session].pop()
            if not self._threads[session]:
                del self._threads[session]
                return True
        return False
