"""Decides which task each event belongs to."""

import polars as pl

from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

_is_outcome = is_kind(Kind.TASK_END)
_is_work = is_kind(Kind.TASK_START, Kind.USER_MESSAGE, Kind.INTENT, Kind.PLAN, Kind.LLM_CALL, Kind.TOOL_CALL)
_is_step = _is_outcome | _is_work
_follows_outcome = pl.when(_is_step).then(_is_outcome).forward_fill().shift().fill_null(False)


def number_tasks(events: pl.DataFrame) -> pl.DataFrame:
    """Add `task_number`. Tasks follow one another, and may interleave if their events carry a `task_id`."""
    stretch = ("session", "stretch")
    task = ("session", "task_id", "attempt")
    steps = events.select("session", "kind", "task_id", "seq")
    opens_anew = is_kind(Kind.TASK_START) & (is_kind(Kind.TASK_START).cum_sum().over(stretch) > 1)
    # What follows the last outcome is its tail, such as thanks and goodbyes, unless it sets out a task of its own.
    is_own_task = (is_kind(Kind.TASK_START, Kind.INTENT, Kind.TASK_END) | pl.col("task_id").is_not_null()).any()
    # Under one id, only further work makes a new attempt. A bare second outcome corrects the first.
    is_concluded = is_kind(Kind.TASK_START) | (_is_outcome.cum_sum(reverse=True) > 0)
    named_attempt = (_is_work & _follows_outcome & is_concluded).cum_sum().over("session", "task_id")
    steps = (
        steps.with_columns(stretch=(_is_step & _follows_outcome).cum_sum().over("session"))
        .with_columns(stretch=pl.when(is_own_task.over(stretch)).then("stretch"))
        .with_columns(pl.col("stretch").forward_fill().over("session").fill_null(0))
        .with_columns(stretch=pl.struct("stretch", opens_anew.cum_sum()).rle_id())
        .with_columns(pl.col("task_id").forward_fill().backward_fill().over(stretch))
        .with_columns(attempt=pl.when(pl.col("task_id").is_null()).then("stretch").otherwise(named_attempt))
        .with_columns(first_seq=pl.col("seq").min().over(task))
    )
    return events.with_columns(steps.select("task_id", task_number=pl.col("first_seq").rank("dense").over("session")))
