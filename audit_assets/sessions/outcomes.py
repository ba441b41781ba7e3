"""Outcomes that the user defines by which tools were called."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from audit_assets.config import Outcome
from audit_assets.tables.columns import TASK_KEY
from audit_assets.tables.expressions import is_failed, is_ok


def ruled_outcomes(tool_calls: pl.LazyFrame, rules: Sequence[Outcome]) -> pl.DataFrame:
    """`is_success_by_rule` for each task that tried a rule's tool. Where several rules apply, the first decides."""
    none = pl.DataFrame(schema={"session_id": pl.String, "task_number": pl.Int64, "is_success_by_rule": pl.Boolean})
    return pl.concat([none, *(_apply(tool_calls, rule) for rule in rules)]).unique(TASK_KEY, keep="first")


def _apply(tool_calls: pl.LazyFrame, rule: Outcome) -> pl.DataFrame:
    columns = (*TASK_KEY, "event_id", "user_id", "seq", "ts", "status")
    is_in_scope = pl.lit(True) if rule.agent is None else pl.col("agent") == rule.agent
    tries = (
        tool_calls.filter(pl.col("tool") == rule.succeeded, is_in_scope, is_ok | is_failed).select(columns).collect()
    )
    stands = is_ok
    if rule.unless:
        undos = tool_calls.filter(pl.col("tool") == rule.unless, is_ok).select(columns).collect()
        stands &= ~pl.col("event_id").is_in(_undone(tries, undos, timedelta(hours=rule.within_hours)).implode())
    return tries.group_by(TASK_KEY).agg(is_success_by_rule=stands.any())


def _undone(tries: pl.DataFrame, undos: pl.DataFrame, window: timedelta) -> pl.Series:
    """The calls that an undoing call followed in time, in the same session or in any of the same user's."""
    is_in_time = (pl.col("ts_right") - pl.col("ts") <= window).fill_null(True)
    in_session = (
        tries.sort("seq")
        .join_asof(undos.sort("seq"), on="seq", by="session_id", strategy="forward", check_sortedness=False)
        .filter(pl.col("event_id_right").is_not_null(), is_in_time)
    )
    tries, undos = (calls.drop_nulls(["user_id", "ts"]).sort("ts") for calls in (tries, undos))
    by_user = tries.join_asof(
        undos,
        on="ts",
        by="user_id",
        strategy="forward",
        tolerance=window,
        allow_exact_matches=False,
        check_sortedness=False,
    ).drop_nulls("event_id_right")
    return pl.concat([in_session["event_id"], by_user["event_id"]])
