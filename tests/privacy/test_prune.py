import os
import shutil
from contextlib import suppress

import pytest
from polars.testing import assert_frame_equal

from audit_assets.ingest import batching
from audit_assets.privacy import prune
from tests.harness import Audit, KilledError, cli, dying_after
from tests.logs import DAY, MIDNIGHT, START, day, event, llm, request, span
from tests.privacy.world import answers, conversation, files_with, keep, pruned


def old_and_new(audit):
    old = [*conversation("ann"), *conversation("cal", agent="clinic"), '{"cut": "said-ann']
    return audit.write(old, "old").write(conversation("neo", 10 * DAY), "new").run()


@pytest.fixture
def lake(prepared):
    return prepared(old_and_new)


def without_old_text(audit):
    pruned(old_and_new(audit), keep("payloads", 5))


@pytest.fixture
def sealed(prepared):
    return prepared(without_old_text)


def test_payloads_expire_everywhere_and_events_stay(lake):
    before, events = answers(lake), lake.table("events")
    pruned(lake, keep("payloads", 5))
    # The message of a failure is part of the metrics.
    assert files_with(lake.lake, "said-ann") == {"events", "tool_calls", "error_distribution"}
    assert set(lake.rows("payloads", "session_id")) == {"neo"}
    assert_frame_equal(lake.table("events"), events)
    assert answers(lake) == before


def test_events_expire_with_their_payloads_and_sessions_stay(lake):
    before, sessions = answers(lake), lake.table("sessions")
    pruned(lake, keep("events", 5))
    assert set(lake.rows("events", "session_id")) == set(lake.rows("payloads", "session_id")) == {"neo"}
    assert_frame_equal(lake.table("sessions"), sessions)
    assert answers(lake) == before
    assert "pruned" in lake.cli("session", "ann").out
    assert lake.cli("check").code == 0


@pytest.mark.parametrize(("from_day", "left"), [(0, 3), (1, 1), (10, 1), (11, 0)])
def test_the_last_day_kept_is_the_limit(lake, from_day, left):
    assert len(set(pruned(lake, keep("events", from_day)).rows("events", "session_id"))) == left


def test_an_agent_has_its_own_limits(lake):
    pruned(lake, keep("events", 5, "agents.clinic"))
    assert set(lake.rows("events", "session_id")) == set(lake.rows("payloads", "session_id")) == {"ann", "neo"}
    pruned(lake, keep("payloads", 20) + keep("payloads", 5, "agents.shop"))
    assert set(lake.rows("payloads", "session_id")) == {"neo"}
    assert set(lake.run().rows("sessions", "session_id")) == {"ann", "cal", "neo"}


def test_a_dry_run_tells_what_would_go_and_changes_nothing(lake):
    before = {path: path.read_bytes() for path in lake.lake.rglob("*.*")}
    planned = lake.configure(keep("events", 5)).ask("prune", "--dry-run")["expired"]
    assert {path: path.read_bytes() for path in lake.lake.rglob("*.*")} == before
    assert [(row["agent"], row["rows"]) for row in planned if row["table"] == "events"] == [("clinic", 6), ("shop", 6)]
    assert "Would expire" in lake.cli("prune", "--dry-run").out
    assert lake.ask("prune")["expired"] == planned
    assert "old enough" in lake.cli("prune").out


def test_with_no_limit_set_it_says_what_to_set(lake):
    printed = lake.cli("prune")
    assert (printed.code, "payloads_days" in printed.err) == (2, True)


def test_with_no_file_it_uses_the_lakes_own_settings(lake):
    lake.configure(keep("events", 5) + "tools.find.cost_usd = 1").run()
    assert cli("prune", "--lake", lake.lake).code == 0
    assert (set(lake.rows("events", "session_id")), set(lake.rows("tool_calls", "cost_usd"))) == ({"neo"}, {1})


@pytest.mark.parametrize("table", ["payloads", "events"])
def test_the_same_logs_read_again_bring_nothing_back_and_are_not_late(lake, table):
    before = answers(lake)
    pruned(lake, keep(table, 5))
    shutil.copy(lake.logs / "old", lake.logs / "old.1")
    (lake.logs / "old").touch()
    assert lake.ask("run", lake.logs)["run"]["records_too_late"] == 0
    assert not files_with(lake.lake, "said-ann") & {"payloads", "_state/records", "_state/records/texts", "quarantine"}
    assert answers(lake) == before
    assert lake.rows("record_counts", "used", "duplicates", date=day(0)) == [(12, 0), (0, 12)]


