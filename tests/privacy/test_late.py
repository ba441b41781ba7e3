"""What becomes of records that come for a sealed session."""

from contextlib import suppress

import polars as pl
import pytest

from tests.harness import KilledError, dying_after
from tests.logs import DAY, HOUR, chat, event, llm, request, span, tool
from tests.privacy.world import files_with, keep, pruned

NOW = 10 * DAY


def calls(audit):
    totals = audit.table("llm_calls").group_by(pl.col("session_id").str.replace(r"#part\d+", "")).len()
    return dict(totals.iter_rows())


def test_those_who_share_an_id_with_an_expired_session_are_counted(audit):
    def visit(t, user, agent):
        who = {"user_id": user, "agent": agent}
        return [event("USER_MESSAGE", t, text=f"said-{user}", **who), llm(t + 2, **who), event("SESSION_END", t + 900)]

    first = [*visit(0, "bob", "desk"), *visit(HOUR, "ann", "clinic")]
    pruned(audit.run(*first), keep("events", 1, "agents.clinic"))
    late = [llm(600, user_id="bob"), llm(HOUR + 9, response="said-ann"), *visit(6 * HOUR, "cal", "desk"), *first]
    assert audit.write(late, "late").ask("run", audit.logs)["run"]["records_too_late"] == 1
    assert sorted(audit.rows("llm_calls", "user_id")) == ["ann", "bob", "bob", "cal"]
    assert (sorted(audit.rows("payloads", "input")), files_with(audit.lake, "said-ann")) == (
        ["said-bob", "said-cal"],
        set(),
    )


def going_on(session, *more):
    return [
        event("USER_MESSAGE", 0, session, text="said-old"),
        event("USER_MESSAGE", NOW, session, text="said-new"),
        *more,
        event("AGENT_RESPONSE", NOW + 60, session, response="Done"),
    ]


def long_sessions(audit):
    starts = [
        event("TOOL_CALL_START", 1, function="f", call_id="old"),
        event("TOOL_CALL_START", NOW + 1, function="f", call_id="bare"),
        event("TOOL_CALL_START", NOW + 2, function="f", call_id="asked", arguments={"q": 1}),
    ]
    pruned(audit.run(*going_on("s", *starts), *going_on("rated")), keep("payloads", 5))


@pytest.mark.parametrize("writes", [999, 14, 17])
def test_what_is_inside_retention_is_kept(prepared, writes):
    ends = [tool("f", NOW + 70, call_id=name, result=f"result-{name}") for name in ("old", "bare", "asked")]
    rating = event("USER_FEEDBACK", NOW + 90, "rated", rating="down")
    audit = prepared(long_sessions).write([llm(NOW + 5), *ends, rating], "late")
    with suppress(KilledError), dying_after(writes):
        audit.run()
    assert audit.ask("run", audit.logs)["run"]["records_too_late"] == 0
    assert (audit.rows("llm_calls", "cost_usd"), audit.rows("events", "value", kind="feedback")) == ([0.03], [-1])
    results = audit.table("payloads").filter(pl.col("output").str.contains("result")).sort("output")
    assert results.select("input", "output").rows() == [('{"q":1}', "result-asked"), (None, "result-bare")]
    assert files_with(audit.lake, "result-old") == files_with(audit.lake, "said-old") == set()
    if writes == 999:
        assert audit.cli("check").code == 0
        assert files_with(pruned(audit, keep("payloads", 11)).lake, "result-") == set()


