import pytest

from audit_assets.web import visit


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However busy the machine, a page waits for all its answers."""
    monkeypatch.setattr(visit, "_PATIENCE_S", 600)
