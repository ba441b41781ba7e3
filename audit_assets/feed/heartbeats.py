"""The silences of agents that are always on."""

import polars as pl

from audit_assets.feed.verdicts import HISTORY_DAYS, Evidence, because, utc, verdicts
from audit_assets.tables.expressions import seconds


def heartbeats(evidence: Evidence) -> pl.DataFrame:
    """A silence runs from a heartbeat, on whichever day, to the next one, the day's end or now."""
    monitors = pl.DataFrame(
        list(evidence.settings.monitors.items()), schema={"agent": pl.String, "gap_minutes": pl.Float64}, orient="row"
    )
    watched = evidence.days.join(monitors, how="cross")
    earlier = (
        watched.join(evidence.health.select("agent", "last_heartbeat_at", beat_day="date"), on="agent")
        .filter((pl.col("date") - pl.col("beat_day")).dt.total_days().is_between(1, HISTORY_DAYS))
        .group_by("date", "agent")
        .agg(previous_at=pl.col("last_heartbeat_at").max())
    )
    last_at = pl.coalesce("last_heartbeat_at", "previous_at")
    overnight_s = seconds(pl.col("first_heartbeat_at") - pl.col("previous_at"))
    since_last_s = seconds(pl.col("watched_until") - last_at)
    rows = (
        watched.join(evidence.health, on=["date", "agent"], how="left")
        .join(earlier, on=["date", "agent"], how="left")
        .with_columns(
            last_at=last_at,
            silence_s=pl.max_horizontal(overnight_s, "longest_silence_s", since_last_s).clip(lower_bound=0),
        )
    )
    silence_s = pl.col("silence_s")
    found = (
        pl.when(silence_s.is_null())
        .then(pl.lit(f"no heartbeat under this name in {HISTORY_DAYS} days"))
        .when(silence_s == since_last_s)
        .then("no heartbeat since " + utc("last_at"))
        .otherwise(pl.format("silent for up to {} minutes", (silence_s / 60).round(1)))
    )
    # The days before a monitor was set up are no fault. One that never starts is reported on the latest.
    is_absent = silence_s.is_null() & pl.col("events").is_null() & ~pl.col("is_latest")
    return verdicts(
        rows,
        observed=silence_s / 60,
        expected=pl.col("gap_minutes"),
        found=found,
        advice="check that it runs and that its log arrives",
        skipped=pl.coalesce(
            because("the day has not begun", pl.col("watched_until").is_null()),
            because("it was not running", is_absent),
        ),
    )