@pytest.mark.parametrize("table", ["payloads", "events"])
def test_new_prices_reach_a_pruned_day(lake, table):
    before = answers(pruned(lake, keep(table, 5)))
    lake.configure("tools.find.cost_usd = 1\nprices = [{discount = 0.5}]").run()
    assert lake.rows("sessions", "cost_usd") == lake.rows("tasks", "cost_usd") == [2.015] * 3
    assert lake.rows("restatements", "change_usd", "reason", date=day(0)) == [(3.97, "prices")]
    assert lake.cli("check").code == 0
    assert answers(lake.configure("").run()) == before


def test_each_event_of_a_long_session_expires_by_its_own_day(audit):
    audit.run(*(event("USER_MESSAGE", n * DAY, text=f"said-{n}") for n in (0, 4, 9)))
    assert pruned(audit, keep("payloads", 5) + keep("events", 3)).rows("payloads", "input") == ["said-9"]
    assert len(audit.table("events")) == 2
    assert files_with(pruned(audit, keep("payloads", 10)).lake, "said-") == set()


@pytest.mark.parametrize("table", ["payloads", "events"])
def test_each_event_expires_by_its_own_agent(audit, table):
    def said(t, session, agent, **more):
        return event("USER_MESSAGE", t, session, agent=agent, text=f"said-{agent}-{session}", **more)

    def invoked(agent, start, parent=None):
        about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, "input.value": "said-clinic-t"}
        return span(agent, start, 9 - start, about, parent)

    audit.write([request(invoked("clinic", 0), invoked("helper", 1, "clinic"))], "spans")
    audit.run(said(0, "a", "clinic"), said(3, "a", "desk"), said(0, "b", "desk"), said(3, "b", "clinic"))
    assert audit.table("payloads").height == 6
    expired = audit.configure(keep(table, 1, "agents.clinic")).ask("prune")["expired"]
    assert {(row["agent"], row["rows"]) for row in expired} == {("clinic", 3), ("helper", 1)}
    assert audit.ask("prune")["expired"] == []
    audit.configure("errors.failure_patterns = ['rebuild']").run()
    assert sorted(audit.rows("payloads", "input")) == ["said-desk-a", "said-desk-b"]
    assert (len(audit.table("events")), len(audit.table("sessions"))) == (2 if table == "events" else 6, 3)
    assert files_with(audit.lake, "said-clinic") == set()


def calls_begun(audit):
    starts = [event("TOOL_CALL_START", MIDNIGHT - 9, function="find", call_id=name) for name in "ab"]
    audit.run(*starts, event("LLM_CALL_START", MIDNIGHT - 8, model="gpt-4"), *conversation("ann"))


ENDS = [
    event("TOOL_CALL_END", MIDNIGHT - 1, call_id="b", status="FAILED", error="timed out", result="said-end"),
    llm(MIDNIGHT + 5, response="said-end"),
]
OF_CALLS = {
    "llm_calls": ("event_id", "status", "duration_ms", "model", "input_tokens", "cost_usd", "is_unpriced"),
    "tool_calls": ("event_id", "tool", "status", "duration_ms", "error_class", "template"),
    "tasks": ("session_id", "llm_calls", "failed_tool_calls", "unfinished_calls", "output_tokens", "cost_usd"),
    "sessions": ("session_id", "llm_calls", "tool_calls", "unfinished_calls", "unpriced_calls", "cost_usd"),
    "cost_attribution": ("date", "dimension", "cost_usd"),
}


@pytest.mark.parametrize(("table", "writes"), [("payloads", 999), ("events", 999), ("events", 10), ("events", 18)])
def test_late_ends_finish_their_sealed_calls(prepared, table, writes):
    whole = prepared(calls_begun).write(ENDS, "ends").run()
    expected = {name: whole.table(name).select(columns) for name, columns in OF_CALLS.items()}
    audit = pruned(prepared(calls_begun), keep(table, 1)).write(ENDS, "ends")
    with suppress(KilledError), dying_after(writes):
        audit.run()
    assert audit.write(ENDS, "copy").ask("run", audit.logs)["run"]["records_too_late"] == 0
    for name, columns in OF_CALLS.items():
        assert_frame_equal(audit.table(name).select(columns), expected[name], check_row_order=False)
    assert audit.rows("sessions", "cost_usd", "unfinished_calls", session_id="s") == [(0.03, 1)]
    assert files_with(audit.lake, "said-end") == set()


@pytest.mark.parametrize("table", ["payloads", "events"])
def test_one_agents_limit_leaves_anothers_days_open(lake, tmp_path, table):
    pruned(lake, keep(table, 5, "agents.clinic"))
    late = [llm(9, "ann", response="said-late"), *conversation("eve", -DAY), *conversation("bob", 60)]
    assert lake.write(late, "late").ask("run", lake.logs)["run"]["records_too_late"] == 0
    whole = Audit(tmp_path, lake.logs).run()
    for name in ("sessions", "tasks", "cost_attribution", "reliability", "feed_health", "signals", "session_audits"):
        assert_frame_equal(lake.table(name), whole.table(name), check_row_order=False)
    assert "said-late" in lake.rows("payloads", "output")
    assert not files_with(lake.lake, "said-cal write")
    lake.ask("withdraw", lake.logs / "late")
    assert sorted(lake.rows("sessions", "session_id", "llm_calls")) == [("ann", 1), ("cal", 1), ("neo", 1)]


