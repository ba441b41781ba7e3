import pytest

from tests.logs import DAY, HOUR, MIDNIGHT, agent, chat, day, event, llm, request, span, tool

pytestmark = pytest.mark.builds("sessions")


def test_a_start_after_an_end_begins_a_session_even_with_the_same_event_ids(audit):
    def visit(t):
        kinds = ("SESSION_START", "LLM_CALL_END", "TASK_COMPLETED", "SESSION_END")
        return [event(kind, t + min(number, 2), event_id=str(number)) for number, kind in enumerate(kinds)]

    audit.run(*visit(0), *visit(2), *visit(DAY), event("USER_FEEDBACK", 50, rating="down"))
    assert audit.rows("sessions", "session_id", "date", "llm_calls", "tasks_succeeded", "thumbs_down") == [
        ("s", day(0), 1, 1, 0),
        ("s#part2", day(0), 1, 1, 1),
        ("s#part3", day(1), 1, 1, 0),
    ]
    assert audit.table("events")["event_id"].is_unique().all()


def test_a_second_start_with_no_end_between_does_not(audit):
    assert len(audit.run(event("SESSION_START", 0), event("SESSION_START", 5)).table("sessions")) == 1


def test_an_overlong_session_goes_on_as_a_next_part_but_late_feedback_opens_none(audit):
    audit.run(llm(0), llm(29 * DAY), llm(31 * DAY), event("USER_FEEDBACK", 70 * DAY, rating="up"))
    assert audit.rows("sessions", "session_id", "date", "llm_calls", "thumbs_up") == [
        ("s", day(0), 2, 0),
        ("s#part2", day(31), 1, 1),
    ]


@pytest.mark.builds("cost_attribution", "reliability", "support")
def test_a_session_is_filed_where_it_began_and_its_metrics_where_they_happened(audit):
    audit.run(llm(MIDNIGHT - 10), llm(MIDNIGHT + 30), event("TASK_COMPLETED", MIDNIGHT + 30))
    assert audit.rows("llm_calls", "date", "call_date") == [(day(0), day(0)), (day(0), day(1))]
    assert audit.rows("cost_attribution", "date", "cost_usd", dimension="agent") == [(day(0), 0.03), (day(1), 0.03)]
    assert audit.rows("reliability", "date", "active_s") == [(day(0), 10), (day(1), 30)]
    assert audit.rows("support", "date") == [day(1)]
    assert audit.ask("cost", "--since", day(1))["summary"]["cost_usd"] == 0.03


@pytest.mark.builds("cost_attribution", "call_health")
def test_days_and_hours_follow_the_lakes_time_zone(audit):
    audit.configure('timezone = "Asia/Kolkata"').run(llm(8.75 * HOUR))
    assert audit.rows("cost_attribution", "date", "value", dimension="hour") == [(day(1), "00")]
    assert f"{audit.only('call_health')['hour']:%H:%M}" == "18:30"


def test_idle_gaps_are_not_active_but_a_long_call_is(audit):
    audit.run(llm(0), llm(1800), llm(2 * HOUR), tool("build", 5 * HOUR, duration_ms=HOUR * 1000))
    assert audit.only("sessions")["active_s"] == 1800 + HOUR


@pytest.mark.builds("reliability")
def test_an_always_on_agent_is_active_while_its_heartbeats_come(audit):
    beats = [event("HEARTBEAT", MIDNIGHT + t, agent="monitor") for t in (-600, -100, 400, 5 * HOUR)]
    audit.configure("agents.monitor.always_on = true").run(*beats, tool("ping", 0, status="FAILED", agent="monitor"))
    assert audit.rows("reliability", "date", "active_s", "mtbf_s") == [(day(0), 600, 600), (day(1), 400, None)]


def test_traces_join_by_a_session_id_on_any_span_and_each_is_a_turn(audit):
    named = {"gen_ai.conversation.id": "c"}
    audit.run(
        request(
            span("root", 0, 9, agent() | named), span("sub", 1, 8, agent("helper") | {"session.id": "own"}, "root")
        ),
        request(span("call", 2, 3, chat(1), "sub"), span("again", 20, 21, chat(1) | named, trace="other")),
    )
    assert audit.rows("sessions", "session_id", "agent", "turns") == [("c", "planner", 2)]
    assert audit.rows("llm_calls", "subagent") == ["helper", None]


@pytest.mark.builds("cost_attribution", "support")
def test_sampled_sessions_estimate_the_whole(audit):
    audit.run(
        *(llm(0, "kept", sample_rate=1), event("TASK_COMPLETED", 1, "kept", sample_rate=0.01)),
        *(llm(0, "failed"), event("TASK_FAILED", 1, "failed")),
    )
    assert sorted(audit.rows("sessions", "weight", "cost_usd")) == [(1, 0.03), (100, 0.03)]
    assert audit.rows("support", "tasks_succeeded", "tasks_failed", "observed_tasks") == [(100, 1, 2)]
    assert audit.ask("cost")["summary"]["cost_usd"] == pytest.approx(3.03)


def test_retries_repeat_a_failed_call_and_recovery_is_a_later_success(audit):
    audit.run(
        tool("a", 0, status="FAILED", kwargs={"q": 1}),
        tool("a", 1, status="FAILED", kwargs={"q": 1}),
        tool("a", 2, kwargs={"q": 2}),
        tool("b", 3, status="FAILED"),
    )
    assert audit.rows("tool_calls", "is_retry", "is_recovered") == [
        (False, True),
        (True, True),
        (False, None),
        (False, False),
    ]


@pytest.mark.parametrize("t", [9, 2 * DAY])
def test_an_id_that_looks_like_a_later_part_is_a_session_of_its_own(audit, t):
    audit.run(event("SESSION_START", 0), event("SESSION_END", 1), event("SESSION_START", 2), llm(t, "s#part2"))
    assert audit.rows("sessions", "session_id", "llm_calls") == [("s", 0), ("s#part2", 0), ("s#part2#part1", 1)]


def test_a_call_is_not_credited_with_a_tool_of_a_later_part(audit):
    audit.run(llm(0, event_id="1"), tool("t", 31 * DAY, event_id="2", parent_id="1"))
    assert audit.rows("llm_calls", "requested_tools") == [None]
