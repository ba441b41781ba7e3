"""What does it cost?"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from audit_assets.errors import AuditError, unknown_name
from audit_assets.metrics.attribution import AMOUNTS, DIMENSIONS, TAG, break_down, charges
from audit_assets.metrics.cost_change import CAUSES, priced_quantities, split_change
from audit_assets.queries.scope import Answer, Scope, side_by_side
from audit_assets.tables.expressions import known_sum, ratio, weighted
from audit_assets.tables.tags import tag_value

_RECENT_DAYS = 7
_PROJECTED_DAYS = 30
_FEATURE_TAG = "feature"


def cost(scope: Scope, by: Sequence[str], today: date) -> Answer:
    """With `by`, the one breakdown asked for; without, the usual ones."""
    summary = cost_summary(scope, today)
    if by:
        return {"summary": summary, "breakdown": _breakdown(scope, _known(scope, by)), "unpriced": unpriced(scope)}
    return {
        "summary": summary,
        "breakdown": _breakdown(scope, ["agent"]),
        "by_model": _breakdown(scope, ["model"]),
        "features": _features(scope),
        "change": _change(scope, today),
        "unpriced": unpriced(scope),
    }


def cost_summary(scope: Scope, today: date) -> pl.DataFrame:
    daily = scope.rows("cost_attribution").filter(pl.col("dimension") == "agent")
    totals = daily.select(known_sum(name) for name in AMOUNTS).with_columns(
        pl.col("llm_calls", "unpriced_calls").fill_null(0)
    )
    projection = pl.lit(None, pl.Float64)
    if recent := _recent(scope, today, _RECENT_DAYS):
        spent = known_sum(pl.col("cost_usd").filter(pl.col("date").is_between(*recent)))
        projection = spent / ((recent[1] - recent[0]).days + 1) * _PROJECTED_DAYS
    per_session = scope.rows("sessions").select(
        sessions=pl.col("weight").sum(),
        priced_sessions=weighted(pl.col("cost_usd").is_not_null()).fill_null(0),
        session_cost_usd=_mean("cost_usd"),
        session_tokens=_mean(pl.col("input_tokens") + pl.col("output_tokens").fill_null(0)),
        session_llm_calls=_mean("llm_calls"),
        session_tool_calls=_mean("tool_calls"),
        session_active_s=_mean("active_s"),
    )
    successes = scope.rows("support").select(pl.col("tasks_succeeded", "tasks_unknown").sum())
    return side_by_side(totals, daily.select(projected_30d_usd=projection), per_session, successes).with_columns(
        other_cost_usd=(
            pl.col("cost_usd") - pl.sum_horizontal("^(input|cache_read|cache_write|output)_cost_usd$")
        ).round(9),
        cache_read_share=ratio("cache_read_tokens", "input_tokens"),
        cost_per_success_usd=ratio("cost_usd", "tasks_succeeded"),
    )


def unpriced(scope: Scope) -> pl.DataFrame:
    """The models whose calls are missing from every total, and why."""
    reason = (
        pl.when(pl.col("input_tokens").fill_null(0) + pl.col("output_tokens").fill_null(0) == 0)
        .then(pl.lit("no tokens logged"))
        .when(pl.col("model").is_null())
        .then(pl.lit("no model logged"))
        .otherwise(pl.lit("no price"))
    )
    return (
        scope.rows("llm_calls")
        .filter("is_unpriced")
        .group_by("model", reason=reason)
        .agg(weighted("input_tokens"), weighted("output_tokens"), unpriced_calls=pl.col("weight").sum())
        .sort(-pl.col("unpriced_calls"), "model", "reason")
        .collect()
    )


def _mean(values: pl.Expr | str) -> pl.Expr:
    values = pl.col(values) if isinstance(values, str) else values
    return ratio(weighted(values), weighted(values.is_not_null()))


def _known(scope: Scope, by: Sequence[str]) -> list[str]:
    tags = scope.lake.scan("cost_attribution").select(pl.col("dimension").unique()).collect()["dimension"]
    known = {*DIMENSIONS, *tags, "date", "subagent"}
    for name in by:
        if name not in known:
            raise unknown_name("dimension", name, [TAG + name] if TAG + name in known else known)
    if len(set(by)) < len(by):
        raise AuditError("--by names a dimension twice. Name each once.")
    return list(by)


def _breakdown(scope: Scope, by: Sequence[str]) -> pl.DataFrame:
    charged = charges(scope.rows("llm_calls"), scope.rows("tool_calls"), scope.lake.timezone)
    rows = break_down(charged.with_columns(pl.col("date").cast(pl.String)), by)
    order = [*by] if by[0] in ("date", "hour") else [-pl.col("cost_usd"), *by]
    return rows.with_columns(share=ratio("cost_usd", pl.col("cost_usd").sum())).sort(order, nulls_last=True)


def _features(scope: Scope) -> pl.DataFrame:
    """Cost and time per task, by the `feature` tag or else the kind of task, against the mean of all tasks."""
    tasks = (
        scope.rows("tasks").select("tags", "task_kind", "weight", "cost_usd", "active_s", "unpriced_calls").collect()
    )
    means = {"task_cost_usd": _mean("cost_usd"), "task_active_s": _mean("active_s")}
    overall = tasks.select(**means)
    return (
        tasks.group_by(feature=pl.coalesce(tag_value(tasks["tags"], _FEATURE_TAG), "task_kind"))
        .agg(weighted("cost_usd"), weighted("unpriced_calls"), tasks=pl.col("weight").sum(), **means)
        .drop_nulls("feature")
        .with_columns(is_dear_and_slow=pl.all_horizontal(pl.col(name) > overall[name] * (1 + 1e-9) for name in means))
        .sort(pl.col("is_dear_and_slow").fill_null(False), "cost_usd", "feature", descending=True, nulls_last=True)
    )


def _recent(scope: Scope, today: date, days: int) -> tuple[date, date] | None:
    """The scope's last days. Today is not over, so it counts only when there is no other."""
    if not (period := scope.period()):
        return None
    first, last = period
    last = today - timedelta(1) if first < today <= last else last
    return max(first, last - timedelta(days - 1)), last


