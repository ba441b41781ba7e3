"""The assets of the tables that every step adds to."""

import dagster as dg

from audit_assets.defs.assets import Results, materialized, open_run, table_spec
from audit_assets.lake.journal import file_notes

_DEPS = {
    "pipeline_runs": ("records",),
    "quality_checks": ("source_files", "sessions"),
    "restatements": ("cost_attribution",),
}


def journal_asset(days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    @dg.multi_asset(
        specs=[table_spec(table, list(map(dg.AssetDep, deps)), "quality", days) for table, deps in _DEPS.items()],
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def journal(context: dg.AssetExecutionContext) -> Results:
        with open_run(context) as run:
            file_notes(run.lake)
            results = list(materialized(context, run.lake))
        yield from results

    return journal
