"""Which tasks become cases."""

from collections.abc import Collection

import polars as pl

from audit_assets.tables.columns import TASK_KEY
from audit_assets.tables.expressions import first_known, is_kind
from audit_assets.tables.vocabulary import Kind

_ASKING = (Kind.SESSION_START, Kind.TASK_START, Kind.USER_MESSAGE)
_SPANS = (Kind.AGENT, Kind.CHAIN, Kind.LLM_CALL)
_FIXED_AFTER = 3
_MOST_SESSIONS = 10
_is_success, _is_failure = pl.col("outcome") == "success", pl.col("outcome") == "failure"


def requests(events: pl.LazyFrame, payloads: pl.LazyFrame) -> pl.DataFrame:
    """What each task asked for. A trace has no message from the user, so the input of its outermost span stands in."""
    texts = payloads.select("event_id", "input", "goal", "reference_actions")
    said = pl.col("input").filter(is_kind(*_ASKING)).drop_nulls()
    return (
        events.filter(is_kind(*_ASKING, *_SPANS, Kind.TASK_END, Kind.FEEDBACK))
        .select(*TASK_KEY, "event_id", "seq", "kind", "input_hash", "value")
        .join(texts, on="event_id", how="left")
        .sort("seq")
        .group_by(TASK_KEY)
        .agg(
            first_known("reference_actions"),
            # The start of a session may repeat its first message.
            messages=said.filter(said.ne_missing(said.shift())),
            prompt=pl.col("input").filter(is_kind(*_SPANS)).drop_nulls().head(1),
            goal=pl.col("goal").filter(is_kind(*_ASKING)).first(ignore_nulls=True),
            input_hash=pl.col("input_hash").filter(is_kind(*_ASKING, *_SPANS)).first(ignore_nulls=True),
            feedback=pl.col("input").filter(is_kind(Kind.FEEDBACK), pl.col("value") < 0).last(ignore_nulls=True),
        )
        .with_columns(messages=pl.when(pl.col("messages").list.len() > 0).then("messages").otherwise("prompt"))
        .drop("prompt")
        .collect()
    )


def as_labelled(tasks: pl.DataFrame, said: pl.DataFrame) -> pl.DataFrame:
    """People's `label` on a session replaces the outcome of its last task, which is the session's.

    Where they call that a failure, `is_labelled_failure` is true, and their `note` is its feedback if it has none.
    """
    is_last = pl.col("task_number") == pl.col("task_number").max().over("session_id")
    label = pl.when(is_last, pl.col("label") != "unknown").then("label")
    return (
        tasks.join(said, on="session_id", how="left")
        .with_columns(
            outcome=pl.coalesce(label, "outcome"),
            is_labelled_failure=label.eq_missing("failure"),
            feedback=pl.coalesce("feedback", pl.when(label == "failure").then("note")),
        )
        .drop("label", "note")
    )


def candidates(tasks: pl.DataFrame, must_pass: Collection[str]) -> pl.DataFrame:
    """A row for each distinct request that went badly or is named, from its latest such attempt.

    `tasks` has been through `named_tasks` and `as_labelled`, and has the columns of `requests`.
    """
    # Some producers number the tasks of each session. Such an id does not name a task.
    asks_one_thing = pl.coalesce("goal", "input_hash").drop_nulls().n_unique().over("task") <= 1
    is_named = pl.col("task").is_not_null() & (pl.col("case_hash").is_not_null() | asks_one_thing)
    asked = pl.concat_str(pl.col("goal").fill_null(""), pl.col("messages").list.join("\n"), separator="\n")
    alone = pl.concat_str(TASK_KEY, separator="\t")
    tasks = tasks.with_columns(
        pl.when(is_named).then(pl.col("task_id", "case_hash")).name.keep(),
        request=pl.when(is_named)
        .then("task")
        .when(asked != "\n")
        .then(asked)
        .otherwise(pl.coalesce("input_hash", alone)),
    ).sort("date", "started_at", *TASK_KEY)

    is_bad = _is_failure | (pl.col("thumbs_down") > 0)
    is_chosen = pl.any_horizontal(pl.col("session_id", "task_id").is_in(list(must_pass)).fill_null(False))
    is_current = pl.col("agent_version").eq_missing(pl.col("agent_version").last())
    is_fixed = (is_current.sum() >= _FIXED_AFTER) & (_is_success & ~is_bad).filter(is_current).all() & is_bad.any()
    same = ("agent", "request")
    return (
        tasks.with_columns(
            is_must_pass=(is_chosen.any() | is_fixed).over(same),
            is_known_broken=((is_current & _is_failure).any() & ~(is_current & _is_success).any()).over(same),
            reason=pl.when("is_labelled_failure")
            .then(pl.lit("labelled_failure"))
            .when(_is_failure)
            .then(pl.lit("failure"))
            .when(is_bad)
            .then(pl.lit("thumbs_down"))
            .otherwise(pl.lit("chosen")),
        )
        .filter(is_bad | is_chosen)
        .sort(is_bad, maintain_order=True)
        .group_by(same, maintain_order=True)
        .agg(pl.all().last(), session_ids=pl.col("session_id").unique(maintain_order=True).tail(_MOST_SESSIONS))
    )