@pytest.mark.builds("sessions", "cost_attribution")
def test_another_agents_late_session_may_have_a_sealed_ones_id(audit):
    def visit(t, agent):
        return [event("SESSION_START", t, agent=agent), llm(t + 1), event("SESSION_END", t + 2)]

    pruned(audit.run(*visit(60, "clinic")), keep("events", 1, "agents.clinic")).write(visit(0, "desk"), "late").run()
    assert audit.rows("sessions", "session_id", "agent", "llm_calls") == [("s", "clinic", 1), ("s#part2", "desk", 1)]


def test_a_new_session_of_a_pruned_day_is_counted_and_expires_in_turn(sealed):
    sealed.write(conversation("eve", 60), "late").run()
    assert sorted(sealed.rows("sessions", "session_id", date=day(0))) == ["ann", "cal", "eve"]
    findings = sealed.rows("findings", "session_id", "rule")
    assert sealed.ask("prune")["seals_through"] == str(day(0))
    assert (files_with(sealed.lake, "said-eve write"), sealed.rows("findings", "session_id", "rule")) == (
        set(),
        findings,
    )


def test_a_sealed_record_that_a_new_mapping_reads_otherwise_is_not_counted_again(audit):
    mapping = """
        [mappings.m]
        files = "*.own"
        defaults = {kind = "llm_call", model = "gpt-4"}
        fields = {session_id = "chat", timestamp = "at", input_tokens = "n"}
    """
    audit.write([{"chat": "a", "room": "b", "at": "2026-03-02T10:00:00Z", "n": 1000}], "calls.own")
    pruned(audit.configure(mapping).run(), keep("payloads", 1)).configure(mapping.replace("chat", "room")).run()
    assert audit.rows("sessions", "session_id", "cost_usd") == [("a", 0.03)]


@pytest.mark.parametrize(
    "late",
    [llm(9, "ann", response="said-late"), event("USER_FEEDBACK", 9 * DAY, "ann", rating="up")],
    ids=["a call", "feedback on a later day"],
)
def test_late_input_for_a_sealed_session_is_reported_and_left_out(sealed, late):
    sessions = sealed.table("sessions")
    printed = sealed.write([late], "late").cli("run", sealed.logs)
    assert ("Too late" in printed.out, "1 late record" in printed.err) == (True, True)
    assert_frame_equal(sealed.table("sessions"), sessions)
    assert files_with(sealed.lake, "said-late") == set()
    status = sealed.ask("status")
    assert (status["summary"]["records_too_late"], status["stale_days"]) == (1, [])


def test_a_session_that_ran_past_the_sealed_day_is_not_counted_twice(audit):
    lines = [llm(MIDNIGHT - 1, event_id="a"), llm(MIDNIGHT + 1, event_id="b", response="said-b"), llm(DAY, "next")]
    pruned(audit.run(*lines), keep("events", 1))
    assert files_with(audit.lake, "said-b") == {"payloads"}
    audit.write([*lines, llm(MIDNIGHT + 9, event_id="c")], "again").run()
    assert audit.rows("sessions", "session_id", "llm_calls") == [("s", 2), ("s#part2", 1), ("next", 1)]
    assert audit.rows("cost_attribution", "cost_usd", dimension="agent") == [0.03, 0.09]


@pytest.mark.builds("sessions", "cost_attribution")
def test_later_sessions_of_a_reused_id_keep_their_names_and_event_ids(audit):
    lines = [
        event(kind, n * DAY + t, event_id=f"{n}{t}") if kind else llm(n * DAY + t, event_id="call")
        for n in range(4)
        for t, kind in enumerate(["SESSION_START", None, "SESSION_END"])
    ]
    before = audit.run(*lines).table("events")
    for from_day in (1, 3):
        pruned(audit, keep("events", from_day)).configure("errors.failure_patterns = ['rebuild']").run()
        assert_frame_equal(audit.table("events"), before.filter(before["date"] >= day(from_day)))
    assert audit.rows("sessions", "session_id") == ["s", "s#part2", "s#part3", "s#part4"]


