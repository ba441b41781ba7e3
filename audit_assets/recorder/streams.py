"""Stand-ins for a model's stream, which pass everything on and note the events on their way."""

from collections.abc import Callable
from typing import Any, Self

from audit_assets.recorder.replies import Reply

End = Callable[[BaseException | None], None]


def watched(result: Any, reply: Reply, end: End | None) -> "_StandIn | None":
    """A stand-in for a stream, or for a context manager that opens one. None for anything else."""
    kind = type(result)
    if hasattr(kind, "__anext__") or hasattr(kind, "__aenter__"):
        return _AsyncStream(result, reply, end)
    if hasattr(kind, "__next__") or hasattr(kind, "__enter__"):
        return _Stream(result, reply, end)
    return None


class _StandIn:
    def __init__(self, stream: Any, reply: Reply, end: End | None) -> None:
        self._given, self._reply, self._on_end = stream, reply, end
        reply.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_reply").stream, name)

    def __del__(self) -> None:
        self._end(None)

    def _end(self, error: BaseException | None) -> None:
        if self._on_end:
            self._on_end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)


class _Stream(_StandIn):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            event = next(self._reply.stream)
        except BaseException as error:
            self._end(error)
            raise
        self._reply.add(event)
        return event

    def __enter__(self) -> Self:
        try:
            self._reply.stream = self._given.__enter__()
        except BaseException as error:
            self._end(error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        self._end(error)
        return self._given.__exit__(kind, error, traceback)

    def close(self) -> None:
        self._end(None)
        self._reply.stream.close()


class _AsyncStream(_StandIn):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            event = await anext(self._reply.stream)
        except BaseException as error:
            self._end(error)
            raise
        self._reply.add(event)
        return event

    async def __aenter__(self) -> Self:
        try:
            self._reply.stream = await self._given.__aenter__()
        except BaseException as error:
            self._end(error)
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        self._end(error)
        return await self._given.__aexit__(kind, error, traceback)

    async def close(self) -> None:
        self._end(None)
        await self._reply.stream.close()

    async def aclose(self) -> None:
        self._end(None)
        await self._reply.stream.aclose()