def _change(scope: Scope, today: date) -> pl.DataFrame:
    """The scope against as many days before it. With no start given, its last week against the one before."""
    whole, period = replace(scope, since=date.min, until=date.max).period(), scope.period()
    if whole and period and scope.since == date.min and (recent := _recent(scope, today, 2 * _RECENT_DAYS)):
        period = recent[1] - timedelta(max(((recent[1] - recent[0]).days + 1) // 2 - 1, 0)), recent[1]
    dates = dict.fromkeys(("since", "until", "previous_since", "previous_until"), pl.Date)
    amounts = (
        "cost_usd",
        "previous_cost_usd",
        "unpriced_calls",
        "previous_unpriced_calls",
        *(f"{cause}_usd" for cause in CAUSES),
    )
    rows = []
    if whole and period and period[0] - (length := period[1] - period[0] + timedelta(1)) >= whole[0]:
        now = replace(scope, since=period[0], until=period[1])
        then = replace(scope, since=now.since - length, until=now.until - length)
        after, before = (priced_quantities(part.rows("llm_calls"), part.rows("tool_calls")) for part in (now, then))
        missing = (unpriced(part)["unpriced_calls"].sum() for part in (now, then))
        if not (before.is_empty() or after.is_empty()):
            costs = (after["cost"].sum(), before["cost"].sum())
            rows.append(
                (now.since, now.until, then.since, then.until, *costs, *missing, *split_change(before, after).values())
            )
    return pl.DataFrame(rows, schema={**dates, **dict.fromkeys(amounts, pl.Float64)}, orient="row")
