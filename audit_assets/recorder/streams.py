"""Stand-ins for a model's stream, which pass everything on and note the events on their way."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from audit_assets.recorder.replies import Reply

End = Callable[[BaseException | None], None]


def watched(result: Any, reply: Reply, end: End | None) -> Any:
    """A stand-in for a stream, or for a context manager that opens one. None for anything else."""
    kind = type(result)
    is_stream = any(hasattr(kind, name) for name in ("__next__", "__anext__", "__enter__", "__aenter__"))
    if not is_stream or hasattr(kind, "__await__"):
        return None
    reply.stream = result
    return _stand_in(result, _Watch(reply, end))


class _Watch:
    """Shared by the stand-ins of one call, which ends at the latest when the last of them is let go."""

    def __init__(self, reply: Reply, end: End | None) -> None:
        self.reply, self._on_end = reply, end

    def end(self, error: BaseException | None = None) -> None:
        if self._on_end:
            self._on_end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    __del__ = end

    def __enter__(self) -> None:
        """A block whose exception ends the call."""

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.end(error)


class _StandIn:
    __slots__ = ("__weakref__", "_watch", "_watched")
    _watch: _Watch
    _watched: Any

    def __init__(self, stream: Any, watch: _Watch) -> None:
        object.__setattr__(self, "_watched", stream)
        object.__setattr__(self, "_watch", watch)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Frameworks tell a stream from a response by `isinstance`."""
        return self._watched.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(object.__getattribute__(self, "_watched"), name)
        if name not in ("close", "aclose"):
            return attribute

        def close(*args: Any, **kwargs: Any) -> Any:
            self._watch.end()
            return attribute(*args, **kwargs)

        return close

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._watched, name, value)

    def __bool__(self) -> bool:
        return bool(self._watched)

    def __repr__(self) -> str:
        return repr(self._watched)

    def _for(self, stream: Any) -> Any:
        """For what the stream opens or iterates by."""
        if stream is self._watched:
            return self
        return None if stream is None else _stand_in(stream, self._watch)


class _Protocols(_StandIn):
    """A stand-in gets those of these methods that its stream has. Some streams are both sync and async."""

    def __iter__(self) -> Any:
        return self._for(iter(self._watched))

    def __aiter__(self) -> Any:
        return self._for(aiter(self._watched))

    def __next__(self) -> Any:
        with self._watch:
            event = next(self._watched)
        self._watch.reply.add(event)
        return event

    async def __anext__(self) -> Any:
        with self._watch:
            event = await anext(self._watched)
        self._watch.reply.add(event)
        return event

    def __enter__(self) -> Any:
        with self._watch:
            self._watch.reply.stream = opened = self._watched.__enter__()
        return self._for(opened)

    async def __aenter__(self) -> Any:
        with self._watch:
            self._watch.reply.stream = opened = await self._watched.__aenter__()
        return self._for(opened)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        self._watch.end(error)
        return self._watched.__exit__(kind, error, traceback)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        self._watch.end(error)
        return await self._watched.__aexit__(kind, error, traceback)


def _stand_in(stream: object, watch: _Watch) -> Any:
    kind: type = type(stream)
    return _stand_in_class(kind)(stream, watch)


@lru_cache(maxsize=64)
def _stand_in_class(kind: type) -> type:
    shared = {name: method for name, method in vars(_Protocols).items() if callable(method) and hasattr(kind, name)}
    return type(kind.__name__, (_StandIn,), {"__slots__": (), **shared})
