"""Audit LLM agents from the logs they already write.

The names in `__all__` are the Python API. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audit_assets.api import AuditError, run, scan

__all__ = ["AuditError", "run", "scan"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("audit_assets.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
