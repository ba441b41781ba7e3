"""Builds days of one stage, publishes them, and checks them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date

import polars as pl

from audit_assets.lake.lake import Lake
from audit_assets.lake.publish import Publication
from audit_assets.pipeline.checks import CHECKS, Check, Discrepancy
from audit_assets.pipeline.stage import Stage
from audit_assets.tables import TABLES
from audit_assets.tables.expressions import day_of


def build_days(lake: Lake, stage: Stage, fingerprints: Mapping[date, str]) -> None:
    """Replace the days. They count as fresh only once `verify` has committed them."""
    if not fingerprints:
        return
    days = sorted(fingerprints)
    publications = {table: Publication(lake, TABLES[table], days) for table in stage.outputs}
    later_days: dict[date, set[date]] = defaultdict(set)
    for piece in stage.build(lake, stage, days):
        for table, rows in piece.items():
            publications[table].add(rows)
        if "events" in piece:
            for day, reached in _days_reached(piece["events"], lake.timezone).iter_rows():
                later_days[day].add(reached)
    for publication in publications.values():
        publication.prepare()
    # If the run dies among the moves, the manifest already says that those days cannot be trusted.
    lake.commit()
    for publication in publications.values():
        publication.publish(fingerprints)
    for day in days:
        lake.manifest.of(stage.name)[day].later_days = sorted(later_days[day])


def verify(lake: Lake, stage: Stage, days: Sequence[date]) -> dict[Check, list[Discrepancy]]:
    """Run the stage's checks and commit. A day that fails stays stale, so the next run checks it again."""
    results = {check: check.discrepancies(lake, days) for check in CHECKS if check.table in stage.outputs}
    doubted = {day for found in results.values() for each in found for day in ([each.day] if each.day else days)}
    for table in stage.outputs:
        for day in doubted & lake.manifest.of(table).keys():
            partition = lake.manifest.of(table)[day]
            partition.built_from = partition.digest = ""
    lake.commit()
    return results


def _days_reached(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Each day that sessions are filed under, with each other day on which they went on."""
    return (
        events.select("date", first=day_of("ts", timezone), last=day_of("ended_at", timezone))
        .unique()
        .select("date", reached=pl.date_ranges("first", "last"))
        .explode("reached")
        .filter(pl.col("reached") != pl.col("date"))
    )
