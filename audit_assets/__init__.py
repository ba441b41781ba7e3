"""Audit LLM agents from the logs they already write.

The names in `__all__` are the Python API. They load on first use, so importing the package costs nothing.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audit_assets.api import (
        AuditError,
        alerts,
        budgets,
        cost,
        dossier,
        errors,
        findings,
        reconcile,
        reliability,
        run,
        savings,
        scan,
        sessions,
        support,
    )
    from audit_assets.findings.rule import Rule
    from audit_assets.findings.steps import Steps
    from audit_assets.formats.custom.log_reader import LogReader

__all__ = [
    "AuditError",
    "LogReader",
    "Rule",
    "Steps",
    "alerts",
    "budgets",
    "cost",
    "dossier",
    "errors",
    "findings",
    "reconcile",
    "reliability",
    "run",
    "savings",
    "scan",
    "sessions",
    "support",
]
# A plugin's own tests should not have to load the pipeline.
_HOMES = {"LogReader": "formats.custom.log_reader", "Rule": "findings.rule", "Steps": "findings.steps"}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in __all__:
            return getattr(import_module(f"audit_assets.{_HOMES.get(name, 'api')}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return __all__

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the folder `cost` would otherwise put it in the place of the function `cost`.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
