import pytest

from tests.logs import DAY, HOUR, day, event

pytestmark = pytest.mark.builds("feed_health")


def sessions(agent, by_day):
    return [
        event("SESSION_START", number * DAY + n, f"{agent}-{number}-{n}", agent=agent)
        for number, count in by_day.items()
        for n in range(count)
    ]


def test_volume_is_held_to_a_factor_of_the_same_weekday(audit, judged):
    counts = {"half": 20, "under": 19, "double": 80, "over": 81, "gone": 0}
    audit.run(*(line for agent, count in counts.items() for line in sessions(agent, {0: 40, 7: 40, 13: 5, 14: count})))
    results = judged("volume", day(14))
    assert {
        agent: (row["status"], row["observed"], row["comparison"], row["expected"]) for agent, row in results.items()
    } == {
        "half": ("passed", 20, ">=", 20),
        "under": ("failed", 19, ">=", 20),
        "double": ("passed", 80, "<=", 80),
        "over": ("failed", 81, "<=", 80),
        "gone": ("failed", 0, ">=", 20),
    }


def test_small_counts_may_vary_more(audit, verdicts):
    audit.run(*sessions("more", {0: 4, 7: 4, 14: 12}), *sessions("none", {0: 2, 7: 2}))
    assert verdicts("volume", day(14)) == {"more": ("passed", 12), "none": ("passed", 0)}


def test_one_odd_week_does_not_move_the_baseline(audit, verdicts):
    audit.run(*sessions("a", {0: 30, 7: 300, 14: 30, 28: 30}))
    assert verdicts("volume", day(28)) == {"a": ("passed", 30)}


def test_an_agent_that_ran_once_is_never_missed(audit, verdicts):
    audit.run(*sessions("once", {0: 50}), *sessions("new", {7: 50, 14: 1}))
    assert verdicts("volume", day(14)) == {"new": ("skipped", 1)}


def test_a_low_volume_waits_until_the_day_is_complete(audit, verdicts):
    audit.run(*sessions("low", {0: 20, 7: 20, 14: 1}), *sessions("high", {0: 20, 7: 20, 14: 50}))
    assert verdicts("volume", day(14), now=15 * DAY) == {"low": ("skipped", 1), "high": ("failed", 50)}
    assert verdicts("volume", day(14), now=16 * DAY + 3 * HOUR)["low"] == ("failed", 1)
    audit.write(sessions("wrong-clock", {900: 1}), "future.jsonl").run()
    assert verdicts("volume", day(14), now=15 * DAY)["low"] == ("skipped", 1)
    audit.write(sessions("low", {15: 1}), "next.jsonl").run()
    assert verdicts("volume", day(14), now=15 * DAY)["low"] == ("failed", 1)
