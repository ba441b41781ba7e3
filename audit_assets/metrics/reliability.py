"""The `reliability` table."""

from collections.abc import Mapping

import polars as pl

from audit_assets.config import Agent
from audit_assets.metrics.calls import all_calls
from audit_assets.metrics.intervals import with_mtbf
from audit_assets.sessions.activity import active_stretches
from audit_assets.tables.expressions import (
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

_KEY = ["date", "agent", "agent_version"]


def reliability(
    events: pl.LazyFrame,
    sessions: pl.LazyFrame,
    llm_calls: pl.LazyFrame,
    tool_calls: pl.LazyFrame,
    agents: Mapping[str, Agent],
    idle_minutes: float,
    timezone: str,
) -> pl.DataFrame:
    always_on = {name: agent.heartbeat_gap_minutes for name, agent in agents.items() if agent.always_on}
    timed_sessions = sessions.drop_nulls("active_s").select("session_id", has_times=True)
    in_sessions = events.join(timed_sessions, on="session_id", how="semi")
    has_sessions = ~pl.col("agent").is_in(pl.Series(always_on.keys(), dtype=pl.String).implode()).fill_null(False)
    stretches = [
        active_stretches(
            in_sessions.filter(has_sessions), ["session_id", "agent", "agent_version", "weight"], idle_minutes
        ),
        *(_covered_by_heartbeats(events, agent, gap_minutes) for agent, gap_minutes in always_on.items()),
    ]
    active = _active_by_day(pl.concat(stretches, how="diagonal"), timezone)
    counts = _count_calls(all_calls(llm_calls, tool_calls), timed_sessions)
    return (
        counts.join(active, on=_KEY, how="full", coalesce=True, nulls_equal=True)
        .with_columns(pl.exclude(*_KEY, "active_s").fill_null(0))
        .with_columns(calls_between_failures=ratio(pl.col("llm_calls") + pl.col("tool_calls"), "faults"))
        .pipe(with_mtbf)
        .sort(_KEY)
    )


def _count_calls(calls: pl.LazyFrame, timed_sessions: pl.LazyFrame) -> pl.DataFrame:
    is_model_call, is_tool_call = is_kind(Kind.LLM_CALL), is_kind(Kind.TOOL_CALL)
    is_fault = is_failed & ~is_rejected
    is_timed_fault = is_fault & pl.col("has_times").is_not_null()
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
            faults=weighted(is_fault),
            failures=weighted(is_timed_fault),
            observed_calls=pl.len(),
            observed_failures=is_timed_fault.sum(),
        )
        .collect()
    )


def _covered_by_heartbeats(events: pl.LazyFrame, agent: str, gap_minutes: float) -> pl.DataFrame:
    beats = events.filter(is_kind(Kind.HEARTBEAT), pl.col("agent") == agent)
    return active_stretches(beats, ["agent", "agent_version"], gap_minutes).with_columns(weight=1.0)


def _active_by_day(stretches: pl.DataFrame, timezone: str) -> pl.DataFrame:
    days = stretches.with_columns(date=pl.date_ranges(day_of("since", timezone), day_of("until", timezone))).explode(
        "date"
    )
    until = pl.min_horizontal("until", _start_of(pl.col("date") + pl.duration(days=1), timezone))
    since = pl.max_horizontal("since", _start_of(pl.col("date"), timezone))
    return days.group_by(_KEY).agg(active_s=weighted(seconds(until - since)))


def _start_of(day: pl.Expr, timezone: str) -> pl.Expr:
    def local(hour: int) -> pl.Expr:
        naive = day.cast(pl.Datetime("us")) + pl.duration(hours=hour)
        return naive.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")

    # Where summer time begins at midnight, that day starts at one.
    return pl.coalesce(local(0), local(1)).dt.convert_time_zone("UTC")
