"""Finds what demotes an agent under the terms of its contract."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from audit_assets.config.contracts import Contract
from audit_assets.governance.contracts import under_contract
from audit_assets.governance.failure_rates import sustained_failures
from audit_assets.governance.standing import DECISION, standings
from audit_assets.tables.expressions import day_of, start_of_day
from audit_assets.tables.vocabulary import Category, Severity

_CAUSE = ("agent", "task_kind", "standing", "cause", "caused_at", "reason")
_ALL_KINDS = pl.lit(None, pl.String)

is_contract_finding = pl.col("category") == Category.CONTRACT.value
is_major_incident = is_contract_finding & (pl.col("severity") == Severity.CRITICAL.value)


def new_demotions(
    contracts: Sequence[Contract],
    changes: pl.DataFrame,
    support: pl.DataFrame,
    alerts: pl.LazyFrame,
    findings: pl.LazyFrame,
    timezone: str,
) -> list[dict[str, Any]]:
    """Rows for `demotions`: each cause that no decision has settled, and that lowers a standing."""
    decisions = changes.filter(cause=DECISION)
    settled = decisions.lazy().unique("agent", keep="last").select("agent", "settled_through", "settled_topics")
    sudden = [_p0s(alerts, settled, contracts, timezone), _major_incidents(findings, settled, contracts, timezone)]
    gradual = sustained_failures(support, contracts, decisions, timezone).with_columns(
        cause=pl.lit("failure_rate"), caused_at=start_of_day(timezone)
    )
    # A wrong clock can date a cause after any decision. It still demotes only once.
    known = changes.select("agent", "task_kind", "cause", caused_at="changed_at")
    earliest = (
        pl.concat(causes.select(_CAUSE) for causes in (*sudden, gradual))
        .filter(pl.col("standing") != "none")
        .join(known, on=known.columns, how="anti", nulls_equal=True)
        .sort("caused_at", "agent", "task_kind", "standing", "reason")
        .unique(["agent", "task_kind", "standing"], keep="first", maintain_order=True)
    )
    current = standings(changes)
    return [
        cause
        for cause in earliest.to_dicts()
        if current[cause["agent"]].apply(cause | {"changed_at": cause["caused_at"]})
    ]


def _is_unsettled(moment: str) -> pl.Expr:
    return (pl.col(moment) > pl.col("settled_through")).fill_null(True)


def _p0s(alerts: pl.LazyFrame, settled: pl.LazyFrame, contracts: Sequence[Contract], timezone: str) -> pl.DataFrame:
    """One that began before a decision still counts if it became a P0, or reached the agent, only afterwards."""
    has_grown = _is_unsettled("last_breach_at") & ~pl.col("settled_topics").list.contains(pl.col("topic"))
    hit = (
        alerts.filter(level="P0")
        .with_columns(agent="agents")
        .explode("agent")
        .join(settled, on="agent", how="left")
        .filter(_is_unsettled("fired_at") | has_grown)
        .with_columns(caused_at=pl.max_horizontal("fired_at", "settled_through"))
    )
    return under_contract(hit.collect(), contracts, day_of("caused_at", timezone)).select(
        "agent",
        task_kind=_ALL_KINDS,
        standing="on_p0",
        cause=pl.lit("p0"),
        caused_at="caused_at",
        reason=pl.format("P0 alert {}: {}", "alert_id", "summary"),
    )


def _major_incidents(
    findings: pl.LazyFrame, settled: pl.LazyFrame, contracts: Sequence[Contract], timezone: str
) -> pl.DataFrame:
    """The reason outlives the session's text, and so does not quote the evidence."""
    caused_at = pl.coalesce("ts", start_of_day(timezone))
    found = findings.filter(is_major_incident).select("agent", "rule", "tool", caused_at=caused_at)
    found = found.join(settled, on="agent", how="left").filter(_is_unsettled("caused_at"))
    return under_contract(found.collect(), contracts, day_of("caused_at", timezone)).select(
        "agent",
        task_kind=_ALL_KINDS,
        standing="on_major_incident",
        cause=pl.lit("major_incident"),
        caused_at="caused_at",
        reason="Major incident: " + pl.concat_str("rule", "tool", separator=" at ", ignore_nulls=True),
    )
