import random

import polars as pl
import pytest

from audit_assets.engine import units
from audit_assets.reliability.incidents import incidents
from audit_assets.reliability.metrics import call_health, failed_calls, measured_calls, timelines
from audit_assets.reliability.tables import CALL_HEALTH, FAILED_CALLS
from audit_assets.tables.sessions import LLM_CALLS, TOOL_CALLS
from tests.harness import Audit
from tests.logs import DAY, HOUR, MIDNIGHT, at, day, tool


def found_in(seed, calls_a_day, usual_rate, outages=(), days=14, calls_a_session=1, successes_kept=1):
    """The incidents of a world with one tool. An outage is its start, its end and its failure rate."""
    rng = random.Random(seed)
    times = sorted(rng.uniform(0, days * DAY) for _ in range(calls_a_day * days))
    calls = []
    for t in times:
        has_failed = rng.random() < next((rate for start, end, rate in outages if start <= t < end), usual_rate)
        if has_failed or rng.random() < successes_kept:
            calls.append((at(t), "error" if has_failed else "ok", 1 if has_failed else 1 / successes_kept))
    known = pl.DataFrame(calls, schema=["ts", "status", "weight"], orient="row").with_columns(
        pl.col("weight").cast(pl.Float64),
        call_date=pl.col("ts").dt.date(),
        session_id=(pl.int_range(pl.len()) // calls_a_session).cast(pl.String),
        seq=pl.int_range(pl.len()) % calls_a_session + 1,
        tool=pl.lit("t"),
        is_failure=pl.col("status") == "error",
    )
    tools = pl.concat([pl.DataFrame(schema=TOOL_CALLS.schema), known], how="diagonal").lazy()
    models = pl.LazyFrame(schema=LLM_CALLS.schema)
    health = CALL_HEALTH.conform(call_health(measured_calls(models, tools, "UTC").lazy()))
    return incidents(
        FAILED_CALLS.conform(failed_calls(timelines(models, tools, health.lazy(), "UTC").lazy())).lazy(), health.lazy()
    )


@pytest.mark.parametrize("usual_rate", [0.01, 0.05, 0.2, 0.6])
def test_steady_failures_are_no_incident(usual_rate):
    assert sum(len(found_in(seed, 1000, usual_rate)) for seed in range(10)) == 0


@pytest.mark.parametrize(
    ("calls_a_day", "rate", "within_s"), [(200, 1, 2400), (2000, 1, 300), (2000, 0.5, 1200), (8000, 0.25, 1200)]
)
@pytest.mark.parametrize("seed", range(3))
def test_one_outage_is_one_incident(seed, calls_a_day, rate, within_s):
    start, end = 5 * DAY, 5 * DAY + 3 * HOUR
    [found] = found_in(seed, calls_a_day, 0.02, [(start, end, rate)], days=7).to_dicts()
    assert abs((found["started_at"] - at(start)).total_seconds()) < within_s
    assert abs((found["ended_at"] - at(end)).total_seconds()) < within_s


def test_a_recovery_parts_two_outages():
    assert len(found_in(0, 2000, 0.02, [(DAY, DAY + 4 * HOUR, 1), (DAY + 5 * HOUR, DAY + 6 * HOUR, 1)])) == 2


def test_one_sessions_retries_are_no_outage():
    assert found_in(0, 2000, 0, [(DAY, DAY + 600, 1)], calls_a_session=500).is_empty()


@pytest.mark.builds("incidents")
def test_a_lake_that_is_cut_by_tool_has_the_same_incidents_in_order(audit, tmp_path_factory, monkeypatch):
    calls = [
        tool(name, 60 * minute, f"{name}{minute}", "FAILED" if start <= minute < start + 12 else "SUCCESS")
        for name, start in (("a", 90), ("b", 30), ("c", 60))
        for minute in range(150)
    ]
    whole = Audit(tmp_path_factory.mktemp("whole")).run(*calls)
    monkeypatch.setattr(units, "UNIT_ROWS", 10)
    assert audit.run(*calls).table("incidents").equals(whole.table("incidents"))
    assert audit.table("incidents")["name"].to_list() == ["b", "c", "a"]


def test_an_outage_over_midnight_and_agents_is_one_incident_that_closes_when_logs_show_it(audit):
    def calls(times, status):
        return [tool("pay", t, f"s{t}", status=status, agent=f"a{t // 60 % 2}") for t in times]

    audit.run(
        *calls(range(0, MIDNIGHT - 600, 600), "SUCCESS"), *calls(range(MIDNIGHT - 600, MIDNIGHT + 600, 60), "FAILED")
    )
    assert audit.rows("incidents", "date", "ended_at", "failures", "agents") == [(day(0), None, 20, ["a0", "a1"])]
    audit.write(calls(range(MIDNIGHT + 600, MIDNIGHT + 9601, 600), "SUCCESS"), "later").run()
    [row] = audit.ask("reliability")["availability"]
    assert (row["incidents"], row["mttr_s"], row["availability"]) == (1, 1200, pytest.approx(0.98))


@pytest.mark.parametrize(
    "outages",
    [[(0, DAY)], [(2 * DAY, 12 * DAY)], [(DAY, 7 * DAY), (8 * DAY, 8 * DAY + 4 * HOUR)]],
    ids=["from the first call", "most of the time", "a short one after a long one"],
)
def test_outages_of_any_length_are_found_whole(outages):
    found = found_in(0, 200, 0.02, [(start, end, 1) for start, end in outages])
    assert found["duration_s"].to_list() == pytest.approx([end - start for start, end in outages], abs=HOUR)


def test_keeping_few_successes_neither_hides_nor_invents_an_outage():
    assert len(found_in(0, 4000, 0.02, [(DAY, DAY + HOUR, 1)], days=7, successes_kept=0.01)) == 1
    assert found_in(0, 4000, 0.02, days=7, successes_kept=0.01).is_empty()


def test_a_period_inside_an_outage_shows_it(audit):
    audit.run(*(tool("a", n * HOUR, f"s{n}", "FAILED" if 24 <= n < 120 else "SUCCESS") for n in range(160)))
    [row] = audit.ask("reliability", "--since", day(3), "--until", day(3))["availability"]
    assert (row["incidents"], row["mttr_s"], row["availability"]) == (1, 96 * HOUR, 0)
