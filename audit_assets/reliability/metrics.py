"""The daily tables `error_distribution`, `call_health`, `failed_calls` and `reliability`."""

from collections.abc import Mapping

import polars as pl

from audit_assets.masking.hashing import short_digest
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
    start_of_day,
    start_of_hour,
    summed,
    weighted,
)
from audit_assets.tables.vocabulary import Kind

MEASURED = (
    *("ts", "duration_ms", "weight", "status", "error_class"),
    *("is_failure", "is_retry", "is_fallback", "is_cache_hit"),
)
_is_failure = pl.col("is_failure")
_SUCCESSES = ("successes", "observed_successes")
_TIMELINE = ["date", "kind", "name"]
_ORDER = ["ts", "session_id", "seq"]
_PLACES = 2**16
_KEY = ["date", "is_undated", "agent", "agent_version"]


def error_subtotals(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    failed = all_calls(llm_calls, tool_calls).filter(is_failed)
    return error_distribution(
        failed.select(
            *(*ERROR_DISTRIBUTION.key, "ts", "seq"),
            failed_calls="weight",
            failures=(_is_failure * pl.col("weight")).fill_null(0),
            observed_failures=_is_failure.fill_null(False),
            example_session_id="session_id",
            example_event_id="event_id",
        )
    )


def error_distribution(subtotals: pl.LazyFrame) -> pl.DataFrame:
    order = ("ts", "example_session_id", "seq")
    return summed(subtotals.sort(order), ERROR_DISTRIBUTION.key, *map(pl.first, (*order, "example_event_id")))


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


def by_hour_and_name() -> pl.Expr:
    """Percentiles and places in a timeline cannot be added up, so each hour's calls of one name stay together."""
    key = pl.concat_str(pl.col("hour").dt.epoch(), pl.col("name").cast(pl.String), separator=" ", ignore_nulls=True)
    return short_digest(key) % _PLACES / _PLACES


def measured_calls(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame, timezone: str) -> pl.DataFrame:
    calls = all_calls(llm_calls, tool_calls).with_columns(hour=start_of_hour(timezone))
    # Quantiles need every call in memory, so words are held as categories and grouped by one number.
    return calls.select(*CALL_HEALTH.key, *MEASURED).cast({pl.String: pl.Categorical}).collect()


def call_health(measured: pl.LazyFrame) -> pl.DataFrame:
    narrow = measured.collect().lazy()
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


def timelines(
    llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame, call_health: pl.LazyFrame, timezone: str
) -> pl.DataFrame:
    """By `row_of`: each `failure`, each timed `success`, and what each `hour` needs to know of the day's others."""
    calls = all_calls(llm_calls, tool_calls).with_columns(hour=start_of_hour(timezone))
    placed = (*_TIMELINE, *_ORDER, "hour", "weight", "is_failure")
    rows = {
        "failure": calls.filter(is_failed).select(*placed, "is_undated", "event_id", "agent", "error_class"),
        "success": calls.drop_nulls("ts").filter(~_is_failure).select(placed),
        "hour": _other_hours(call_health).lazy(),
    }
    marked = (each.with_columns(row_of=pl.lit(name, pl.Enum(list(rows)))) for name, each in rows.items())
    return pl.concat(marked, how="diagonal").cast(dict.fromkeys(("kind", "name"), pl.Categorical)).collect()


def failed_calls(rows: pl.LazyFrame) -> pl.DataFrame:
    """From the `timelines` of any whole hours of a tool or model."""
    of_hours = (*_SUCCESSES, "later_success_at")
    failed = rows.filter(row_of="failure").drop(of_hours).with_columns(_is_failure.fill_null(False)).collect()
    if failed.is_empty():
        return pl.DataFrame(schema=FAILED_CALLS.schema)
    hours = rows.filter(row_of="hour").select(*_TIMELINE, "hour", *of_hours).collect()
    return (
        failed.join(_among_successes(rows.drop_nulls(["ts", "is_failure"])), on=["session_id", "seq"], how="left")
        .join(hours, on=[*_TIMELINE, "hour"], how="left", nulls_equal=True)
        .with_columns(
            *(pl.col(f"{name}_before") + pl.col(name) for name in _SUCCESSES),
            pl.coalesce("next_success_at", pl.when("is_failure").then("later_success_at")),
        )
        .cast({pl.Categorical: pl.String})
        .sort(_ORDER)
    )


def _among_successes(calls: pl.LazyFrame) -> pl.DataFrame:
    """Each failure's place within its hour."""
    timeline, succeeded = ("hour", "kind", "name"), pl.col("succeeded")
    return (
        calls.select(*timeline, *_ORDER, "weight", succeeded=~_is_failure)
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


def _other_hours(call_health: pl.LazyFrame) -> pl.DataFrame:
    """For each hour, the successes of the day's earlier hours, and the first success of its later ones."""
    return (
        call_health.drop_nulls("hour")
        .group_by(*_TIMELINE, "hour")
        .agg(pl.sum(*_SUCCESSES), pl.min("first_success_at"))
        .sort("hour")
        .collect()
        .with_columns(
            pl.col(_SUCCESSES).cum_sum().shift(fill_value=0).over(_TIMELINE),
            later_success_at=pl.col("first_success_at").shift(-1).backward_fill().over(_TIMELINE),
        )
    )


def reliability_subtotals(
    active_periods: pl.LazyFrame,
    sessions: pl.LazyFrame,
    llm_calls: pl.LazyFrame,
    tool_calls: pl.LazyFrame,
    monitors: Mapping[str, float],
    timezone: str,
) -> pl.DataFrame:
    """Rows of calls, and rows of active time."""
    timed_sessions = sessions.drop_nulls("active_s").select("session_id", has_times=True)
    counts = _count_calls(all_calls(llm_calls, tool_calls), timed_sessions)
    # Their time would count as free of failure.
    unrated = sessions.filter(pl.col("failures").is_null(), pl.col("llm_calls") + pl.col("tool_calls") > 0)
    watched = active_periods.join(unrated, on="session_id", how="anti", maintain_order="left").collect()
    return pl.concat([counts, _active_by_day(_counted_periods(watched, monitors), timezone)], how="diagonal")


def reliability(subtotals: pl.LazyFrame) -> pl.DataFrame:
    # Heartbeats that name no version are put down to the one that made most of that day's calls.
    busiest = (
        summed(subtotals.select(*_KEY, "observed_calls").drop_nulls("observed_calls"), _KEY)
        .sort("observed_calls", "agent_version")
        .unique(["date", "agent"], keep="last")
        .select("date", "agent", busiest="agent_version")
    )
    named = subtotals.join(busiest.lazy(), on=["date", "agent"], how="left").with_columns(
        pl.coalesce("agent_version", pl.when("is_heartbeat").then("busiest"))
    )
    return (
        summed(named.drop("is_heartbeat", "busiest"), _KEY)
        .with_columns(pl.exclude(*_KEY, "active_s", "failures", "timed_failures").fill_null(0))
        .with_columns(calls_between_failures=ratio("rated_calls", "failures"))
        .pipe(with_mtbf)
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


def _active_by_day(periods: pl.DataFrame, timezone: str) -> pl.DataFrame:
    days = pl.date_ranges(day_of("started_at", timezone), day_of("ended_at", timezone))
    until = pl.min_horizontal("ended_at", start_of_day(timezone, pl.col("date") + pl.duration(days=1)))
    since = pl.max_horizontal("started_at", start_of_day(timezone))
    return (
        periods.with_columns(date=days, is_undated=False)
        .explode("date")
        .group_by(*_KEY, is_heartbeat=pl.col("session_id").is_null())
        .agg(active_s=weighted(seconds(until - since)))
    )
