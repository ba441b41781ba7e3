"""The `dossiers` table."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from audit_assets.config.contracts import Contract
from audit_assets.governance.contracts import under_contract
from audit_assets.governance.standing import Standing
from audit_assets.tables.dossiers import DOSSIERS
from audit_assets.tables.expressions import day_of, ratio

_KIND = ["agent", "task_kind"]


def dossiers(
    support: pl.DataFrame, changes: pl.DataFrame, contracts: Sequence[Contract], days: Sequence[date], timezone: str
) -> pl.DataFrame:
    """A kind of task has a row on every day from its first, so that the last day is a whole dossier."""
    totals = support.group_by(DOSSIERS.key).agg(pl.col("tasks_succeeded", "tasks_failed", "observed_tasks").sum())
    kinds = totals.filter(pl.col("agent").is_in([each.agent for each in contracts]))
    every_day = (
        kinds.group_by(_KIND)
        .agg(first_day=pl.col("date").min())
        .join(pl.DataFrame({"date": days}, {"date": pl.Date}), how="cross")
        .filter(pl.col("date") >= pl.col("first_day"))
    )
    rows = under_contract(every_day, contracts, pl.col("date"))
    if rows.is_empty():
        return pl.DataFrame(schema=DOSSIERS.schema)
    # A decision is usually taken after the last day that has logs.
    dated = changes.with_columns(date=day_of("changed_at", timezone).clip(upper_bound=max(days)))
    return (
        pl.concat(_with_standing(own, dated.filter(agent=agent)) for (agent,), own in rows.group_by("agent"))
        .join(totals, on=DOSSIERS.key, how="left", nulls_equal=True)
        .with_columns(pl.col("tasks_succeeded", "tasks_failed", "observed_tasks").fill_null(0))
        .with_columns(failure_rate=ratio("tasks_failed", pl.col("tasks_failed") + pl.col("tasks_succeeded")))
        .sort(DOSSIERS.key)
    )


def _with_standing(rows: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    days_of_change = pl.lit(changes["date"].sort()).search_sorted(pl.col("date"), "right")
    spells = rows.with_columns(spell=days_of_change).partition_by("spell")
    return pl.concat(
        spell.hstack(
            Standing(changes.filter(pl.col("date") <= spell["date"][0]).to_dicts()).of_kinds(spell["task_kind"])
        )
        for spell in spells
    )
