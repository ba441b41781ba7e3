"""Each agent's standing, and people's decisions about it."""

from audit_assets.tables.declaration import Table

DOSSIER_TABLES: tuple[Table, ...] = ()
DOSSIER_ANNOTATIONS: tuple[Table, ...] = ()
