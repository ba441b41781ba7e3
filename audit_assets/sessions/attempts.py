"""Decides which task each event belongs to."""

import polars as pl

from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

_is_start = is_kind(Kind.TASK_START)
_is_outcome = is_kind(Kind.TASK_END)
_is_work = is_kind(Kind.TASK_START, Kind.USER_MESSAGE, Kind.INTENT, Kind.PLAN, Kind.LLM_CALL, Kind.TOOL_CALL)
_follows_outcome = pl.when(_is_work | _is_outcome).then(_is_outcome).forward_fill().shift().fill_null(False)


def number_tasks(events: pl.DataFrame) -> pl.DataFrame:
    """Add `task_number`. Tasks follow one another, and may interleave if their events carry a `task_id`."""
    steps = (
        events.select("session", "kind", "task_id", "seq", "parent_row")
        .pipe(_cut_at_outcomes)
        .pipe(_join_tail)
        .pipe(_cut_at_starts)
        .with_columns(pl.col("task_id").forward_fill().backward_fill().over("session", "stretch"))
        .with_columns(attempt=pl.when(pl.col("task_id").is_null()).then("stretch").otherwise(_attempt_at_named_task()))
        .with_columns(first_seq=pl.col("seq").min().over("session", "task_id", "attempt"))
        .with_columns(_parents_for_remarks(name) for name in ("first_seq", "task_id"))
    )
    return events.with_columns(steps.select("task_id", task_number=pl.col("first_seq").rank("dense").over("session")))


def _cut_at_outcomes(steps: pl.DataFrame) -> pl.DataFrame:
    """A `stretch` begins at the next work or outcome after an outcome. After the session's end, that corrects it."""
    is_correction = _is_outcome & (is_kind(Kind.SESSION_END).cum_sum() > 0)
    opens = (_is_work | _is_outcome) & _follows_outcome & ~is_correction
    return steps.with_columns(stretch=opens.cum_sum().over("session"))


def _join_tail(steps: pl.DataFrame) -> pl.DataFrame:
    """What follows the last outcome, such as thanks and goodbyes, is no task unless it sets one out."""
    is_task = (
        is_kind(Kind.TASK_START, Kind.INTENT, Kind.TASK_END) | (_is_work & pl.col("task_id").is_not_null())
    ).any()
    return steps.with_columns((pl.col("stretch").cast(pl.Int64) - ~is_task.over("session", "stretch")).clip(0))


def _cut_at_starts(steps: pl.DataFrame) -> pl.DataFrame:
    """A second start with no outcome between leaves the first task unfinished."""
    starts_anew = _is_start & (_is_start.cum_sum().over("session", "stretch") > 1)
    return steps.with_columns(stretch=pl.struct("stretch", starts_anew.cum_sum()).rle_id())


def _attempt_at_named_task() -> pl.Expr:
    """Under one id, only further work makes a new attempt. A bare second outcome corrects the first."""
    is_concluded = _is_start | (_is_outcome.cum_sum(reverse=True) > 0)
    return (_is_work & _follows_outcome & is_concluded).cum_sum().over("session", "task_id")


def _parents_for_remarks(name: str) -> pl.Expr:
    """Feedback or a measure that names a parent is about that parent's task."""
    is_remark = is_kind(Kind.FEEDBACK, Kind.MEASURE) & pl.col("parent_row").is_not_null()
    return pl.when(is_remark).then(pl.col(name).gather("parent_row")).otherwise(name).alias(name)
