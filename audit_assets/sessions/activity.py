"""When sessions and always-on agents were active."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from audit_assets.tables.expressions import is_kind, is_rejected
from audit_assets.tables.vocabulary import Kind


def active_stretches(events: pl.LazyFrame, by: Sequence[str], idle_minutes: float) -> pl.DataFrame:
    """One row, with `since` and `until`, for each stretch of a group's events that has no idle gap in it.

    A running call is never idle. A span that merely stays open around others can be, and so can a call that
    waited for a person who then declined it: those count as two instants.
    """
    idle = timedelta(minutes=idle_minutes)
    is_running = is_kind(Kind.LLM_CALL, Kind.TOOL_CALL) & ~is_rejected
    is_whole = is_running | (pl.col("ended_at") - pl.col("ts") <= idle)
    timed = events.drop_nulls("ts").select(*by, since="ts", until="ended_at", is_whole=is_whole).collect()
    open_around = timed.filter(~pl.col("is_whole"))
    group = pl.col("group")
    opens = group.ne_missing(group.shift()) | (pl.col("since") - pl.col("until").cum_max().over(group).shift() > idle)
    return (
        pl.concat(
            [timed.filter("is_whole"), open_around.with_columns(until="since"), open_around.with_columns(since="until")]
        )
        .with_row_index("group")
        .with_columns(group.min().over(by))
        .sort("group", "since")
        .group_by(stretch=opens.cum_sum())
        .agg(pl.col(by).first(), pl.col("since").min(), pl.col("until").max())
        .drop("stretch")
    )


def timed_events(events: pl.LazyFrame, by: Sequence[str]) -> pl.LazyFrame:
    """The events of the groups whose length is known. One time among untimed events dates them, and no more."""
    timed = events.group_by(by).agg(is_timed=pl.col("ts").count() > pl.col("ts").is_null().any()).filter("is_timed")
    return events.join(timed, on=by, how="semi")
