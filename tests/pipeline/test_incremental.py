import os
import shutil

import polars as pl
import pytest

from audit_assets.alerts.signals import SOURCE_TABLES, signal_subtotals, signals
from audit_assets.engine import units
from audit_assets.ingest import batching, planning
from audit_assets.lake.lake import open_lake
from audit_assets.reliability.metrics import by_hour_and_name, call_health, measured_calls
from audit_assets.sessions import conversations
from tests.harness import Audit, assert_same_tables, jsonl
from tests.logs import DAY, MIDNIGHT, agent, at, chat, day, event, llm, request, span, tool


def written(audit):
    paths = [
        path for path in audit.lake.glob("*/*.parquet") if path.parent.name not in ("pipeline_runs", "quality_checks")
    ]
    return {path.relative_to(audit.lake).as_posix(): path.stat().st_mtime_ns for path in paths}


def test_a_second_run_reads_and_writes_nothing(audit):
    before = written(audit.run(llm(0)))
    assert (
        audit.ask("run", audit.logs)["run"].items() >= {"files_read": 0, "files_unchanged": 1, "days_built": 0}.items()
    )
    assert written(audit) == before


@pytest.mark.parametrize("is_appended", [False, True])
def test_a_late_record_rewrites_only_its_own_day(audit, is_appended):
    lines = [llm(days * DAY, f"s{days}") for days in (0, 40, 80)]
    before = written(audit.run(*lines))
    late = llm(40 * DAY + 5, "s40")
    (audit.write([*lines, late]) if is_appended else audit.write([late], "late")).run()
    changed = {name for name, stamp in written(audit).items() if before.get(name) != stamp}
    assert audit.days_built == [day(40)]
    assert {name[-18:-8] for name in changed if not name.startswith(("source_files", "quarantine"))} == {str(day(40))}
    assert audit.rows("sessions", "llm_calls") == [1, 2, 1]


@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_an_early_record_moves_its_session_to_another_day(audit):
    audit.run(llm(MIDNIGHT + 5))
    audit.write([llm(MIDNIGHT - 5)], "early").run()
    assert audit.rows("sessions", "date", "llm_calls") == [(day(0), 2)]


@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_a_late_root_gives_its_trace_to_the_conversation(audit):
    named = agent() | {"gen_ai.conversation.id": "c"}
    audit.run(request(span("first", 0, 1, named, trace="a"), span("call", DAY + 1, DAY + 2, chat(1), "root")))
    assert len(audit.table("sessions")) == 2
    audit.write([request(span("root", DAY, DAY + 3, named))], "late").run()
    assert audit.rows("sessions", "session_id", "date", "llm_calls") == [("c", day(0), 1)]


@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_rotation_truncation_and_deletion_take_nothing_away(audit):
    audit.run(llm(0), "bad", llm(1))
    shutil.copy(audit.logs / "log.jsonl", audit.logs / "log.jsonl.1")
    audit.run(llm(2))
    (audit.logs / "log.jsonl.1").unlink()
    assert audit.run().only("sessions")["llm_calls"] == 3
    assert sorted(audit.rows("source_files", "accepted", "is_replaced")) == [(1, False), (2, False), (2, True)]
    assert len(audit.table("quarantine")) == 2


@pytest.mark.builds("events")
def test_a_half_written_line_leaves_quarantine_once_it_is_whole(audit):
    whole = jsonl([llm(0), llm(1)])
    assert len(audit.write(whole[:-9]).run().table("quarantine")) == 1
    assert audit.write(whole).run().table("quarantine").is_empty()
    assert audit.rows("source_files", "accepted", "staged") == [(2, 2)]


@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_an_undated_file_keeps_the_day_it_was_first_seen(audit):
    run = {"messages": [{"role": "user", "content": "hi"}]}
    os.utime(audit.write([run]).logs / "log.jsonl", (1e9, 1e9))
    audit.run().run(run, run)
    assert {str(each) for each in audit.rows("sessions", "date")} == {"2001-09-09"}


@pytest.mark.builds("sessions")
def test_a_deleted_table_is_built_again(audit):
    shutil.rmtree(audit.run(llm(0)).lake / "sessions")
    assert len(audit.run().table("sessions")) == 1


@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_logs_before_the_first_day_are_reported_and_kept_for_later(audit):
    audit.run(llm(0, "old"), llm(0, "both"), llm(DAY, "both")).configure(f"first_day = {day(1)}")
    assert "2 records before `first_day`" in audit.cli("run", audit.logs).out
    assert audit.rows("sessions", "session_id", "date", "cost_usd") == [("both", day(1), 0.03)]
    assert audit.configure("").run().rows("sessions", "cost_usd") == [0.06, 0.03]


