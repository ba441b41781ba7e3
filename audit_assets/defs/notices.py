"""The last step of a run: alerts about the audit itself, and notices."""

from collections.abc import Sequence
from datetime import UTC, datetime

import dagster as dg

from audit_assets.defs.assets import FRESHNESS
from audit_assets.defs.steps import open_run
from audit_assets.pipeline.alerts.stages import ALERT_GROUP
from audit_assets.pipeline.alerts.watching import watch


def notices_asset(assets: Sequence[dg.AssetsDefinition], days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    """It comes after every other, since reaching it is what ends the alert about a failed run."""
    inputs = {key for asset in assets for key in asset.dependency_keys}
    last = {key for asset in assets for key in asset.keys} - inputs

    @dg.asset(
        deps=sorted({*last, dg.AssetKey("alerts")}),
        group_name=ALERT_GROUP,
        partitions_def=days,
        backfill_policy=dg.BackfillPolicy.single_run(),
        freshness_policy=FRESHNESS,
    )
    def notices(context: dg.AssetExecutionContext) -> dg.MaterializeResult:  # type: ignore[type-arg]
        """Judges the audit itself, and tells each channel what it has not yet been told, whichever days are named."""
        with open_run(context) as run:
            delivery = watch(run.lake, run.settings, datetime.now(UTC))
        for problem in delivery.problems:
            context.log.warning(problem)
        return dg.MaterializeResult(metadata={"sent": delivery.sent, "failing_channels": len(delivery.problems)})

    return notices
