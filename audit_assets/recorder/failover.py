"""Sends the calls of a tool or model to its fallback, while the published file says to avoid it."""

import inspect
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from audit_assets.common.faults import is_from_signal
from audit_assets.recorder.calls import is_error_result
from audit_assets.recorder.guard import Rejected
from audit_assets.recorder.plain import Function
from audit_assets.recorder.standing import Avoidance

_PROBE_EVERY = 10


@dataclass(frozen=True)
class Failover:
    """Each function takes the call's own arguments. Like them, a call gives a value, a coroutine or a generator."""

    avoidance: Callable[..., Avoidance | None]
    primary: Function
    check: Function
    """The primary's own, since what the guard refuses of a tool must not be done by its fallback."""
    probe: Function
    """The primary, without its check."""
    switch: Callable[[Avoidance, tuple[Any, ...], dict[str, Any]], Any]
    """Records the fallback, and calls it."""
    is_idempotent: bool
    """A call that failed may still have had its effect, so otherwise the fallback never gets it."""
    # From a random start, so that processes which make only a few calls each still send their share.
    _calls: Iterator[int] = field(default_factory=lambda: itertools.count(os.urandom(1)[0]))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (avoidance := self.avoidance(*args, **kwargs)) is None:
            return self.primary(*args, **kwargs)
        self.check(*args, **kwargs)
        otherwise = partial(self.switch, avoidance, args, kwargs)
        # Forks share their start.
        if not avoidance.has_probes or (next(self._calls) + os.getpid()) % _PROBE_EVERY:
            return otherwise()
        if not self.is_idempotent:
            return self.probe(*args, **kwargs)
        try:
            result = self.probe(*args, **kwargs)
        except Exception as error:
            _raise_unless_outage(error)
            return otherwise()
        if inspect.iscoroutine(result):
            return _awaited(result, otherwise)
        if inspect.isgenerator(result):
            return _yielded(result, otherwise)
        if inspect.isasyncgen(result):
            return _streamed(result, otherwise)
        return otherwise() if is_error_result(result) else result


def _raise_unless_outage(error: Exception) -> None:
    if isinstance(error, Rejected) or is_from_signal(error):
        raise error


async def _awaited(probe: Awaitable[Any], otherwise: Callable[[], Any]) -> Any:
    try:
        if not is_error_result(result := await probe):
            return result
    except Exception as error:
        _raise_unless_outage(error)
    return await otherwise()


def _yielded(probe: Any, otherwise: Callable[[], Any]) -> Iterator[Any]:
    """Once an item has gone out, the fallback would repeat it. So a later failure is the caller's."""
    try:
        first = next(probe)
    except StopIteration:
        return
    except Exception as error:
        _raise_unless_outage(error)
        yield from otherwise()
        return
    yield first
    yield from probe


async def _streamed(probe: Any, otherwise: Callable[[], Any]) -> AsyncIterator[Any]:
    try:
        first = await anext(probe)
    except StopAsyncIteration:
        return
    except Exception as error:
        _raise_unless_outage(error)
        probe = otherwise()
    else:
        yield first
    try:
        async for item in probe:
            yield item
    finally:
        await probe.aclose()


def of_same_kind(backup: Function, function: Function) -> Function:
    """A plain function may stand in for a coroutine. No other difference could be hidden from the caller."""
    kinds = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    is_async, backup_is_async = (inspect.iscoroutinefunction(inspect.unwrap(each)) for each in (function, backup))
    if any(is_kind(backup) != is_kind(function) for is_kind in kinds) or (backup_is_async and not is_async):
        raise TypeError("A fallback must be the same kind of function as the one that it stands in for.")
    if not is_async:
        return backup

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        result = backup(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    return awaited
