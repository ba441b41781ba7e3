"""One key for the ways in which a model is spelt: in a log, on a bill, and by a gateway."""

import re

import polars as pl

_DATE = re.compile(r"[-@](\d{4}-?\d\d-?\d\d|latest)$")


def model_key(name: str) -> str:
    """`Claude Sonnet 4.5`, `anthropic/claude-4.5-sonnet-20250929` and `claude-sonnet-4-5` have the same."""
    parts = re.findall(r"[^\W_]+", _DATE.sub("", name.strip().lower().rpartition("/")[2]))
    return "-".join([*sorted(part for part in parts if part.isalpha()), *(p for p in parts if not p.isalpha())])


def model_keys(names: pl.Series) -> pl.Series:
    keys = {name: model_key(name) for name in names.drop_nulls().unique()}
    return names.replace_strict(keys, default=None, return_dtype=pl.String)
