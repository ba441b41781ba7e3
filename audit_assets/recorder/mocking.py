"""What runs in the place of a tool's body in the sandbox. Nothing here calls the body."""

import builtins
import dataclasses
import inspect
import json
import sys
import typing
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from types import CodeType, UnionType
from typing import Any

from audit_assets.common.sandbox_link import ask
from audit_assets.recorder.encoding import named_value
from audit_assets.recorder.plain import Function, namer, plain


def mock_of(function: Function, tool: str, omitted: Collection[str], max_chars: Callable[[], int]) -> Function:
    """A plain function that returns what a call of `function` would: a value, a coroutine or a generator."""
    by_name, signature = namer(function), _signature(function)
    taken = [each for each in signature.parameters.values() if each.name not in (*omitted, "self", "cls")]
    named = [each for each in taken if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    declared = {
        "names": [each.name for each in named],
        "required": [each.name for each in named if each.default is each.empty],
        "defaults": {each.name: plain(each.default, sys.maxsize) for each in named if each.default is not each.empty},
        "takes_any": len(named) < len(taken),
    }
    ask("declare", tool=tool, signature=declared)

    def answer(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = {name: value for name, value in by_name(args, kwargs).items() if name not in omitted}
        logged = json.loads(named_value("parameters", arguments, max_chars()))
        reply = ask("call", tool=tool, arguments=plain(arguments, sys.maxsize), logged=logged, signature=declared)
        if reply["error"] is not None:
            raise _exception(reply["error_type"], reply["error"], reply["status_code"])
        return _typed(reply["result"], _hints(function).get("return"))

    deliver = _delivery(function)
    _disarm(inspect.unwrap(function), tool)

    def mock(*args: Any, **kwargs: Any) -> Any:
        # A call that the real function would refuse must not pass here.
        signature.bind(*args, **kwargs)
        return deliver(lambda: answer(args, kwargs))

    return mock


def _disarm(function: Any, tool: str) -> None:
    """A decorator below ours may have handed the bare function to a framework, which would call it past the mock."""
    if not (inspect.isfunction(function) and _is_being_defined(function)):
        return
    code = function.__code__
    refusal = f"{tool} was called past its mock. Put @recorder.tool below the decorator that registers it."
    is_async = code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    # Python takes only code of the same kind, and with as many free variables.
    free = ", ".join(code.co_freevars)
    body = f"raise RuntimeError({refusal!r}); {'yield ' if is_generator else ''}[{free}]"
    made = compile(f"def _({free}):\n {'async ' if is_async else ''}def _(*a, **k): {body}", "<sandbox>", "exec")
    for _ in range(2):
        made = next(each for each in made.co_consts if isinstance(each, CodeType))
    vars(function)["__signature__"] = _signature(function)
    function.__code__ = made


def _is_being_defined(function: Any) -> bool:
    """One that has a name of its own already, as in `recorder.tool(requests.get)`, may have other uses."""
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    is_named = any(each is function for each in (*caller.f_locals.values(), *caller.f_globals.values()))
    return not is_named and any(each is function.__code__ for each in caller.f_code.co_consts)


def _signature(function: Function) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def _delivery(function: Function) -> Callable[[Callable[[], Any]], Any]:
    """Behind another decorator, or as an object's `__call__`, a coroutine or generator looks like a plain function."""
    for each in (function, inspect.unwrap(function), type(function).__call__):
        if inspect.isasyncgenfunction(each):
            return _streamed
        if inspect.isgeneratorfunction(each):
            return _yielded
        if inspect.iscoroutinefunction(each):
            return _awaited
    return lambda answer: answer()


async def _awaited(answer: Callable[[], Any]) -> Any:
    return answer()


def _yielded(answer: Callable[[], Any]) -> Iterator[Any]:
    items = answer()
    for item in items if isinstance(items, list) else [] if items is None else [items]:  # noqa: UP028
        yield item


async def _streamed(answer: Callable[[], Any]) -> AsyncIterator[Any]:
    for item in _yielded(answer):
        yield item


def _hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except Exception:
        return {}


def _typed(value: Any, hint: Any) -> Any:
    """The log has only JSON. The annotation says what it was made from; a value that does not fit stays as it is."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        choices = [each for each in parts if each is not type(None)]
        return _typed(value, choices[0]) if len(choices) == 1 else value
    if value is None or hint in (None, Any, object):
        return value
    if hint in (str, bytes):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text if hint is str else text.encode()
    if isinstance(value, str) and not (isinstance(hint, type) and issubclass(hint, str)):
        with suppress(ValueError):
            value = json.loads(value)
    with suppress(Exception):
        return _built(value, origin or hint, parts)
    return value


def _built(value: Any, kind: Any, parts: tuple[Any, ...]) -> Any:
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        hints = _hints(kind)
        return kind(**{name: _typed(each, hints.get(name)) for name, each in value.items()})
    if isinstance(value, list):
        items = [_typed(each, parts[0]) for each in value] if parts and kind is not tuple else value
        if hasattr(kind, "_make"):
            return kind._make(items)
        return kind(items) if kind in (tuple, set, frozenset) else items
    if isinstance(value, dict):
        is_mapping = len(parts) == 2 and issubclass(kind, Mapping)
        return {_typed(k, parts[0]): _typed(v, parts[1]) for k, v in value.items()} if is_mapping else value
    if hasattr(kind, "fromisoformat"):
        return kind.fromisoformat(value)
    return kind(str(value)) if kind.__name__ in ("Decimal", "UUID", "Path") else _member(value, kind)


def _member(value: Any, kind: Any) -> Any:
    return kind(value) if hasattr(kind, "__members__") else value


def _exception(name: str, message: str, status_code: int | None) -> Exception:
    """Of the class that was recorded, if the agent has one of that name, so that its `except` clauses hold."""
    kind = getattr(builtins, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        made = type(name, (ConnectionError if status_code else Exception,), {"__module__": __name__})
        known = (each for each in _subclasses(Exception) if each.__name__ == name and each.__module__ != __name__)
        kind = made if status_code else next(known, made)
    error = _instance(kind, message)
    if status_code:
        vars(error)["status_code"] = status_code
    return error


def _instance(kind: type[Exception], message: str) -> Exception:
    try:
        return kind(message)
    except Exception:
        error = kind.__new__(kind)
        error.args = (message,)
        return error


def _subclasses(kind: type) -> Iterator[type]:
    """The latest first: the agent's own classes come after those of the libraries that it imports."""
    each: type
    for each in reversed(type.__subclasses__(kind)):
        yield each
        yield from _subclasses(each)
