from datetime import UTC, date, datetime, timedelta

import pytest

import audit_assets
from audit_assets.alerts.self_monitoring import watch
from audit_assets.alerts.state import all_alerts
from audit_assets.config import load_settings
from audit_assets.cost.budgets import month_end
from audit_assets.lake.lake import open_lake
from benchmarks.budgets import backtest
from tests.logs import DAY, llm

NOVEMBER = date(2026, 11, 1)


def office(through):
    """$10 on each weekday. November 2026 has 21."""
    days = (through - timedelta(back) for back in range(40))
    return {day: 10.0 for day in days if day.weekday() < 5}


@pytest.mark.parametrize("day", [1, 2, 6, 8, 27, 30])
def test_the_forecast_knows_the_weekends_and_that_the_last_day_may_be_cut_short(day):
    today = NOVEMBER.replace(day=day)
    costs = office(today)
    low, expected, high = month_end(costs | {today: costs.get(today, 0) / 4}, NOVEMBER, today, today)
    assert expected == pytest.approx(210)
    assert low < 210 < high


def test_a_month_that_is_over_is_no_forecast_and_a_few_days_give_none():
    later = date(2026, 12, 3)
    assert month_end(office(later), NOVEMBER, later, later) == (210, 210, 210)
    assert month_end({date(2026, 11, 3): 5, date(2026, 11, 4): 5}, NOVEMBER, date(2026, 11, 5), later) is None


def test_the_range_mostly_holds_also_while_spending_grows():
    error, run_rates_error, held = backtest("a few people", 5, seed=7, months=150)
    assert error < run_rates_error
    assert 0.82 < held < 1
    assert backtest("growing 5% a week", 5, seed=7, months=150)[2] > 0.8


def test_spending_that_has_long_stopped_still_has_a_range():
    today = date(2026, 11, 20)
    low, expected, high = month_end({today - timedelta(39): 12}, NOVEMBER, today, today)
    assert 0 <= low < expected < high < 12


BUDGETS = """budgets = [
    {name = "ads", monthly_usd = 0.5, where."tag:team" = "ads", owner = "@ads"},
    {name = "ann", monthly_usd = 0.2, where.user = "ann@example.com"},
    {name = "all", monthly_usd = 100},
    {name = "typo", monthly_usd = 1, where.intent = ["none", "such"]},
]"""


def test_budgets_are_shown_and_alert_until_their_month_ends(audit):
    calls = [llm(day * DAY, str(day), user_id="ann@example.com", tags={"team": "ads"}) for day in range(10)]
    audit.configure(BUDGETS).run(*calls, llm(0, "other"))
    assert "example.com" not in (audit.lake / "_state/manifest.json").read_text()
    rows = audit_assets.budgets(lake=audit.lake)["budgets"]
    assert rows.select("budget", "status", "spent_usd").rows() == [
        ("ads", "forecast_over", 0.3),
        ("ann", "over", 0.3),
        ("all", "within", 0.33),
        ("typo", "unknown", 0),
    ]
    assert rows["forecast_usd"][0] == pytest.approx(0.9)
    assert "Check its `where`" in " ".join(audit.cli("budgets").out.split())
    assert audit.ask("budgets", "--month", "2026-01")["budgets"][0]["spent_usd"] is None

    def active(now):
        watch(lake := open_lake(str(audit.lake)), load_settings(config=str(audit.config)), now)
        alerts = all_alerts(lake, now).filter("is_active").sort("rule")
        return alerts.select("rule", "subject", "level", "alert_id").rows()

    raised = active(datetime(2026, 3, 11, 18, tzinfo=UTC))
    assert [row[:3] for row in raised] == [
        ("budget_forecast", "ads 2026-03", "P2"),
        ("budget_spent", "ann 2026-03", "P1"),
    ]
    assert active(datetime(2026, 3, 12, tzinfo=UTC)) == raised
    assert "@ads" in audit.cli("alerts", "show", raised[0][3]).out
    assert active(datetime(2026, 4, 5, tzinfo=UTC)) == []
