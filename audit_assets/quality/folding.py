"""Folds the expectations that ask the same of many columns into one, of each row's worst value.

Great Expectations spends 10 ms on an expectation before it reads a row, and a lake has hundreds.
"""

from typing import NamedTuple

import polars as pl
from great_expectations import expectations as gxe
from great_expectations.expectations.expectation import Expectation

from audit_assets.quality.suites import Suite


class Fold(NamedTuple):
    expectation: Expectation
    worst: pl.Expr
    """The column that it is about."""
    members: Suite
    """They all hold if it does."""


def folds_of(suite: Suite, schema: pl.Schema) -> dict[str, Fold]:
    """By the name of the new column. A column that is missing, or is not the number it should be, is left alone."""
    required = {
        subject: each
        for subject, each in suite.items()
        if isinstance(each, gxe.ExpectColumnValuesToNotBeNull) and each.column in schema
    }
    unsigned = {
        subject: each
        for subject, each in suite.items()
        if isinstance(each, gxe.ExpectColumnValuesToBeBetween) and (each.min_value, each.max_value) == (0, None)
        if each.column in schema and schema[each.column].is_numeric()
    }
    folds = {}
    if required:
        is_whole = pl.all_horizontal(pl.col(each.column).is_not_null() for each in required.values())
        expectation = gxe.ExpectColumnValuesToNotBeNull(column="(whole)")
        folds["(whole)"] = Fold(expectation, pl.when(is_whole).then(1.0), {**required})
    if unsigned:
        least = pl.min_horizontal(pl.col(each.column).cast(pl.Float64) for each in unsigned.values())
        folds["(least)"] = Fold(gxe.ExpectColumnValuesToBeBetween(column="(least)", min_value=0), least, {**unsigned})
    return folds
