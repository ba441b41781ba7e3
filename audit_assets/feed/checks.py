"""The one list of checks on a day's feed."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from audit_assets.feed.clocks import clock_skew
from audit_assets.feed.completeness import orphaned_share, quarantined_share, unfinished_share, unpriced_share
from audit_assets.feed.cost_gap import cost_gap
from audit_assets.feed.drift import field_drift
from audit_assets.feed.heartbeats import heartbeats
from audit_assets.feed.verdicts import Evidence
from audit_assets.feed.volume import volume


@dataclass(frozen=True)
class DailyCheck:
    judge: Callable[[Evidence], pl.DataFrame]
    description: str
    table: str = "feed_health"
    when_idle: str = "no logs on this day"
    """Why a day for which it has no result is skipped."""

    @property
    def name(self) -> str:
        return self.judge.__name__

    def results(self, evidence: Evidence) -> pl.DataFrame:
        """At least one for each day, so that a failure whose subject has gone is replaced."""
        judged = self.judge(evidence)
        idle = evidence.days.join(judged, on="date", how="anti").select("date")
        skipped = idle.with_columns(status=pl.lit("skipped"), comparison=pl.lit("<="), detail=pl.lit(self.when_idle))
        results = pl.concat([judged, skipped], how="diagonal")
        return results.with_columns(table_name=pl.lit(self.table), check_name=pl.lit(self.name))


DAILY_CHECKS = (
    DailyCheck(heartbeats, "Each always-on agent sends heartbeats.", when_idle="no agent is set as always on"),
    DailyCheck(volume, "Each agent has about as many sessions as usual for the weekday.", when_idle="no sessions"),
    DailyCheck(quarantined_share, "Few records could not be read.", "source_files", "no file begins on this day"),
    DailyCheck(unpriced_share, "Few model calls have no price."),
    DailyCheck(orphaned_share, "Few spans name a parent that the lake lacks."),
    DailyCheck(unfinished_share, "Few calls have a start and no end."),
    DailyCheck(clock_skew, "Nothing ends before it starts, precedes its parent, or is later than its file."),
    DailyCheck(
        field_drift, "No field of an event or a tool's result appears, vanishes or changes type.", "field_counts"
    ),
    DailyCheck(cost_gap, "Our cost is near the one that the producer states."),
)
