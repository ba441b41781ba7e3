"""The judge's verdicts."""

from audit_assets.tables.declaration import Table

VERDICT_TABLES: tuple[Table, ...] = ()
