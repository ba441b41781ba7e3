"""Which labels stand."""

from typing import NamedTuple

import polars as pl


class Label(NamedTuple):
    """A label as a person gives it, before it has been checked."""

    session_id: str
    label: str
    step: str | None = None
    """A `seq` or an `event_id`."""
    note: str | None = None
    by: str | None = None
    origin: str = ""
    """Where it was written, such as a row of a file, to begin an error with."""


def latest(labels: pl.DataFrame) -> pl.DataFrame:
    """Each person's latest label on each session and step. `labels` are oldest first."""
    return labels.filter(
        pl.struct("session_id", "event_id", pl.col("recorded_by").str.to_lowercase()).is_last_distinct()
    )


def consensus(labels: pl.DataFrame) -> pl.DataFrame:
    """A `label` for each session that has any: that of most of those who could tell, and `unknown` in a tie."""
    lead = (pl.col("label") == "success").cast(pl.Int64).sum() - (pl.col("label") == "failure").sum()
    label = (
        pl.when(lead > 0).then(pl.lit("success")).when(lead < 0).then(pl.lit("failure")).otherwise(pl.lit("unknown"))
    )
    return _on_sessions(labels).group_by("session_id").agg(label=label)


def failure_notes(labels: pl.DataFrame) -> pl.DataFrame:
    """For each session, the latest `note` of those who call it a failure."""
    noted = _on_sessions(labels).filter(label="failure").drop_nulls("note")
    return noted.group_by("session_id").agg(pl.col("note").last())


def _on_sessions(labels: pl.DataFrame) -> pl.DataFrame:
    return latest(labels).filter(pl.col("event_id").is_null())
