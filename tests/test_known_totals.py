"""The logs beside this checkout, real and invented, give the totals that were worked out without this code."""

import json

import pytest

import audit_assets
from tests.conftest import LACKS_PUBLIC_LOGS, SHARED
from tests.harness import build_only

ROW_COUNTS = {"sessions": "sessions", "quarantined": "quarantine"}


def known_logs():
    if LACKS_PUBLIC_LOGS:
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=LACKS_PUBLIC_LOGS))]
    return [
        pytest.param(folder / case["logs"], case["expect"], id=case["name"])
        for folder in (
            SHARED / "cases",
            SHARED / "corpus",
            SHARED / "faults" / "dollars",
            SHARED / "faults" / "counting",
            SHARED / "faults" / "formats",
        )
        for case in json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    ]


def total(lake, name):
    rows = audit_assets.scan(ROW_COUNTS.get(name, "sessions"), lake=lake).collect()
    return len(rows) if name in ROW_COUNTS else rows[name].sum()


@pytest.mark.parametrize(("logs", "expected"), known_logs())
def test_known_totals(tmp_path, monkeypatch, logs, expected):
    """These logs meet the later stages all together, in `quality/test_validator.py`."""
    build_only({"sessions"}, monkeypatch)
    audit_assets.run(logs, lake=tmp_path)
    for name, value in expected.items():
        assert total(tmp_path, name) == (pytest.approx(value, rel=1e-6) if isinstance(value, float) else value), name
