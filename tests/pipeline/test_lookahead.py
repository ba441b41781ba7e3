"""A stage whose parts are built before its turn ends as if they were not."""

import threading
from dataclasses import replace

import pytest

from audit_assets import pipeline
from audit_assets.engine import parts
from audit_assets.errors import AuditError
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.publish import edit_day
from tests.harness import Audit, assert_same_tables
from tests.logs import DAY, day, llm, tool

LINES = [llm(0), tool("find", 1, status="ERROR"), tool("find", 2), llm(DAY, "other")]


@pytest.fixture
def begun_ahead(monkeypatch):
    """By stage, an event that is set once the second thread has built it."""
    done, build_parts = {name: threading.Event() for name in TABLES}, parts.build_parts

    def noted(run, stage, days):
        try:
            return build_parts(run, stage, days)
        finally:
            if threading.current_thread() is not threading.main_thread():
                done[stage.name].set()

    monkeypatch.setattr(parts, "build_parts", noted)
    return done


def change(monkeypatch, name, **changes):
    def changed(settings, timezone, stages=pipeline.stages):
        return [replace(stage, **changes) if stage.name == name else stage for stage in stages(settings, timezone)]

    monkeypatch.setattr(pipeline, "stages", changed)


def test_the_tables_are_those_of_one_worker(audit, tmp_path_factory, begun_ahead):
    alone = Audit(tmp_path_factory.mktemp("alone")).configure("workers = 1").run(*LINES)
    assert not any(each.is_set() for each in begun_ahead.values())
    assert_same_tables(alone.lake, audit.configure("workers = 2").run(*LINES).lake)
    assert begun_ahead["findings"].is_set()


def test_a_failure_waits_for_its_stages_turn(audit, monkeypatch, begun_ahead):
    def refuse(*_):
        raise AuditError("No.")

    change(monkeypatch, "tool_calls", units=refuse)
    change(monkeypatch, "llm_calls", before=lambda run: begun_ahead["tool_calls"].wait(30))
    audit.configure("workers = 2").write(LINES)
    assert audit.cli("run", audit.logs).code == 2
    assert begun_ahead["tool_calls"].is_set()
    statuses = dict(audit.rows("pipeline_runs", "stage", "status"))
    assert (statuses["llm_calls"], statuses["tool_calls"], "tasks" in statuses) == ("ok", "failed", False)
    assert not list(audit.lake.glob("_state/scratch/*"))


@pytest.mark.builds("tool_calls", "llm_calls")
def test_parts_from_inputs_that_have_since_changed_are_dropped(audit, monkeypatch, begun_ahead):
    def rename(run):
        assert begun_ahead["tool_calls"].wait(30)
        edit_day(
            run.lake, TABLES["events"], day(0), lambda rows: rows.with_columns(rows["name"].replace("find", "seek"))
        )

    change(monkeypatch, "llm_calls", before=rename)
    assert audit.configure("workers = 2").run(*LINES).rows("tool_calls", "tool") == ["seek", "seek"]
