"""The Dagster code location: `dagster dev -m audit_assets.defs`."""

from audit_assets.defs.location import build_definitions

__all__ = ["defs"]

defs = build_definitions()
