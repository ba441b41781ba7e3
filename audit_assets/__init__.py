"""Audit LLM agents from the logs they already write.

The names in `__all__` are the Python API. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audit_assets.api import AuditError, run, scan
    from audit_assets.readers.own.log_reader import LogReader

__all__ = ["AuditError", "LogReader", "run", "scan"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        # A plugin's own tests should not have to load the pipeline.
        module = "readers.own.log_reader" if name == "LogReader" else "api"
        return getattr(import_module(f"audit_assets.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
