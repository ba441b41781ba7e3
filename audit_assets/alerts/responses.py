"""Joins alerts with what has been recorded about them."""

from datetime import datetime

import polars as pl

IDENTITY = ["alert_id", "topic", "started_at", "last_breach_at"]
"""What a record keeps of an alert, to find it again."""

_response = pl.col("response")


def followed(records: pl.DataFrame, alerts: pl.DataFrame) -> pl.DataFrame:
    """The records under their alerts' present ids. Late logs may move a start, and so rename an alert."""
    heirs = (
        records.select(IDENTITY)
        .join(alerts, on="alert_id", how="anti")
        .join(alerts.select(IDENTITY), on="topic", suffix="_now")
        .filter(
            pl.col("started_at") <= pl.col("last_breach_at_now"), pl.col("started_at_now") <= pl.col("last_breach_at")
        )
        .sort((pl.col("started_at") - pl.col("started_at_now")).abs(), "alert_id_now")
        .unique("alert_id", keep="first")
    )
    return records.with_columns(pl.col("alert_id").replace(heirs["alert_id"], heirs["alert_id_now"]))


def mutes(responses: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """The rules that are muted, each with `muted_until`. The latest word on a rule stands."""
    latest = responses.filter(_response == "muted").unique("rule", keep="last")
    return latest.filter(pl.col("muted_until") > now).select("rule", "muted_until")


def with_status(alerts: pl.DataFrame, responses: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """`status` is `open`, `acknowledged`, `muted`, `ended` or `closed`.

    The latest response stands, so to acknowledge a closed alert is to reopen it. A rise in level opens it again too.
    """
    latest = (
        followed(responses.filter(_response != "muted"), alerts)
        .sort("recorded_at", maintain_order=True)
        .group_by("alert_id")
        .agg(
            pl.col("response", "conclusion", "note").last(),
            answered_level=pl.col("level").min(),
            responded_by=pl.col("recorded_by").last(),
            responded_at=pl.col("recorded_at").last(),
        )
    )
    stands = (pl.col("level") >= pl.col("answered_level")).fill_null(False)
    status = (
        pl.when(stands, _response == "closed")
        .then(_response)
        .when(pl.col("ended_at").is_not_null())
        .then(pl.lit("ended"))
        .when(stands)
        .then(_response)
        .when(pl.col("muted_until").is_not_null())
        .then(pl.lit("muted"))
        .otherwise(pl.lit("open"))
    )
    return (
        alerts.join(latest, on="alert_id", how="left", maintain_order="left")
        .join(mutes(responses, now), on="rule", how="left", maintain_order="left")
        .with_columns(status=status, is_active=status.is_in(["open", "acknowledged", "muted"]))
        .drop("response", "answered_level")
    )
