import pytest

from audit_assets.web import visit
from tests.review.conftest import endpoint  # noqa: F401


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However busy the machine, a page waits for all its answers."""
    monkeypatch.setattr(visit, "_PATIENCE_S", 600)
