"""Is it reliable?"""

import polars as pl

from audit_assets.metrics.health import health_totals, latencies
from audit_assets.metrics.intervals import with_mtbf
from audit_assets.queries.scope import Answer, Scope, each_row, rate, rate_of_rows, side_by_side
from audit_assets.tables.expressions import hour_of_day, is_kind, known_sum, ratio, seconds, weighted
from audit_assets.tables.vocabulary import Kind

_SUBJECT = ["kind", "name"]
_COUNTS = ("calls", "successes", "failures", "observed_successes", "observed_failures")
_OF_A_CALL = (
    *(*_SUBJECT, "ts", "duration_ms", "weight"),
    *("status", "error_class", "is_retry", "is_fallback", "is_cache_hit"),
)
_AGENT = ["agent", "agent_version"]


def reliability(scope: Scope) -> Answer:
    calls = scope.calls().select(*_OF_A_CALL, users=_user_group(scope)).collect().lazy()
    incidents = scope.rows("incidents").drop("date").collect()
    tools, models = (calls.filter(is_kind(kind)) for kind in (Kind.TOOL_CALL, Kind.LLM_CALL))
    return {
        "summary": side_by_side(reliability_summary(scope), _latency(tools, "tool"), _latency(models, "llm")),
        "by_agent": _by_agent(scope),
        "by_tool": _health(tools, tool=pl.col("name")).sort(-pl.col("failures", "calls"), "tool"),
        "by_model": _health(models, model=pl.col("name")).sort(-pl.col("failures", "calls"), "model"),
        "by_hour": _health(calls.drop_nulls("ts"), hour=hour_of_day(scope.lake.timezone)),
        "by_user": _health(calls.drop_nulls("users"), users=pl.col("users")),
        "incidents": incidents.sort("started_at", descending=True),
        "availability": _availability(incidents, calls),
    }


def reliability_summary(scope: Scope) -> pl.DataFrame:
    """From the small tables alone."""
    health = scope.in_memory("call_health", "kind", *_COUNTS, "rejections", "retries", "unfinished_calls", "cache_hits")
    by_kind = [
        health.filter(is_kind(kind))
        .select(pl.col(_COUNTS).sum())
        .select(
            pl.col("calls").alias(f"{label}_calls"),
            pl.col("failures").alias(f"failed_{label}_calls"),
            *_success_rate(f"{label}_success_rate"),
        )
        for label, kind in (("tool", Kind.TOOL_CALL), ("llm", Kind.LLM_CALL))
    ]
    is_clean = pl.col("failed_llm_calls") + pl.col("failed_tool_calls") == 0
    sessions = scope.rows("sessions").select(
        *rate_of_rows("failure_free_rate", is_clean, each_row),
        sessions=pl.col("weight").sum(),
        fallbacks=weighted("fallbacks").fill_null(0),
    )
    faults = pl.col("failures") - pl.col("rejections")
    calls = health.select(
        pl.col("retries", "unfinished_calls").sum(),
        known_sum("cache_hits"),
        cache_hit_rate=ratio(known_sum("cache_hits"), pl.col("calls").sum()),
        calls_between_failures=ratio(pl.col("calls").sum(), faults.sum()),
    )
    mtbf = with_mtbf(scope.rows("reliability").select(_mtbf_totals()).collect())
    incidents = scope.rows("incidents").select(incidents=pl.len(), mttr_s=pl.col("duration_s").mean())
    return side_by_side(sessions, *by_kind, calls, mtbf, incidents)


def _success_rate(name: str = "success_rate") -> list[pl.Expr]:
    successes, seen = pl.col("successes"), pl.col("observed_successes")
    return rate(name, successes, successes + pl.col("failures"), seen, seen + pl.col("observed_failures"))


def _mtbf_totals() -> list[pl.Expr]:
    return [known_sum("active_s"), pl.col("failures", "observed_failures").sum()]


def _health(calls: pl.LazyFrame, **by: pl.Expr) -> pl.DataFrame:
    # Apart, because sums can be streamed and quantiles cannot.
    calls = calls.with_columns(**by)
    totals = calls.group_by(*by).agg(**health_totals()).collect()
    waits = calls.group_by(*by).agg(**latencies(calls)).collect(engine="in-memory")
    return totals.join(waits, on=list(by), nulls_equal=True).with_columns(_success_rate()).sort(*by)


def _latency(calls: pl.LazyFrame, label: str) -> pl.LazyFrame:
    return calls.select("duration_ms", "weight").select(
        **{f"{label}_{name}": value for name, value in latencies(calls).items()}
    )


def _by_agent(scope: Scope) -> pl.DataFrame:
    health = scope.rows("call_health").group_by(_AGENT).agg(pl.col(_COUNTS).sum())
    return (
        with_mtbf(scope.rows("reliability").group_by(_AGENT).agg(_mtbf_totals()).collect())
        .join(health.select(*_AGENT, "calls", *_success_rate()).collect(), on=_AGENT, how="left", nulls_equal=True)
        .sort(_AGENT, nulls_last=True)
    )


def _user_group(scope: Scope) -> pl.Expr:
    """A user is new in the first session that the lake has of theirs, whatever the dates asked for."""
    sessions = scope.lake.scan("sessions").select("session_id", "user_id", "date", "started_at").drop_nulls("user_id")
    firsts = sessions.sort("date", "started_at", "session_id").unique("user_id", keep="first").collect()["session_id"]
    return (
        pl.when(pl.col("session_id").is_in(firsts.implode()))
        .then(pl.lit("new"))
        .when(pl.col("user_id").is_not_null())
        .then(pl.lit("returning"))
    )


def _availability(incidents: pl.DataFrame, calls: pl.LazyFrame) -> pl.DataFrame:
    """For each tool or model with an incident, over the time from its first call to its last."""
    affected = calls.filter(pl.col("name").is_in(incidents["name"].implode()))
    in_use = affected.group_by(_SUBJECT).agg(first_call=pl.col("ts").min(), last_call=pl.col("ts").max()).collect()
    down_since = pl.max_horizontal("started_at", "first_call")
    down_until = pl.min_horizontal(pl.coalesce("ended_at", "last_failure_at"), "last_call")
    return (
        incidents.join(in_use, on=_SUBJECT)
        .group_by(_SUBJECT)
        .agg(
            incidents=pl.len(),
            mttr_s=pl.col("duration_s").mean(),
            down_s=seconds(down_until - down_since).clip(0).sum(),
            watched_s=seconds(pl.col("last_call") - pl.col("first_call")).first(),
        )
        .with_columns(
            availability=1 - ratio("down_s", "watched_s"),
            between_outages_s=(pl.col("watched_s") - pl.col("down_s")) / pl.col("incidents"),
        )
        .sort("availability", "name")
    )
