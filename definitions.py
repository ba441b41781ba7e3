"""Dagster's entry point in a checkout. An installed package has the same under `audit_assets.defs`."""

from audit_assets.defs import defs

__all__ = ["defs"]
