"""The three answers at a glance, and what they leave out."""

from datetime import date

import polars as pl

from audit_assets.queries.cost import cost_summary, unpriced
from audit_assets.queries.reliability import reliability_summary
from audit_assets.queries.scope import Answer, Scope
from audit_assets.queries.support import support_summary


def overview(scope: Scope, today: date) -> Answer:
    files = scope.lake.scan("source_files").filter(~pl.col("is_replaced"))
    return {
        "reliability": reliability_summary(scope),
        "cost": cost_summary(scope, today),
        "support": support_summary(scope),
        "incidents": scope.rows("incidents").sort("started_at", descending=True).collect(),
        "unpriced": unpriced(scope),
        "skipped": files.filter(pl.col("status") == "skipped")
        .select("source_file", "reason")
        .sort("source_file")
        .collect(),
        "quarantined": scope.lake.scan("quarantine")
        .group_by("reason")
        .agg(pl.col("source_file", "source_line").first(), records=pl.len())
        .sort("records", "reason", descending=[True, False])
        .collect(),
    }
