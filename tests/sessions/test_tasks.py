import pytest

from tests.logs import DAY, HOUR, event, llm, tool

pytestmark = pytest.mark.builds("sessions")


def test_a_session_holds_several_tasks_and_its_outcome_is_the_last(audit):
    audit.run(
        *(
            event("INTENT_CLASSIFIED", 0, intent="a"),
            llm(1),
            event("TASK_COMPLETED", 2),
            event("USER_FEEDBACK", 3, stars=1),
        ),
        *(llm(4), llm(5), event("INTENT_CLASSIFIED", 6, intent="b"), event("TASK_FAILED", 7)),
        event("USER_MESSAGE", 8, text="bye"),
    )
    assert audit.rows("tasks", "task_kind", "outcome", "cost_usd", "thumbs_down") == [
        ("a", "success", 0.03, 1),
        ("b", "failure", 0.06, 0),
    ]
    assert audit.only("sessions")["outcome"] == "failure"


def test_named_tasks_may_interleave_be_corrected_and_be_tried_again(audit):
    steps = [("TASK_STARTED", "a"), ("TASK_STARTED", "b"), ("TASK_COMPLETED", "a"), ("TASK_FAILED", "b")]
    steps += [("TASK_FAILED", "a"), ("LLM_CALL_END", "b"), ("TASK_COMPLETED", "b")]
    audit.run(*(event(kind, t, task_id=name) for t, (kind, name) in enumerate(steps)))
    assert audit.rows("tasks", "task_id", "outcome") == [("a", "failure"), ("b", "failure"), ("b", "success")]
    assert audit.run(event("TASK_FAILED", 9, task_id="a")).only("sessions")["outcome"] == "failure"


@pytest.mark.builds("support")
def test_a_polite_reply_is_no_success(audit):
    audit.run(event("AGENT_RESPONSE", 0, response="All done!"))
    assert audit.rows("tasks", "outcome", "is_effective") == [("unknown", None)]
    assert audit.ask("support")["summary"]["success_rate"] is None


@pytest.mark.parametrize(
    ("steps", "is_effective"),
    [
        ([tool("a", 0, status="FAILED"), tool("a", 1)], True),
        ([tool("a", 0, status="FAILED"), tool("b", 1)], False),
        ([event("HUMAN_HANDOFF", 0)], False),
        ([tool("transfer_to_human_agents", 0)], False),
        ([event("USER_FEEDBACK", 9, rating=-1)], False),
    ],
)
def test_effective_success(audit, steps, is_effective):
    assert audit.run(*steps, event("TASK_COMPLETED", 5)).rows("tasks", "is_effective") == [is_effective]


def test_waiting_times_and_turns(audit):
    audit.run(
        event("SESSION_START", 0, user_input="hi", tags={"topic": "bills"}),
        event("USER_MESSAGE", 1, text="hi"),
        event("PROGRESS", 3),
        event("AGENT_RESPONSE", 10),
    )
    assert audit.rows("tasks", "turns", "first_response_s", "result_s", "task_kind") == [(1, 2, 7, None)]
    assert audit.configure('support.task_kind_tag = "topic"').run().rows("tasks", "task_kind") == ["bills"]


def test_a_users_rule_looks_into_later_sessions_and_days(audit):
    audit.configure('[[outcomes]]\nsucceeded = "book"\nunless = "refund"\nwithin_hours = 24')
    audit.run(
        *(tool("book", 0, name, user_id=name) for name in ("kept", "undone", "undone late")),
        *(tool("book", 0, "at once"), tool("refund", 1, "at once")),
        tool("book", 0, "failed", status="FAILED"),
    )
    late = [tool("refund", 20 * HOUR, "r1", user_id="undone"), tool("refund", DAY + 1, "r2", user_id="undone late")]
    assert ("undone", "success") in audit.rows("sessions", "session_id", "outcome")
    assert dict(audit.write(late, "late").run().rows("sessions", "session_id", "outcome")) == {
        **dict.fromkeys(("kept", "undone late"), "success"),
        **dict.fromkeys(("undone", "at once", "failed"), "failure"),
        **dict.fromkeys(("r1", "r2"), "unknown"),
    }


def test_feedback_finds_the_task_it_names(audit):
    audit.run(
        *(
            event("TASK_COMPLETED", 0, event_id="done"),
            event("TASK_COMPLETED", 1, task_id="b"),
            event("TASK_FAILED", 2, task_id="c"),
        ),
        *(event("USER_FEEDBACK", 3, rating="up", parent_id="done"), event("SESSION_END", 4)),
        *(event("SESSION_START", 5), event("USER_FEEDBACK", 6, rating="down", task_id="b")),
    )
    assert audit.rows("tasks", "session_id", "task_id", "thumbs_up", "thumbs_down") == [
        ("s", None, 1, 0),
        ("s", "b", 0, 1),
        ("s", "c", 0, 0),
        ("s#part2", None, 0, 0),
    ]


def test_an_outcome_after_the_end_corrects_the_last(audit):
    audit.run(llm(0), event("TASK_COMPLETED", 1), event("SESSION_END", 2), event("TASK_FAILED", DAY))
    assert audit.rows("tasks", "outcome", "steps") == [("failure", 1)]
