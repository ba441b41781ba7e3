"""The part of a lake that a question is about."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from audit_assets.errors import AuditError, unknown_name
from audit_assets.lake.lake import Lake
from audit_assets.metrics.calls import all_calls
from audit_assets.metrics.intervals import wilson
from audit_assets.tables import TABLES
from audit_assets.tables.expressions import day_of, ratio
from audit_assets.tables.vocabulary import NONE

Answer = dict[str, pl.DataFrame]
"""Sections by name. One named `summary` has a single row."""


@dataclass(frozen=True)
class Scope:
    lake: Lake
    since: date = date.min
    until: date = date.max
    agent: str | None = None

    def validated(self) -> "Scope":
        if self.until < self.since:
            raise AuditError(f"--until {self.until} is before --since {self.since}. Swap them.")
        if self.agent is not None:
            agents = self.lake.scan("support").select(pl.col("agent").fill_null(NONE).unique()).collect()["agent"]
            others = self.lake.scan("reliability").select(pl.col("agent").drop_nulls().unique()).collect()["agent"]
            if self.agent not in {*agents, *others}:
                raise unknown_name("agent", self.agent, [*agents, *others])
        return self

    def rows(self, table: str) -> pl.LazyFrame:
        """A table's rows, by the day they happened. A session counts on the day it started."""
        happened = {
            "llm_calls": pl.col("call_date"),
            "tool_calls": pl.col("call_date"),
            "tasks": pl.col("end_date"),
            "events": pl.coalesce(day_of("ts", self.lake.timezone), "date"),
        }.get(table)
        manifest = self.lake.manifest
        days = [
            day
            for day in manifest.of(table)
            if any(
                self.since <= other <= self.until
                for other in (day, *(() if happened is None else manifest.later_days(day)))
            )
        ]
        rows = self.lake.scan(table, days)
        if happened is not None:
            rows = rows.filter(happened.is_between(self.since, self.until))
        if self.agent is None:
            return rows
        if "agents" in TABLES[table].schema:
            return rows.filter(pl.col("agents").list.contains(pl.lit(self.agent)))
        return rows.filter(pl.col("agent").fill_null(NONE) == self.agent) if "agent" in TABLES[table].schema else rows

    def calls(self) -> pl.LazyFrame:
        return all_calls(self.rows("llm_calls"), self.rows("tool_calls"))

    def period(self) -> tuple[date, date] | None:
        """The scope's first and last day, within those that the lake has events for."""
        manifest = self.lake.manifest
        days = [
            other
            for day, partition in manifest.of("events").items()
            for other in (day, *partition.later_days)
            if partition.rows
        ]
        first, last = max(self.since, min(days, default=date.max)), min(self.until, max(days, default=date.min))
        return (first, last) if first <= last else None


def rate(name: str, part: pl.Expr | str, whole: pl.Expr | str, observed: pl.Expr | str) -> list[pl.Expr]:
    """The columns `name`, `name_low` and `name_high`: a rate and its 95% interval."""
    share = ratio(part, whole).clip(0, 1)
    low, high = wilson(share, pl.col(observed) if isinstance(observed, str) else observed)
    return [share.alias(name), low.alias(f"{name}_low"), high.alias(f"{name}_high")]


def side_by_side(*rows: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """One row from several."""
    return pl.concat(pl.collect_all(row.lazy() for row in rows), how="horizontal")
