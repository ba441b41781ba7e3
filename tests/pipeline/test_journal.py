import json
import shutil
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

import audit_assets
from audit_assets import pipeline
from audit_assets.config import Settings
from audit_assets.cost import restatements
from audit_assets.sessions import events
from audit_assets.sessions import stages as session_stages
from tests.harness import KilledError, cli
from tests.logs import DAY, MIDNIGHT, START, day, llm, tool
from tests.web.pages import browse, read

CONTRACT = '[[prices]]\nmodel = "gpt-4"\ninput_mtok = 10\noutput_mtok = 10\n'
NOW = (datetime.now(UTC) - START).total_seconds()


def test_every_stage_of_every_run_is_recorded(audit):
    runs = audit.run(llm(0), "bad", tool("find", 1)).run().table("pipeline_runs").sort("started_at")
    first, second = (run.rows_by_key("stage", named=True, unique=True) for run in runs.partition_by("run_id"))
    assert first.keys() == second.keys() >= {"ingest", *(stage.name for stage in pipeline.stages(Settings(), "UTC"))}
    assert set(runs.select("status", "version", "error").rows()) == {("ok", version("agent-audit"), None)}

    def size(table):
        return (audit.lake / table / f"{day(0)}.parquet").stat().st_size

    def figures(step):
        return [step[name] for name in ("days", "rows_in", "rows_out", "bytes_in", "bytes_out")]

    assert figures(first["ingest"]) == [1, 3, 2, (audit.logs / "log.jsonl").stat().st_size, None]
    assert figures(first["llm_calls"]) == [1, 2, 1, size("events"), size("llm_calls")]
    assert figures(second["llm_calls"]) == [0] * 5
    assert runs["duration_s"].min() > 0


def test_a_failure_is_recorded_with_its_cause_masked(audit):
    assert audit.run(llm(0)).cli("run", "logs-of-ann@example.com").code == 2
    [(stage, error)] = audit.rows("pipeline_runs", "stage", "error", status="failed")
    assert (stage, "No file or folder" in error, "ann@" in error) == ("ingest", True, False)
    assert "failed at ingest: No file or folder" in audit.cli("status").out


@pytest.mark.parametrize(
    ("fault", "recorded"), [(KeyError, ("failed", "KeyError")), (KeyboardInterrupt, ("interrupted", None))]
)
def test_a_run_that_dies_is_recorded_without_the_text_of_the_logs(audit, monkeypatch, fault, recorded):
    def die(rows):
        raise fault("text from a log")

    with monkeypatch.context() as dying:
        dying.setattr(events, "in_order", die)
        with pytest.raises(fault):
            audit.run(llm(0))
    status = audit.ask("status")
    assert (status["last_run"]["status"], status["last_run"]["error"]) == recorded
    assert status["stale_days"] == [{"date": str(day(0)), "stage": "events"}]
    assert audit.run().rows("pipeline_runs", "status", "error", stage="events").count(recorded) == 1


def test_a_failure_between_stages_is_recorded(audit, monkeypatch):
    monkeypatch.setattr("audit_assets.engine.build.due_days", mock.Mock(side_effect=KeyError))
    with pytest.raises(KeyError):
        audit.run(llm(0))
    assert audit.rows("pipeline_runs", "stage", "error", status="failed") == [("run", "KeyError")]


def test_a_deleted_journal_starts_again(audit):
    shutil.rmtree(audit.run(llm(0)).lake / "quality_checks")
    assert audit.run().cli("sql", "SELECT * FROM quality_checks").code == 0


def restated(audit):
    return audit.rows("restatements", "date", "previous_cost_usd", "cost_usd", "change_usd", "reason")


@pytest.mark.builds("cost_attribution")
def test_a_late_file_restates_its_day_and_is_named(audit):
    audit.run(llm(0), llm(DAY, "t"))
    assert restated(audit) == []
    audit.write([llm(5)], "late").write([llm(2 * DAY, "u")], "next").run().run()
    assert restated(audit) == [(day(0), 0.03, 0.06, 0.03, "late_input")]
    row = audit.only("restatements")
    assert row["late_files"] == [str(audit.logs / "late")]
    assert row["run_id"] in audit.rows("pipeline_runs", "run_id")
    assert f"{day(0)} by +$0.0300" in audit.cli("status").out


@pytest.mark.builds("cost_attribution")
def test_a_new_price_restates_each_day_it_changes(audit):
    lines = [llm(0), llm(DAY, "t", model="gpt-4o")]
    audit.run(*lines).configure(CONTRACT).run(*lines, llm(2 * DAY, "u"))
    assert restated(audit) == [(day(0), 0.03, 0.01, -0.02, "prices")]
    audit.write([llm(5)], "late").configure(CONTRACT.replace("10", "20")).run()
    assert restated(audit)[1] == (day(0), 0.01, 0.04, 0.03, "late_input,prices")


@pytest.mark.builds("cost_attribution")
def test_an_old_change_of_prices_is_not_blamed_for_a_late_file(audit):
    audit.run(llm(0)).configure("tools.find.cost_usd = 1").run().write([llm(5)], "late").run()
    assert audit.rows("restatements", "reason") == ["late_input"]


