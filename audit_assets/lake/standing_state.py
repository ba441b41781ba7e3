"""The record of standing, and the file in which a runtime reads it."""

import polars as pl

from audit_assets.governance.standing import standing_changes
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.store import Store
from audit_assets.tables.dossiers import DEMOTIONS, STANDING_DECISIONS

STANDING_FILE = "standing.json"


def read_changes(store: Store) -> pl.DataFrame:
    """Every demotion and decision, oldest first."""
    return standing_changes(read_annotations(store, DEMOTIONS), read_annotations(store, STANDING_DECISIONS))
