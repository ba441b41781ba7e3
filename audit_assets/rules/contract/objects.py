"""Reads the objects that tool calls name, for the two rules about them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from audit_assets.readers.values import parsed
from audit_assets.rules.steps import Steps


def sessions_with_arguments(steps: Steps) -> pl.Series:
    """All but those whose calls had arguments, of which none were kept."""
    calls = steps.tool_calls.group_by("session").agg(is_kept=pl.col("input").count() > 0)
    return steps.sessions_with(~pl.col("session").is_in(calls.filter(~pl.col("is_kept"))["session"].implode()))


def may_mention(patterns: Iterable[str]) -> pl.Expr:
    """A quick search of the arguments, which spares most calls from being parsed, and misses none that match."""
    words = [max(re.findall("[A-Za-z0-9]+", pattern), key=len, default="") for pattern in patterns]
    return pl.col("input").str.contains("(?i)" + "|".join(words))


def with_fault(calls: pl.DataFrame, faults: Callable[[Any], Iterator[tuple[str, str]]]) -> pl.DataFrame:
    """The calls whose arguments have one, with the `argument` and the `object` of the first."""
    found = [(text, *fault) for text in calls["input"].unique() if (fault := next(faults(parsed(text)), None))]
    schema = dict.fromkeys(("input", "argument", "object"), pl.String)
    return calls.join(pl.DataFrame(found, schema, orient="row"), on="input")
