"""Of a source with dates in its prefix, most runs list only the recent days."""

from datetime import UTC, date, datetime, timedelta

import pytest

from audit_assets.ingest.sources import list_sources
from audit_assets.lake.lake import Lake
from tests.logs import llm

TODAY = datetime.now(UTC).date()


@pytest.mark.builds("events")
def test_a_late_file_is_found_at_once_if_its_day_is_recent_and_else_within_a_week(audit, monkeypatch):
    def found_on(days_ago, *late):
        monkeypatch.setattr(Lake, "today", lambda self: TODAY - timedelta(days_ago))
        for session, age in late:
            audit.write([llm(0, session)], f"{TODAY - timedelta(age):year=%Y/month=%m/day=%d}/{session}.jsonl")
        assert audit.cli("run", audit.logs / "year={year}/month={month}/day={day}").code == 0
        return "".join(sorted(audit.rows("events", "session_id")))

    assert found_on(7, ("a", 400), ("b", 7)) == "ab"
    assert found_on(1, ("c", 400), ("d", 10), ("e", 1)) == "abde"
    assert found_on(0) == "abcde"


@pytest.mark.parametrize("since", [None, date(2026, 3, 4)])
def test_a_month_or_a_day_may_have_no_zero_in_front(since, tmp_path):
    for folder in ("month=3/day=5", "month=03/day=06"):
        (tmp_path / "2026" / folder).mkdir(parents=True)
        (tmp_path / "2026" / folder / "log").touch()
    assert len(list_sources([f"{tmp_path}/{{year}}/month={{month}}/day={{day}}"], "/lake", since)) == 2
