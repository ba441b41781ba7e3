"""The logs beside this checkout, real and invented, give the totals that were worked out without this code."""

import json
import os

import pytest

import audit_assets
from tests.conftest import ROOT
from tests.harness import Audit, build_only

SHARED = ROOT.parent / "shared"
ROW_COUNTS = {"sessions": "sessions", "quarantined": "quarantine"}


def known_logs():
    if not SHARED.is_dir() and not os.environ.get("CI"):
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="the public logs are not beside this checkout"))]
    return [
        pytest.param(folder / case["logs"], case["expect"], id=case["name"])
        for folder in (SHARED / "cases", SHARED / "corpus")
        for case in json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    ]


def total(audit, name):
    return len(audit.table(ROW_COUNTS[name])) if name in ROW_COUNTS else audit.table("sessions")[name].sum()


@pytest.mark.parametrize(("logs", "expected"), known_logs())
def test_known_totals(tmp_path, monkeypatch, logs, expected):
    """These logs meet the later stages all together, in `quality/test_validator.py`."""
    if "THOROUGH" not in os.environ:
        build_only({"sessions"}, monkeypatch)
    audit = Audit(tmp_path)
    audit_assets.run(logs, lake=audit.lake)
    for name, value in expected.items():
        assert total(audit, name) == (pytest.approx(value, rel=1e-6) if isinstance(value, float) else value), name
