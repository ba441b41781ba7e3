"""What the rules for contracts have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from audit_assets.config.contracts import Contract
from audit_assets.governance.contracts import stored_contracts, under_contract
from audit_assets.recorder.terms import matches
from audit_assets.rules.rule import Layer, Rule, call_in_words
from audit_assets.rules.steps import Steps
from audit_assets.tables.expressions import day_of, is_rejected
from audit_assets.tables.vocabulary import Category, Severity

DEVIATION = Severity.MEDIUM.value


class ContractRule(Rule, frozen=True):
    category: ClassVar[str] = Category.CONTRACT
    layer: ClassVar[Layer] = "planning"
    terms: ClassVar[tuple[str, ...]]
    """The settings of a contract that it enforces."""

    @classmethod
    def is_stated_in(cls, contract: Contract) -> bool:
        """An empty list of allowed tools says something, as does a budget of 0. Other empty terms do not."""
        stated = {term: value for term in cls.terms if (value := getattr(contract, term)) is not None}
        return any(term == "allowed_tools" or value not in ((), {}) for term, value in stated.items())

    def find(self, steps: Steps) -> pl.DataFrame:
        found = [
            self.breaches(steps, contract, is_covered).select("step", "evidence", "severity")
            for contract, is_covered in steps.shared(_periods)
            if self.is_stated_in(contract)
        ]
        return pl.concat(found) if found else pl.DataFrame()

    @abstractmethod
    def breaches(self, steps: Steps, contract: Contract, is_covered: pl.Expr) -> pl.DataFrame:
        """`step`, `evidence` and `severity`, for the steps that this contract covers. `steps` are of one agent."""

    def at_calls(self, calls: pl.DataFrame, fault: pl.Expr) -> pl.DataFrame:
        """A call that a guard or a person stopped did no harm, and is only a deviation."""
        stopped = pl.when(is_rejected).then(pl.lit(", and was stopped")).otherwise(pl.lit(""))
        return calls.with_columns(
            evidence=pl.format("{} {}{}", call_in_words, fault, stopped),
            severity=pl.when(is_rejected).then(pl.lit(DEVIATION)).otherwise(pl.lit(self.severity)),
        )


def _periods(steps: Steps) -> list[tuple[Contract, pl.Expr]]:
    """A step is judged by the day it happened, as the guard would have judged it."""
    contracts = stored_contracts(steps.settings)
    day = pl.coalesce(day_of("ts", steps.settings.timezone or "UTC"), "date")
    days = under_contract(steps.rows.select("agent", day=day).unique(), contracts, pl.col("day"))
    return [
        (contracts[number], day.is_in(own["day"].implode()))
        for (number,), own in days.group_by("contract", maintain_order=True)
    ]


def among(rows: pl.DataFrame, column: str, patterns: Sequence[str]) -> pl.Expr:
    """Whether the column matches. Each distinct value is tried once, by the guard's own function."""
    found = [name for name in rows[column].unique().drop_nulls() if matches(name, patterns)]
    return pl.col(column).is_in(found).fill_null(False)
