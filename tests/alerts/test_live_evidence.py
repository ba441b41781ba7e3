"""A lake that grows a day at a time reads little of its past, and has the alerts of one that was built at once."""

from datetime import timedelta

import pytest

from audit_assets.lake.lake import Lake
from tests.alerts.stories import logged
from tests.harness import Audit, build_only
from tests.logs import START, day


def of_day(number, *statuses):
    """Ten minutes of calls for each status, up to midnight."""
    first = START.replace(hour=0) + timedelta(days=number + 1, minutes=-10 * len(statuses))
    return [
        line for at, status in enumerate(statuses) for line in logged(first + timedelta(minutes=10 * at), 10, status)
    ]


# An outage that ends, and one that lasts from the second day to the fifth.
DAYS = [("SUCCESS", "FAILED", *["SUCCESS"] * 5), ("SUCCESS", "FAILED"), ("FAILED",), ("FAILED",), ("SUCCESS",) * 5]


@pytest.fixture
def grown(audit, monkeypatch):
    build_only(["alerts"], monkeypatch)
    for number, statuses in enumerate(DAYS[:-1]):
        audit.write(of_day(number, *statuses), f"{number}.jsonl")
    return audit.run()


def assert_as_if_built_at_once(audit, tmp_path):
    (tmp_path / "once").mkdir()
    alerts = audit.run().table("alerts")
    assert alerts.equals(Audit(tmp_path / "once", audit.logs).run().table("alerts"))
    assert len(list(audit.lake.glob("_state/live_evidence/*"))) == 1
    return alerts.filter(rule="tool_failing")


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_new_day_reads_only_the_last_days_of_evidence(grown, tmp_path, monkeypatch, is_damaged):
    if is_damaged:
        next(grown.lake.glob("_state/live_evidence/*")).write_bytes(b"cut")
    read, scan = set(), Lake.scan

    def noted(lake, table, days=None):
        if table == "alert_evidence" and lake.store.url == str(grown.lake):
            read.update(days)
        return scan(lake, table, days)

    monkeypatch.setattr(Lake, "scan", noted)
    found = assert_as_if_built_at_once(grown.write(of_day(4, *DAYS[4]), "4.jsonl"), tmp_path)
    assert [(row["date"], row["ended_at"].date()) for row in found.to_dicts()] == [(day(0), day(0)), (day(1), day(4))]
    assert read == set(map(day, range(0 if is_damaged else 2, 5)))


def test_late_logs_of_an_early_day_still_count(grown, tmp_path):
    found = assert_as_if_built_at_once(grown.write(logged(START, 10, "FAILED", "late"), "late.jsonl"), tmp_path)
    assert "late" in found["subject"]
