"""When sessions and always-on agents were active: the `active_periods` table."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import polars as pl

from audit_assets.tables.expressions import is_kind, is_rejected, seconds
from audit_assets.tables.vocabulary import Kind

_OWNER = ["date", "agent", "agent_version", "weight"]


def active_periods(events: pl.LazyFrame, monitors: Mapping[str, float], idle_minutes: float) -> pl.DataFrame:
    periods = [periods_of(events.drop_nulls("session_id"), ["session_id"], idle_minutes, _OWNER)]
    for name, gap_minutes in monitors.items():
        beats = events.filter(is_kind(Kind.HEARTBEAT), pl.col("agent") == name)
        periods.append(periods_of(beats, _OWNER, gap_minutes))
    return pl.concat(periods, how="diagonal").sort("started_at", "session_id", "agent", "agent_version")


def periods_of(events: pl.LazyFrame, by: Sequence[str], idle_minutes: float, carry: Sequence[str] = ()) -> pl.DataFrame:
    """One row, with `started_at` and `ended_at`, for each run of a group's events that has no idle gap in it.

    A running call is never idle. A span that merely stays open around others can be, and so can a call that
    waited for a person who then declined it: those count as two instants.
    """
    is_running = is_kind(Kind.LLM_CALL, Kind.TOOL_CALL) & ~is_rejected
    is_whole = is_running | (pl.col("ended_at") - pl.col("ts") <= timedelta(minutes=idle_minutes))
    # One time among untimed events dates them, and says nothing of how long they took.
    is_timed = (pl.col("started_at").count() > pl.col("started_at").is_null().any()).over(by)
    timed = events.select(*by, *carry, "ended_at", started_at="ts", is_whole=is_whole).collect()
    if timed["started_at"].has_nulls():
        timed = timed.filter(is_timed).drop_nulls("started_at")
    around = timed.filter(~pl.col("is_whole"))
    instants = (around.with_columns(ended_at="started_at"), around.with_columns(started_at="ended_at"))
    return joined(pl.concat([timed.filter("is_whole"), *instants]).drop("is_whole"), by, idle_minutes)


def joined(periods: pl.DataFrame, by: Sequence[str], gap_minutes: float) -> pl.DataFrame:
    """Join each group's periods that overlap, or that lie no further apart than the gap."""
    group = pl.col("group")
    gap = pl.col("started_at") - pl.col("ended_at").cum_max().over(group).shift()
    opens = group.ne_missing(group.shift()) | (gap > timedelta(minutes=gap_minutes))
    return (
        periods.with_row_index("group")
        .with_columns(group.min().over(by))
        .sort("group", "started_at")
        .group_by(period=opens.cum_sum())
        .agg(pl.exclude("ended_at").first(), pl.col("ended_at").max())
        .drop("period", "group")
    )


def active_time(periods: pl.LazyFrame, by: Sequence[str]) -> pl.LazyFrame:
    return periods.group_by(by).agg(active_s=seconds((pl.col("ended_at") - pl.col("started_at")).sum()))
