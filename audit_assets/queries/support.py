"""Does it help?"""

import polars as pl

from audit_assets.metrics.intervals import weighted_quantile
from audit_assets.metrics.support import pass_k, support_totals
from audit_assets.queries.scope import Answer, Scope, rate, side_by_side
from audit_assets.tables.expressions import is_failed, is_kind, known_sum, ratio, weighted
from audit_assets.tables.vocabulary import Kind

_TOTALS = [known_sum(name) for name in support_totals()]


def support(scope: Scope) -> Answer:
    daily, tasks = scope.rows("support"), scope.rows("tasks")
    waits = tasks.select(
        weighted_quantile(f"{wait}_s", share).alias(f"{wait}_{label}_s")
        for wait in ("first_response", "result")
        for label, share in (("p50", 0.5), ("p95", 0.95))
    )
    by_kind = _with_rates(daily.group_by("task_kind").agg(_TOTALS)).join(
        _weak_spots(scope), on="task_kind", how="left", nulls_equal=True
    )
    return {
        "summary": side_by_side(support_summary(scope), waits),
        "by_agent": _with_rates(daily.group_by("agent", "agent_version").agg(_TOTALS))
        .sort("agent", "agent_version", nulls_last=True)
        .collect(),
        "by_task_kind": by_kind.sort(-pl.col("tasks"), "task_kind").collect(),
        "pass_k": pass_k(tasks),
        "milestones": _milestones(tasks),
        "measures": _measures(scope),
    }


def support_summary(scope: Scope) -> pl.DataFrame:
    return _with_rates(scope.rows("support").select(_TOTALS)).collect()


def _with_rates(totals: pl.LazyFrame) -> pl.LazyFrame:
    """Success is over the tasks whose outcome is known. How many are not is given beside it."""
    known = pl.col("tasks_succeeded") + pl.col("tasks_failed")
    observed = pl.col("observed_succeeded") + pl.col("observed_failed")
    votes = pl.col("thumbs_up") + pl.col("thumbs_down")
    seen = pl.col("observed_tasks") / pl.col("tasks")
    return totals.with_columns(
        *rate("success_rate", "tasks_succeeded", known, observed),
        *rate("effective_success_rate", "effective_successes", known, observed),
        *rate("handoff_rate", "handoffs", "tasks", "observed_tasks"),
        *rate("unknown_intent_rate", "unknown_intents", "tasks_with_intent", pl.col("tasks_with_intent") * seen),
        *rate("thumbs_up_rate", "thumbs_up", votes, votes * seen),
        turns_per_success=ratio("turns", "tasks_succeeded"),
        cost_per_success_usd=ratio("cost_usd", "tasks_succeeded"),
    )


def _weak_spots(scope: Scope) -> pl.LazyFrame:
    """For each kind of task, the tool or model that failed in the most of its failed attempts."""
    task = ["session_id", "task_number"]
    failed_tasks = scope.rows("tasks").filter(pl.col("outcome") == "failure").select(*task, "task_kind", "weight")
    failed_calls = Scope(scope.lake, until=scope.until).calls().filter(is_failed).select(*task, "name").unique()
    return (
        failed_tasks.join(failed_calls, on=task)
        .group_by("task_kind", fails_at="name")
        .agg(failed_there=pl.col("weight").sum())
        .sort(-pl.col("failed_there"), "fails_at")
        .unique("task_kind", keep="first")
    )


def _milestones(tasks: pl.LazyFrame) -> pl.DataFrame:
    """The share of each agent's tasks that reached each milestone."""
    of_agent = tasks.group_by("agent").agg(all_tasks=pl.col("weight").sum(), observed=pl.len())
    return (
        tasks.select("agent", "weight", milestone="milestones")
        .explode("milestone")
        .drop_nulls("milestone")
        .group_by("agent", "milestone")
        .agg(tasks=pl.col("weight").sum())
        .join(of_agent, on="agent", nulls_equal=True)
        .select("agent", "milestone", "tasks", *rate("reached_rate", "tasks", "all_tasks", "observed"))
        .sort("agent", -pl.col("tasks"), "milestone")
        .collect()
    )


def _measures(scope: Scope) -> pl.DataFrame:
    return (
        scope.rows("events")
        .filter(is_kind(Kind.MEASURE), pl.col("value").is_not_null())
        .group_by("agent", measure="name")
        .agg(readings=pl.col("weight").sum(), total=weighted("value"), median=weighted_quantile("value", 0.5))
        .with_columns(mean=ratio("total", "readings"))
        .sort("agent", "measure")
        .collect()
    )
