"""Audit LLM agents from the logs they already write.

The names in `__all__` are the Python API. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audit_assets.api import AuditError, run, scan
    from audit_assets.readers.own.log_reader import LogReader
    from audit_assets.rules.rule import Rule
    from audit_assets.rules.steps import Steps

__all__ = ["AuditError", "LogReader", "Rule", "Steps", "run", "scan"]
# A plugin's own tests should not have to load the pipeline.
_HOMES = {"LogReader": "readers.own.log_reader", "Rule": "rules.rule", "Steps": "rules.steps"}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"audit_assets.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