@pytest.mark.builds("cost_attribution")
def test_a_new_price_list_and_other_settings_are_told_apart(audit, monkeypatch):
    audit.run(llm(0), llm(DAY, "t")).configure(f"first_day = {day(1)}").run()
    assert restated(audit) == [(day(0), 0.03, None, -0.03, "settings")]
    for module in (session_stages, restatements):
        monkeypatch.setattr(module, "version", lambda package: "next")
    price_list = session_stages.PriceList
    monkeypatch.setattr(session_stages, "PriceList", lambda prices, aliases: price_list(prices, {"gpt-4": "gpt-4o"}))
    assert restated(audit.run())[1] == (day(1), 0.03, 0.0025, -0.0275, "price_list")


@pytest.mark.builds("cost_attribution")
def test_a_day_that_had_no_logs_is_restated_from_nothing(audit):
    audit.run(llm(0), llm(2 * DAY, "u")).write([llm(DAY, "t")], "late").run()
    assert restated(audit) == [(day(1), None, 0.03, 0.03, "late_input")]


@pytest.mark.builds("cost_attribution")
def test_a_day_that_is_not_over_and_a_session_that_only_moves_are_not_restated(audit):
    audit.run(llm(NOW, "today"), llm(MIDNIGHT + 1)).write([llm(NOW + 1, "today"), tool("t", MIDNIGHT - 1)], "more")
    assert restated(audit.run()) == []


def test_status_tells_of_freshness_and_quarantine(audit):
    status = audit.write(b"notes", "notes.txt").run(llm(0), "bad", "bad").ask("status")
    assert (status["summary"]["last_event_at"], status["summary"]["is_fresh"]) == ("2026-03-02T10:00:00Z", False)
    assert [(row["reason"], row["records"]) for row in status["quarantine"]] == [("not valid JSON: Expecting value", 2)]
    assert [(row["reason"], row["files"]) for row in status["skipped"]] == [("not JSON", 1)]
    assert (status["last_run"]["status"], status["stale_days"]) == ("ok", [])
    assert len(audit.cli("status").out.splitlines()) <= 24
    assert audit.run(llm(NOW)).ask("status")["summary"]["is_fresh"]


def test_status_judges_by_the_lakes_own_settings_unless_given_others(audit):
    audit.configure(CONTRACT).run(llm(0))
    assert "Stale days    none" in cli("status", "--lake", audit.lake).out
    assert audit.configure("").ask("status")["stale_days"] == [{"date": str(day(0)), "stage": "llm_calls"}]


@pytest.mark.parametrize("names_logs", [True, False])
@pytest.mark.builds("sessions")
def test_a_run_with_no_file_keeps_the_lakes_settings(audit, names_logs):
    audit.configure(CONTRACT).run(llm(0)).write([llm(5)], "more")
    assert cli("run", *[audit.logs] * names_logs, "--lake", audit.lake).code == 0
    assert audit.only("sessions")["cost_usd"] == 0.01 * (1 + names_logs)


def test_a_question_says_when_a_stopped_run_has_left_its_days_stale(audit):
    audit.run(llm(0), llm(DAY, "next")).write([llm(5)], "more")
    assert audit.cli("cost").err == ""
    with mock.patch("audit_assets.engine.build.update", side_effect=KilledError), pytest.raises(KilledError):
        audit.run()
    notice, pages = f"{day(0)} is stale", browse(audit)
    assert notice in audit.cli("cost").err
    assert notice in audit.cli("session", "s").err
    assert notice in read(pages, "/cost")
    audit.cli("report")
    assert notice in Path("report.html").read_text()
    with pytest.warns(UserWarning, match=notice):
        audit_assets.scan("sessions", lake=audit.lake)
    assert audit.cli("cost", "--since", day(1)).err == audit.run().cli("cost").err == ""
    assert notice not in read(pages, "/cost")


def test_a_lost_restatement_stops_the_run_until_it_is_restored(audit):
    audit.run(llm(0)).write([llm(5)], "late").run()
    path = next(path for path in (audit.lake / "restatements").iterdir() if len(pl.read_parquet(path)))
    content = path.read_bytes()
    path.unlink()
    assert [audit.cli(command).code for command in ("status", "check", "run")] == [0, 1, 2]
    path.write_bytes(content)
    assert len(restated(audit.run())) == 1


def test_status_outlasts_damaged_tables(audit):
    audit.run(llm(0), "bad")
    for table in ("feed_health", "quarantine", "pipeline_runs", "quality_checks"):
        for path in (audit.lake / table).iterdir():
            path.write_bytes(b"PAR1")
    assert audit.ask("status")["summary"]["last_event_at"] is None


@pytest.mark.builds("llm_calls")
def test_quarantined_and_skipped_input_is_read_again_on_request(audit):
    audit.configure("limits = {tags = 1, document_mb = 0.0001}").write([llm(9, "fine")], "fine")
    audit.write(json.dumps([llm(2)], indent=1).encode(), "document")
    audit.run(llm(0), llm(1, tags={"a": "1", "b": "2"})).configure("")
    assert len(audit.run().table("llm_calls")) == 2
    assert audit.ask("run", audit.logs, "--reread")["run"]["files_read"] == 2
    assert (len(audit.table("llm_calls")), len(audit.table("quarantine"))) == (4, 0)
    assert set(audit.rows("source_files", "status", "is_replaced")) == {("read", False)}
