"""Records what a person says, for the commands and the pages alike."""

import getpass
from collections.abc import Mapping, Sequence

import polars as pl

from audit_assets.config import Settings
from audit_assets.lake.annotations import annotate
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.privacy import policy_of
from audit_assets.tables import Table


def record(
    lake: Lake, settings: Settings, table: Table, rows: Sequence[Mapping[str, object]], by: str | None = None
) -> pl.DataFrame:
    """Free text goes in a column named `note`, which is masked like a log, since people paste from logs."""
    policy = policy_of(lake, settings)
    notes = pl.Series("note", [row.get("note") for row in rows], dtype=pl.String)
    masked = policy.masker.mask(policy.eraser.erase_mentions(notes))
    safe = [{**row, "note": note} for row, note in zip(rows, masked, strict=True)]
    return annotate(lake.store, table, safe, policy.masker.pseudonymize(pl.Series([by or getpass.getuser()])).item())