@pytest.mark.builds("sessions", "cost_attribution")
def test_a_call_inside_retention_is_counted_once(audit):
    def traced(session, *spans):
        return request(
            *(
                span(name, NOW + start, NOW + end, more | {"session.id": session}, parent, session)
                for name, start, end, more, parent in spans
            )
        )

    used = {"prompt_tokens": 1000, "completion_tokens": 0, "model": "gpt-4"}
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 1000}
    sealed_and_late = {
        "respelled": (llm(NOW + 5, "respelled"), llm(NOW + 5, "respelled", exported=True)),
        "resent": (llm(NOW + 5, "resent", event_id="e"), llm(NOW + 9, "resent", event_id="e")),
        "started": (llm(NOW + 5, "started"), event("LLM_CALL_START", NOW + 3, "started", model="gpt-4")),
        "summed": (llm(NOW + 5, "summed"), event("SESSION_END", NOW + 99, "summed", **used)),
        "itemised": (event("SESSION_END", NOW + 99, "itemised", **used), llm(NOW + 5, "itemised")),
        "observed": (llm(NOW + 5, "observed"), traced("observed", ("call", 2, 4, chat(1000), None))),
        "wrapped": (
            traced("wrapped", ("inner", 3, 4, chat(1000), "outer")),
            traced("wrapped", ("outer", 2, 5, chat(1000), None)),
        ),
        "rooted": (
            traced("rooted", ("call", 3, 4, chat(1000), "root")),
            traced("rooted", ("root", 2, 5, agent, None)),
        ),
        "second": (llm(NOW + 5, "second"), llm(NOW + 9, "second")),
        "parallel": (llm(NOW + 5, "parallel", call_id="a"), llm(NOW + 5, "parallel", call_id="b")),
    }
    audit.write([line for name in sealed_and_late for line in going_on(name)], "talk")
    for side in (0, 1):
        lines = [pair[side] for pair in sealed_and_late.values()]
        audit.write([line for line in lines if "details" in line], f"events{side}")
        audit.write([line for line in lines if "details" not in line], f"spans{side}").run()
        if side == 0:
            assert calls(pruned(audit, keep("payloads", 5))) == dict.fromkeys(sealed_and_late, 1)
    assert calls(audit) == dict.fromkeys(sealed_and_late, 1) | {"second": 2, "parallel": 2}


@pytest.mark.builds("sessions", "findings")
@pytest.mark.parametrize("table", ["payloads", "events"])
def test_an_end_finds_its_call_after_forget_has_renamed_the_session(audit, table):
    sessions = ("chat-alice", "for/cust-4711")
    for session, user in zip(sessions, ("alice", "cust-4711"), strict=True):
        starts = [event("TOOL_CALL_START", NOW, session, function=name, call_id=f"{user}/{name}") for name in "abc"]
        opening = event("USER_MESSAGE", 0, session, user_id=user, text="Hello")
        done = event("TOOL_CALL_END", NOW + 1, session, call_id=f"{user}/a", status="SUCCESS")
        audit.write([opening, event("LLM_CALL_START", 1, session, model="gpt-4"), *starts, done], session[:3])
    pruned(audit.run(), keep(table, 5))
    for session, user in zip(sessions, ("alice", "cust-4711"), strict=True):
        audit.ask("forget", "--user", user)
        failed = event("TOOL_CALL_END", NOW + 2, session, call_id=f"{user}/c", status="FAILED", error="said-end")
        audit.write([llm(9, session), failed], f"{session[:3]}-ends")
    assert audit.ask("run", audit.logs)["run"]["records_too_late"] == 0
    assert audit.rows("sessions", "cost_usd", "unfinished_calls") == [(0.03, 1)] * 2
    assert set(audit.rows("tool_calls", "tool", "status")) == {("a", "ok"), ("b", "unfinished"), ("c", "error")}
    assert [files_with(audit.lake, gone) for gone in ("said-end", "alice", "cust-4711")] == [set()] * 3


@pytest.mark.parametrize("late_at", [-DAY, DAY + 60])
def test_a_late_record_with_a_reused_id_takes_no_sealed_events_id(audit, late_at):
    said = [event("USER_MESSAGE", t * DAY, text=f"day {t}", event_id="1", agent="shop") for t in (0, 1, 2, 3)]
    pruned(audit.run(*said), keep("payloads", 1, "agents.shop"))
    audit.write([event("USER_MESSAGE", late_at + 3600, text="late", event_id="1", agent="other")], "late").run()
    assert audit.table("events")["event_id"].is_unique().all()
