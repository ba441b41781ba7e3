"""What a function's signature says of the arguments of its calls."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

Function = Callable[..., Any]


class WithDefaults(dict[str, Any]):
    """The arguments that a call was given, which alone are logged. The guard also checks the `defaults` of the rest."""

    def __init__(self, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.defaults = {name: value for name, value in defaults.items() if name not in given}


def defaults_of(function: Function, omitted: Collection[str]) -> dict[str, Any]:
    """Those that can name an object. An empty one, or a marker of a class of its own, stands for "not given"."""
    stated = {each.name: each.default for each in _parameters(function) if each.name not in omitted}
    return {
        name: value
        for name, value in stated.items()
        if isinstance(value, str | int | os.PathLike | list | tuple | dict) and value
    }


def namer(function: Function) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Names make `f(1)` and `f(order=1)` the same call, and let a password be masked wherever it stands."""
    parameters = _parameters(function)
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    first = 1 if names[:1] in (["self"], ["cls"]) else 0
    stated = names[first:]

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(stated, args[first:], strict=False), **kwargs)
        if len(args) > len(names):
            named[rest] = args[len(names) :]
        return named

    return by_name


def _parameters(function: Function) -> list[inspect.Parameter]:
    unwrapped = function.__func__ if isinstance(function, staticmethod | classmethod) else function
    try:
        return list(inspect.signature(unwrapped).parameters.values())
    except (TypeError, ValueError):
        return []
