"""The assets of the tables that every step adds to, and the checks on the feed."""

import dagster as dg
import polars as pl

from audit_assets.defs.assets import table_spec
from audit_assets.defs.checks import check_results
from audit_assets.defs.steps import Results, days_asked, materialized, open_run
from audit_assets.lake.journal import file_notes
from audit_assets.pipeline.checks.feed import FEED_CHECKS, check_feed
from audit_assets.tables.journal import QUALITY_CHECKS

_DEPS = {
    "pipeline_runs": ("records",),
    "quality_checks": ("source_files", "feed_health", "field_counts"),
    "restatements": ("cost_attribution",),
}


def journal_asset(days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    @dg.multi_asset(
        specs=[table_spec(table, list(map(dg.AssetDep, deps)), "quality", days) for table, deps in _DEPS.items()],
        check_specs=[
            dg.AssetCheckSpec(name, asset=QUALITY_CHECKS.name, description=description)
            for name, description in FEED_CHECKS.items()
        ],
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def journal(context: dg.AssetExecutionContext) -> Results:
        with open_run(context) as run:
            results = check_feed(run)
            file_notes(run.lake)
            # A day asked for may have been judged before, and not changed since.
            earlier = run.lake.scan(QUALITY_CHECKS.name, days_asked(context) or None).filter(
                pl.col("check_name") != "freshness"
            )
            results = pl.concat([results, earlier.collect()]).unique(QUALITY_CHECKS.key)
            reports = [*materialized(context, run.lake), *check_results(context, results)]
        yield from reports

    return journal
