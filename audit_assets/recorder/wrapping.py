"""Wraps a function of any kind in one of the same kind, which runs each call in a scope and changes nothing else."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import ContextVar
from types import CoroutineType
from typing import Any

from audit_assets.recorder.calls import Place, Scope
from audit_assets.recorder.plain import Function, namer

Begin = Callable[[dict[str, Any]], Scope]
"""Starts a call, given its arguments by name."""
_Start = Callable[[tuple[Any, ...], dict[str, Any]], "_Running"]


def wrapped(function: Function, begin: Begin, here: ContextVar[Place | None], body: Function | None = None) -> Function:
    """A `body` is called in the place of the function, and returns what that would."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrapped(function.__func__, begin, here))
    by_name = namer(function)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Running:
        return _Running(begin(by_name(args, kwargs)), here)

    if inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _generator
    else:
        wrap = _coroutine if inspect.iscoroutinefunction(function) else _function
    return functools.wraps(function)(wrap(body or function, start))


class _Running:
    """A block in which the call is the parent of what is recorded, and whose exception ends the call.

    A generator enters it for each step, so that its caller's events between the steps are not its children.
    """

    __slots__ = ("_here", "_inner", "_token", "scope")

    def __init__(self, scope: Scope, here: ContextVar[Place | None]) -> None:
        self.scope, self._here = scope, here
        self._inner: Place | None = scope.place

    def __enter__(self) -> None:
        self._token = self._here.set(self._inner)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._inner = self._here.get()
        # The collector closes an abandoned coroutine in whichever context it happens to run.
        with suppress(ValueError):
            self._here.reset(self._token)
        if error is not None:
            self.scope.end(error)

    async def awaiting(self, result: Awaitable[Any]) -> Any:
        with self:
            value = await result
        return self.scope.returned(value)


def _function(function: Function, start: _Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with (running := start(args, kwargs)):
            result = function(*args, **kwargs)
        # Behind another decorator, a coroutine function looks like a plain one.
        return running.awaiting(result) if type(result) is CoroutineType else running.scope.returned(result)

    return wrapper


def _coroutine(function: Function, start: _Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with (running := start(args, kwargs)):
            result = await function(*args, **kwargs)
        return running.scope.returned(result)

    return wrapper


def _generator(function: Function, start: _Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with (running := start(args, kwargs)):
            generator = function(*args, **kwargs)
        resume, given = generator.send, None
        while True:
            with running:
                try:
                    item = resume(given)
                except StopIteration as stop:
                    running.scope.end()
                    return stop.value
                finally:
                    # What was thrown refers to this frame. As a cycle, it would keep the generator's files open.
                    given = None
            running.scope.yielded(item)
            try:
                resume, given = generator.send, (yield item)
            except BaseException as thrown:
                resume, given = generator.throw, thrown

    return wrapper


def _async_generator(function: Function, start: _Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with (running := start(args, kwargs)):
            generator = function(*args, **kwargs)
        step = _first_step(generator)
        while True:
            with running:
                try:
                    item = await step
                except StopAsyncIteration:
                    running.scope.end()
                    return
                finally:
                    del step
            running.scope.yielded(item)
            try:
                step = generator.asend((yield item))
            except BaseException as thrown:
                step = generator.athrow(thrown)

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hides the generator from the event loop, which at shutdown would close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
