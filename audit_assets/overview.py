"""The three answers at a glance, and what they leave out."""

from datetime import date
from difflib import get_close_matches

import polars as pl

from audit_assets.answers import Frames
from audit_assets.config import Settings
from audit_assets.cost.attribution import TAG
from audit_assets.cost.questions import cost_summary, unpriced
from audit_assets.findings.savings import changes_that_save
from audit_assets.query.scope import Scope
from audit_assets.reliability.questions import reliability_summary
from audit_assets.support.questions import support_summary

_TOP_SAVINGS = 3
_TYPOS = pl.Schema({"setting": pl.String, "logged": pl.String})


def overview(scope: Scope, settings: Settings, today: date) -> Frames:
    files = scope.lake.scan("source_files").filter(~pl.col("is_replaced"))
    return {
        "reliability": reliability_summary(scope),
        "cost": cost_summary(scope, today),
        "support": support_summary(scope),
        "savings": changes_that_save(scope, settings, today).head(_TOP_SAVINGS),
        "incidents": scope.rows("incidents").sort("started_at", descending=True).collect(),
        "unpriced": unpriced(scope),
        "dropped": scope.rows("sessions")
        .select(pl.col("dropped_events").sum())
        .filter(pl.col("dropped_events") > 0)
        .collect(),
        "likely_typos": _likely_typos(scope, settings),
        "skipped": files.filter(pl.col("status") == "skipped")
        .select("source_file", "reason")
        .sort("source_file")
        .collect(),
        "quarantined": scope.lake.scan("quarantine")
        .group_by("reason")
        .agg(pl.col("source_file", "source_line").first(), records=pl.len())
        .sort("records", "reason", descending=[True, False])
        .collect(),
    }


def _likely_typos(scope: Scope, settings: Settings) -> pl.DataFrame:
    """Names in the settings that the logs lack, though they have one very like it."""
    rules = settings.outcomes
    if not (rules or settings.tools or settings.agents or settings.support.task_kind_tag):
        return pl.DataFrame(schema=_TYPOS)
    calls = scope.rows("call_health").select("agent", "name").unique().collect()
    agents = scope.rows("reliability").select("agent").unique().collect()["agent"]
    dimensions = scope.rows("cost_attribution").select("dimension").unique().collect()["dimension"]
    tools = [*settings.tools, *(name for rule in rules for name in (rule.succeeded, rule.unless))]
    named_and_logged = (
        (tools, calls["name"]),
        ([*settings.agents, *(rule.agent for rule in rules)], agents),
        ([settings.support.task_kind_tag], dimensions.str.extract(f"^{TAG}(.*)")),
    )
    typos = {
        (name, near)
        for named, logged in named_and_logged
        for name in named
        if name and name not in logged
        for near in get_close_matches(name, logged.drop_nulls().to_list(), n=1, cutoff=0.8)
    }
    return pl.DataFrame(sorted(typos), schema=_TYPOS, orient="row")