def test_the_sample_answers_the_same_after_pruning_in_small_steps(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_RECORDS", 5000)
    monkeypatch.setattr(prune, "_RECORDS_AT_ONCE", 3000)
    audit = Audit(tmp_path, sample.logs).configure(sample.config.read_text()).run()
    before, events = answers(audit), audit.table("events")
    pruned(audit, keep("events", 10) + keep("payloads", 15) + sample.config.read_text()).run()
    assert answers(audit) == before
    assert_frame_equal(audit.table("events"), events.filter(events["date"] >= day(10)))
    assert min(audit.rows("payloads", "date")) == day(15)


def test_a_lost_file_of_a_sealed_day_stops_runs_until_the_loss_is_accepted(lake):
    pruned(lake, keep("events", 5))
    for table in ("events", "payloads"):
        (lake.lake / table / f"{day(0)}.parquet").unlink()
    assert lake.cli("run").code == 0
    (lake.lake / "llm_calls" / f"{day(0)}.parquet").unlink()
    printed = lake.cli("run")
    assert (printed.code, "cannot be built again" in printed.err) == (2, True)
    assert lake.ask("run", "--accept-loss")["cost"]["cost_usd"] == 0.03
    assert lake.rows("restatements", "date", "change_usd") == [(day(0), -0.06)]


def test_sessions_outlive_the_accepted_loss_of_their_events(lake):
    (pruned(lake, keep("payloads", 5)).lake / "events" / f"{day(0)}.parquet").unlink()
    assert lake.ask("run", "--accept-loss")["cost"]["cost_usd"] == pytest.approx(0.09)
    assert len(lake.table("sessions")) == 3


@pytest.mark.parametrize("is_cut_by_prune", [True, False])
@pytest.mark.builds("sessions", "cost_attribution")
def test_a_later_part_keeps_the_agent_user_and_weight_of_its_session(audit, is_cut_by_prune):
    audit.run(event("SESSION_START", 0, agent="clinic", user_id="u-1", sample_rate=0.1, tags={"team": "a"}))
    if is_cut_by_prune:
        pruned(audit, keep("events", 1))
    audit.write([llm(DAY if is_cut_by_prune else 31 * DAY)], "more").run()
    assert audit.rows("sessions", "agent", "user_id", "weight", "tags") == [("clinic", "u-1", 10, '{"team":"a"}')] * 2


CHAT = {"messages": [{"role": "user", "content": "said-old"}]}


def test_an_undated_log_of_a_sealed_day_may_be_copied_and_may_grow(audit):
    os.utime(audit.write([CHAT]).logs / "log.jsonl", (START.timestamp(),) * 2)
    pruned(audit.run(), keep("payloads", 1))
    audit.write([CHAT], "copy").run(CHAT, {"messages": [{"role": "user", "content": "said-new"}]})
    assert (files_with(audit.lake, "said-old"), audit.rows("payloads", "input")) == (set(), ["said-new"])
    assert len(audit.table("sessions")) == 2


def test_a_run_that_grows_after_its_day_was_sealed_does_not_bring_its_text_back(audit):
    said = [*CHAT["messages"], {"role": "assistant", "content": "Yes"}]
    os.utime(audit.write([{"messages": said}]).logs / "log.jsonl", (START.timestamp(),) * 2)
    pruned(audit.run(), keep("payloads", 1))
    audit.run({"messages": [*said, {"role": "user", "content": "said-new"}]})
    assert files_with(audit.lake, "said-old") == set()


def test_text_that_no_table_shows_expires_too(audit):
    audit.configure(f"first_day = {day(5)}").run(*conversation("ann"), '{"cut": "said-ann')
    assert audit.configure(keep("payloads", 3)).ask("prune")["seals_through"] == str(day(0))
    assert files_with(audit.lake, "said-ann") == set()


def test_days_are_sealed_at_the_prices_they_were_built_with(lake):
    lake.configure("tools.find.cost_usd = 1").run()
    assert set(pruned(lake, keep("events", 5)).rows("tool_calls", "cost_usd")) == {1}


def test_a_day_is_not_sealed_while_its_logs_wait_to_be_read(lake):
    lake.write([llm(9, "new")], "backfill").configure(f'sources = ["logs"]\n{keep("events", 5)}')
    printed = lake.cli("prune")
    assert (printed.code, "still unread" in printed.err) == (2, True)
    assert lake.run().ask("prune")["seals_through"] == str(day(0))


@pytest.mark.parametrize(("mode", "gone"), [("masked", "ann@example.com"), ("hashes", "said-ann")])
def test_a_stricter_mode_reaches_a_day_that_another_agents_limit_sealed(audit, mode, gone):
    audit.configure('payloads = "full"').run(*conversation("ann"), *conversation("cal", agent="clinic"))
    pruned(audit, keep("events", 5, "agents.clinic")).configure(f'payloads = "{mode}"').run()
    assert files_with(audit.lake, gone) == set()
    assert bool(audit.rows("payloads", "kept_as")) == (mode == "masked")
