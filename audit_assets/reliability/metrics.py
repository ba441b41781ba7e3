"""The daily tables `error_distribution`, `call_health`, `failed_calls` and `reliability`."""

from collections.abc import Mapping

import polars as pl

from audit_assets.reliability.tables import CALL_HEALTH, ERROR_DISTRIBUTION, FAILED_CALLS
from audit_assets.sessions.activity import joined
from audit_assets.stats import weighted_quantile, with_mtbf
from audit_assets.tables.expressions import (
    all_calls,
    day_of,
    is_failed,
    is_kind,
    is_rejected,
    is_unfinished,
    ratio,
    seconds,
    weighted,
)
from audit_assets.tables.vocabulary import Kind

MEASURED = (
    *("ts", "duration_ms", "weight", "status", "error_class"),
    *("is_failure", "is_retry", "is_fallback", "is_cache_hit"),
)
_is_failure = pl.col("is_failure")


_TIMELINE = ["date", "kind", "name"]
_ORDER = ["ts", "session_id", "seq"]


_KEY = ["date", "is_undated", "agent", "agent_version"]


def error_distribution(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    key = ERROR_DISTRIBUTION.key
    return (
        all_calls(llm_calls, tool_calls)
        .filter(is_failed)
        .select(*key, "is_failure", "weight", "ts", "session_id", "seq", "event_id")
        .collect()
        .sort("ts", "session_id", "seq")
        .group_by(key)
        .agg(
            failed_calls=pl.col("weight").sum(),
            failures=weighted("is_failure").fill_null(0),
            observed_failures=pl.col("is_failure").sum(),
            example_session_id=pl.col("session_id").first(),
            example_event_id=pl.col("event_id").first(),
        )
        .sort(key)
    )


def health_totals() -> dict[str, pl.Expr]:
    """What any group of calls adds up to."""
    return {
        "calls": pl.col("weight").sum(),
        "successes": weighted(~_is_failure),
        "failures": weighted(_is_failure),
        "failed_calls": weighted(pl.when(is_failed | _is_failure.is_not_null()).then(is_failed)),
        "unfinished_calls": weighted(is_unfinished),
        "retries": weighted("is_retry"),
        "fallbacks": weighted("is_fallback"),
        "cache_hits": weighted("is_cache_hit"),
        "observed_calls": pl.len(),
        "observed_successes": (~_is_failure).sum(),
        "observed_failures": _is_failure.sum(),
        "rejections": weighted(is_rejected),
    }


def latencies(calls: pl.LazyFrame, column: str = "duration_ms") -> dict[str, pl.Expr]:
    """For any group of these calls. Where none was sampled, the same values are found without sorting."""
    shares = {"p50_ms": 0.5, "p95_ms": 0.95}
    if calls.select((pl.col("weight") != 1).any()).collect().item():
        return {name: weighted_quantile(column, share) for name, share in shares.items()}
    return {name: pl.col(column).quantile(share, "equiprobable") for name, share in shares.items()}


def call_health(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame, timezone: str) -> pl.DataFrame:
    # Local hours, so that none straddles midnight in a zone that is offset by half an hour.
    local = pl.col("ts").dt.convert_time_zone(timezone)
    into_hour = pl.duration(minutes=local.dt.minute(), seconds=local.dt.second(), microseconds=local.dt.microsecond())
    calls = all_calls(llm_calls, tool_calls).with_columns(hour=pl.col("ts") - into_hour)
    # Quantiles need every call in memory, so words are held as categories and grouped by one number.
    narrow = calls.select(*CALL_HEALTH.key, *MEASURED).cast({pl.String: pl.Categorical}).collect().lazy()
    return (
        narrow.group_by(pl.struct(CALL_HEALTH.key).hash().alias("key"))
        .agg(
            pl.first(*CALL_HEALTH.key),
            **health_totals(),
            **latencies(narrow),
            first_success_at=pl.when(~_is_failure).then("ts").min(),
        )
        .cast({pl.Categorical: pl.String})
        .sort(CALL_HEALTH.key)
        .collect(engine="in-memory")
    )


def failed_calls(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    calls = all_calls(llm_calls, tool_calls)
    failed = (
        calls.filter(is_failed)
        .select(
            *_TIMELINE,
            *_ORDER,
            "is_undated",
            "event_id",
            "agent",
            "error_class",
            "weight",
            pl.col("is_failure").fill_null(False),
        )
        .collect()
    )
    if failed.is_empty():
        return pl.DataFrame(schema=FAILED_CALLS.schema)
    # A kind at a time, and without the other columns, since every success has to be sorted.
    timed = calls.drop_nulls(["ts", "is_failure"])
    places = pl.concat(_among_successes(timed.filter(kind=kind)) for kind in failed["kind"].unique())
    return failed.join(places, on=["session_id", "seq"], how="left").sort(_ORDER)


def _among_successes(calls: pl.LazyFrame) -> pl.DataFrame:
    timeline, succeeded = ("date", "name"), pl.col("succeeded")
    return (
        calls.select("date", pl.col("name").cast(pl.Categorical), *_ORDER, "weight", succeeded=~pl.col("is_failure"))
        .collect()
        .sort(_ORDER)
        .select(
            *("session_id", "seq", "succeeded"),
            successes_before=(succeeded * pl.col("weight")).cum_sum().over(timeline),
            observed_successes_before=succeeded.cum_sum().over(timeline),
            next_success_at=pl.when(succeeded).then("ts").backward_fill().over(timeline),
        )
        .filter(~succeeded)
    )


def reliability(
    active_periods: pl.LazyFrame,
    sessions: pl.LazyFrame,
    llm_calls: pl.LazyFrame,
    tool_calls: pl.LazyFrame,
    monitors: Mapping[str, float],
    timezone: str,
) -> pl.DataFrame:
    timed_sessions = sessions.drop_nulls("active_s").select("session_id", has_times=True)
    counts = _count_calls(all_calls(llm_calls, tool_calls), timed_sessions)
    # Their time would count as free of failure.
    unrated = sessions.filter(pl.col("failures").is_null(), pl.col("llm_calls") + pl.col("tool_calls") > 0)
    watched = active_periods.join(unrated, on="session_id", how="anti", maintain_order="left").collect()
    active = _active_by_day(_counted_periods(watched, monitors), counts, timezone)
    return (
        counts.join(active, on=_KEY, how="full", coalesce=True, nulls_equal=True)
        .with_columns(pl.exclude(*_KEY, "active_s", "failures", "timed_failures").fill_null(0))
        .with_columns(calls_between_failures=ratio("rated_calls", "failures"))
        .pipe(with_mtbf)
        .sort(_KEY)
    )


def _count_calls(calls: pl.LazyFrame, timed_sessions: pl.LazyFrame) -> pl.DataFrame:
    is_model_call, is_tool_call = is_kind(Kind.LLM_CALL), is_kind(Kind.TOOL_CALL)
    is_failure = pl.col("is_failure")
    is_timed_failure = pl.when("has_times").then(is_failure)
    return (
        calls.join(timed_sessions, on="session_id", how="left")
        .group_by(_KEY)
        .agg(
            llm_calls=weighted(is_model_call),
            failed_llm_calls=weighted(is_model_call & is_failed),
            tool_calls=weighted(is_tool_call),
            failed_tool_calls=weighted(is_tool_call & is_failed),
            unfinished_calls=weighted(is_unfinished),
            retries=weighted("is_retry"),
            rated_calls=weighted(is_failure.is_not_null()),
            failures=weighted(is_failure),
            timed_failures=weighted(is_timed_failure),
            observed_calls=pl.len(),
            observed_failures=is_failure.sum(),
            observed_timed_failures=is_timed_failure.sum(),
        )
        .collect()
    )


def _counted_periods(periods: pl.DataFrame, monitors: Mapping[str, float]) -> pl.DataFrame:
    """An always-on agent's heartbeats, joined across midnights, in place of its sessions."""
    for name, gap_minutes in monitors.items():
        is_its = pl.col("agent").eq_missing(name)
        covered = joined(periods.filter(is_its, pl.col("session_id").is_null()), ["agent_version"], gap_minutes)
        periods = pl.concat([periods.filter(~is_its), covered], how="diagonal")
    return periods


def _active_by_day(periods: pl.DataFrame, counts: pl.DataFrame, timezone: str) -> pl.DataFrame:
    days = pl.date_ranges(day_of("started_at", timezone), day_of("ended_at", timezone))
    until = pl.min_horizontal("ended_at", _start_of(pl.col("date") + pl.duration(days=1), timezone))
    since = pl.max_horizontal("started_at", _start_of(pl.col("date"), timezone))
    # Heartbeats that name no version are put down to the one that made most of that day's calls.
    busiest = counts.sort("observed_calls", "agent_version").unique(["date", "agent"], keep="last")
    stand_in = pl.when(pl.col("session_id").is_null()).then("busiest_version")
    return (
        periods.with_columns(date=days, is_undated=False)
        .explode("date")
        .join(busiest.select("date", "agent", busiest_version="agent_version"), on=["date", "agent"], how="left")
        .with_columns(pl.coalesce("agent_version", stand_in))
        .group_by(_KEY)
        .agg(active_s=weighted(seconds(until - since)))
    )


def _start_of(day: pl.Expr, timezone: str) -> pl.Expr:
    def local(hour: int) -> pl.Expr:
        naive = day.cast(pl.Datetime("us")) + pl.duration(hours=hour)
        return naive.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")

    # Where summer time begins at midnight, that day starts at one.
    return pl.coalesce(local(0), local(1)).dt.convert_time_zone("UTC")
