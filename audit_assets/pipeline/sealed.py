"""The files that nothing can build again."""

from datetime import date

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import Publication
from audit_assets.pipeline.stages import stages
from audit_assets.pipeline.staleness import open_days
from audit_assets.tables import TABLES


def sealed_days(lake: Lake, settings: Settings) -> dict[str, list[date]]:
    """By table, for those that have any."""
    manifest = lake.manifest
    return {
        table: sorted(days)
        for stage in stages(settings, lake.timezone)
        for table in stage.outputs
        if (days := manifest.of(table).keys() - open_days(manifest, stage, table, manifest.of(table)))
    }


def require_sealed_files(lake: Lake, settings: Settings, accepts_loss: bool = False) -> None:
    """A missing day is left empty only if the user says so, or if it held nothing but text, which was to expire."""
    for table, days in sealed_days(lake, settings).items():
        present = lake.store.names_in(table)
        lost = [day for day in days if f"{day}.parquet" not in present]
        with_rows = [day for day in lost if lake.manifest.of(table)[day].rows and table != "payloads"]
        if with_rows and not accepts_loss:
            raise AuditError(
                f"{lake.store.url}/{file_of(table, with_rows[0])} is missing, and a sealed day cannot be built again."
                " Restore it, or go on without its rows with `agent-audit run --accept-loss`."
            )
        if with_rows and table == "events":
            # As if they had expired, so that their sessions and calls are kept.
            lake.manifest.pruned_through[table] = max(with_rows[-1], lake.manifest.pruned_through.get(table, date.min))
        if lost:
            emptied = Publication(lake, TABLES[table], lost)
            emptied.prepare()
            lake.commit()
            emptied.publish({})
            lake.commit()
