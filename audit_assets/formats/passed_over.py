"""Counts what a reader could not take from a file, for the run to report."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from audit_assets.formats.values import snake_case

_MOST_FIELDS, _LONGEST = 20, 200
# Readers are plain functions of a value, many calls deep, and would each have to pass this along.
_counts: ContextVar[dict[str, int]] = ContextVar("unreadable")

_COUNT = re.compile(r"(^|_)(input|output|prompt|completion)_tokens?(_count)?$|^tokens_(in|out)$")
_QUOTED_COUNT = re.compile(r"""["'](\w{1,40})\\*["']: ?[1-9]""")
_NO_COUNT = re.compile(r"max|limit|cost|price|budget")
# What a user, a model or a tool wrote may quote anything.
_QUOTED = {"content", "arguments", "args", "input", "result", "toolUseResult"}
_DEEPEST, _MOST_ELEMENTS = 6, 50


@contextmanager
def counted_in(counts: dict[str, int]) -> Iterator[None]:
    """By a sentence that names the field and the cause, and never the value."""
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)


def note(key: str, cause: object) -> None:
    counts, problem = _counts.get({}), f"{key[:_LONGEST]} {cause}"
    problem = problem if problem in counts or len(counts) < _MOST_FIELDS else "another field"
    counts[problem] = counts.get(problem, 0) + 1


def count_key_in(value: Any, depth: int = 0) -> str | None:
    """The first key under which the value states a number of tokens."""
    if depth > _DEEPEST or not isinstance(value, dict | list):
        return None
    for key, each in value.items() if isinstance(value, dict) else (("", each) for each in value[:_MOST_ELEMENTS]):
        if type(each) is int and each > 0 and _is_count(key):
            return str(key)
        if key not in _QUOTED and (found := count_key_in(each, depth + 1)):
            return found
    return None


def count_key_in_text(text: str) -> str | None:
    """The same for JSON that could not be taken out of a line, such as one that is quoted or runs over several."""
    keys = _QUOTED_COUNT.findall(text) if "oken" in text else ()
    return next(filter(_is_count, keys), None)


@lru_cache(1024)
def _is_count(key: str) -> bool:
    return bool(_COUNT.search(plain := snake_case(str(key)))) and not _NO_COUNT.search(plain)
