"""People's labels on sessions."""

from audit_assets.tables.declaration import Table

LABEL_ANNOTATIONS: tuple[Table, ...] = ()
