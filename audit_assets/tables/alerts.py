"""Alerts, and what people have said about them."""

from audit_assets.tables.declaration import Table

ALERT_TABLES: tuple[Table, ...] = ()
ALERT_ANNOTATIONS: tuple[Table, ...] = ()
