"""Which session, and which call in it, the running code belongs to."""

import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from audit_assets.recorder.session import Session


class Place(NamedTuple):
    session: "Session"
    parent_id: str | None


class Places:
    def __init__(self) -> None:
        self.here: ContextVar[Place | None] = ContextVar("place", default=None)
        self._threads: dict[Session, int] = {}

    def session(self) -> "Session | None":
        if place := self.here.get():
            return place.session
        # Python gives a new thread no context. If there is only one session, the thread is taken to work for it.
        if len(self._threads) == 1:
            for session, thread in self._threads.copy().items():
                if thread != threading.get_ident():
                    return session
        return None

    def enter(self, place: Place) -> Place | None:
        """Gives the place to go back to."""
        outer = self.here.get()
        self.here.set(place)
        self._threads[place.session] = threading.get_ident()
        return outer

    def leave(self, session: "Session", outer: Place | None) -> None:
        self._threads.pop(session, None)
        # A generator may be closed from another context than the one that it began in.
        if (place := self.here.get()) and place.session is session:
            self.here.set(outer)