def test_how_the_work_is_cut_changes_nothing(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_RECORDS", 3000)
    monkeypatch.setattr(conversations, "UNIT_RECORDS", 2500)
    # Just under the sample's biggest days.
    monkeypatch.setattr(units, "UNIT_ROWS", 860)
    monkeypatch.setattr(planning, "_UNIT_FILES", 20)
    small = Audit(tmp_path, logs=sample.logs).configure(sample.config.read_text())
    assert small.cli("run", small.logs).code == 0
    assert_same_tables(sample.lake, small.lake)


def test_the_command_and_a_call_from_python_give_the_same_tables(sample, tmp_path_factory, monkeypatch):
    """Only the command chooses Polars' engine."""
    settings = sample.config.read_text()
    by_command, by_call = (Audit(tmp_path_factory.mktemp(name), sample.logs).configure(settings) for name in "ab")
    assert by_command.cli("run", sample.logs).code == 0
    monkeypatch.delattr(pl, "Config")
    assert_same_tables(by_command.lake, by_call.run().lake)


def test_a_day_in_shards_keeps_a_monitor_whole_and_rules_see_other_sessions(audit, tmp_path_factory, monkeypatch):
    settings = 'agents.watch.always_on = true\noutcomes = [{succeeded = "book", unless = "cancel"}]'
    beats = [event("HEARTBEAT", 1200 * number, agent="watch") for number in range(12)]
    calls = [tool(name, 3000 * n, f"s{n}", user_id="u") for n, name in enumerate(["book", "find", "cancel", "book"])]
    whole = Audit(tmp_path_factory.mktemp("whole")).configure(settings).run(*beats, *calls)
    monkeypatch.setattr(units, "UNIT_ROWS", 3)
    assert_same_tables(whole.lake, audit.configure(settings).run(*beats, *calls).lake)
    assert audit.rows("sessions", "outcome") == ["failure", "unknown", "unknown", "success"]


def test_totals_of_shards_and_of_hours_are_those_of_the_whole_day(audit, tmp_path_factory, monkeypatch):
    settings = 'timezone = "Asia/Kathmandu"'
    calls = [
        tool("find", 9000 * n + gap, f"s{n}", "ERROR" if (n + gap) % 3 else "SUCCESS", sample_rate=1 / (1 + n % 2))
        for n in range(9)
        for gap in (0, 1000, 5000)
    ]
    models = [llm(9000 * n, f"m{n}", ("gpt-4", "a", "b", "b")[n], tags={f"key{n}": "x"}) for n in range(4)]
    whole = Audit(tmp_path_factory.mktemp("whole")).configure(settings).run(*calls, *models)
    monkeypatch.setattr(units, "UNIT_ROWS", 8)
    assert_same_tables(whole.lake, audit.configure(settings).run(*calls, *models).lake)
    assert audit.rows("feed_health", "unpriced_model") == ["b", None]
    assert audit.table("failed_calls").sort("ts")["observed_successes_before"][:6].to_list() == [1, 1, 1, 1, 2, 3]


def test_calls_that_are_bunched_in_time_are_spread_over_buckets():
    calls = pl.DataFrame({"hour": at(0), "name": [f"tool {number}" for number in range(100)]})
    assert calls.select((by_hour_and_name() * 5).cast(int).n_unique()).item() == 5


def test_hosts_that_each_log_all_day_are_read_one_after_another(audit, tmp_path_factory, monkeypatch):
    for host in range(10):
        audit.write([llm(60 * minute + host, f"{host}-{minute}") for minute in range(10)], f"host-{host}")
    whole = Audit(tmp_path_factory.mktemp("whole"), logs=audit.logs).run()
    monkeypatch.setattr(planning, "_UNIT_FILES", 1)
    monkeypatch.setattr(conversations, "UNIT_RECORDS", 20)
    assert_same_tables(whole.lake, audit.run().lake)
    cut = conversations.conversations_on(open_lake(str(audit.lake)), [day(0)])
    assert max(len(unit.batches) for unit in cut) <= 3


@pytest.mark.builds("events")
def test_a_line_appended_again_is_counted_as_a_copy(audit):
    line = llm(0, event_id="1")
    assert audit.run(line).run(line, line).rows("record_counts", "used", "duplicates") == [(1, 1)]


def test_weights_add_up_to_the_same_bits_each_time(audit):
    """Or a sampled day that was built again would make what depends on it stale."""
    audit.run(*(tool("find", 0, f"s{number}", sample_rate=1 / (number + 1.3)) for number in range(20)))
    tables = {name: audit.table(name).lazy() for name in SOURCE_TABLES}
    # Enough for Polars to share out among its threads.
    calls = audit.table("tool_calls").sample(30_000, with_replacement=True, seed=0)
    calls = calls.with_columns(tool=(pl.row_index() % 5000).cast(pl.String))
    tables["tool_calls"] = pl.concat(part.lazy() for part in calls.iter_slices(3000))
    for build in (
        lambda: signals(signal_subtotals(0.5, "UTC", **tables).lazy()),
        lambda: call_health(measured_calls(tables["llm_calls"], tables["tool_calls"], "UTC").lazy()),
    ):
        assert len({build().write_csv() for _ in range(5)}) == 1
