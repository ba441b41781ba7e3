import json

import pytest

from tests.logs import at, claude, claude_reply

pytestmark = pytest.mark.builds("sessions")

READ = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"file_path": "a"}}
DECLINED = "The user doesn't want to proceed with this tool use."


def result(t, text, **more):
    return claude("user", t, {"content": [{"type": "tool_result", "tool_use_id": "t1", "content": text, **more}]})


def test_a_streamed_reply_is_one_call_with_its_last_count_and_all_its_blocks(audit):
    audit.run(
        claude("user", 0, {"content": "Read a"}),
        claude_reply(1, "m1", {"type": "thinking", "thinking": "hm"}, output=2),
        claude_reply(2, "m1", READ, output=90),
        result(5, DECLINED, is_error=True),
    )
    assert audit.rows("events", "kind") == ["user_message", "llm_call", "thought", "tool_call"]
    assert audit.rows("llm_calls", "ts", "input_tokens", "output_tokens", "requested_tools") == [
        (at(1), 105, 90, ["Read"])
    ]
    assert audit.rows("tool_calls", "duration_ms", "error_class") == [(3000, "rejected")]
    assert audit.rows("sessions", "turns", "tags") == [(1, '{"project":"depot"}')]


def test_a_resumed_session_does_not_pay_again_for_the_history_it_copies(audit):
    history = [claude("user", 0, {"content": "hi"}), claude_reply(1, "m1")]
    resumed = [line | {"sessionId": "a-resumed"} for line in (*history, claude_reply(9, "m2"))]
    audit.write(resumed, "resumed.jsonl").run()
    assert audit.rows("sessions", "session_id", "llm_calls") == [("a-resumed", 2)]
    audit.write(history, "original.jsonl").run()
    assert audit.rows("sessions", "session_id", "llm_calls") == [("c", 1), ("a-resumed", 1)]


def test_a_subagent_belongs_to_its_parent_and_takes_no_turn(audit):
    sidechain = {"isSidechain": True, "agentId": "helper"}
    audit.write([claude("user", 1, {"content": "look"}, **sidechain), claude_reply(2, "m2", **sidechain)], "sub.jsonl")
    audit.run(claude("user", 0, {"content": "hi"}))
    assert audit.rows("sessions", "turns", "llm_calls") == [(1, 1)]
    assert audit.rows("llm_calls", "subagent") == ["helper"]


def test_a_flag_written_as_text_is_read_as_a_flag(audit):
    audit.run(claude("user", 0, {"content": "hi"}, isSidechain="false", isMeta="false"))
    assert audit.rows("events", "kind", "subagent") == [("user_message", None)]


def test_bookkeeping_and_local_messages_are_neither_sessions_nor_calls(audit):
    audit.write([{"type": "summary", "summary": "x", "leafUuid": "u"}], "summary.jsonl").run()
    assert audit.rows("source_files", "format", "ignored") == [("claude_code", 1)]
    assert audit.table("sessions").is_empty()
    audit.run(claude("assistant", 0, {"id": "m", "model": "<synthetic>", "content": "API Error", "usage": {}}))
    assert audit.table("llm_calls").is_empty()


def gateway_step(t, session, is_error=False, **more):
    call = {"type": "tool_use", "id": "call_0", "name": "Bash", "input": {"command": "ls"}}
    answer = {"type": "tool_result", "tool_use_id": "call_0", "content": "out", "is_error": is_error}
    request = claude_reply(t, f"m{t}", call, session=session, **more)
    return [request, claude("user", t + 3, {"content": [answer]}, session=session, **more)]


def test_a_tool_id_that_a_gateway_reuses_is_a_new_call_each_time_but_not_when_replayed(audit):
    first = [*gateway_step(0, "a"), *gateway_step(10, "a", is_error=True)]
    branched = [
        line | {"sessionId": "d", "uuid": f"new-{n}", "forkedFrom": {"sessionId": "a", "messageUuid": line["uuid"]}}
        for n, line in enumerate(first)
    ]
    audit.write(first, "a.jsonl").write(gateway_step(20, "b"), "b.jsonl").write(branched, "branched.jsonl")
    audit.write(gateway_step(9, "a", isSidechain=True, agentId="helper"), "helper.jsonl")
    audit.run(*(line | {"sessionId": "resumed"} for line in first), *gateway_step(30, "resumed"))
    assert audit.rows("sessions", "session_id", "tool_calls", "failed_tool_calls") == [
        ("a", 3, 1),
        ("b", 1, 0),
        ("resumed", 1, 0),
    ]
    assert audit.rows("tool_calls", "duration_ms") == [3000] * 5


@pytest.mark.parametrize("is_named_first", [True, False])
def test_subagents_get_their_names_from_the_side_files_whenever_those_arrive(audit, is_named_first):
    def names():
        for own_id in "ab":
            audit.write([{"agentType": "Explore"}], f"c/subagents/agent-{own_id}.meta.json")

    def transcripts():
        copy = claude("progress", 3, {}, data={"agentId": "b", "message": claude_reply(3, "m3")})
        audit.write([claude_reply(1, "m1"), copy], "c.jsonl")
        audit.write([claude_reply(2, "m2", isSidechain=True, agentId="a")], "c/subagents/agent-a.jsonl")

    for write in (names, transcripts) if is_named_first else (transcripts, names):
        write()
        audit.run()
    calls = [(name, json.loads(tags).get("subagent_id")) for name, tags in audit.rows("events", "subagent", "tags")]
    assert calls == [(None, None), ("Explore", "a"), ("Explore", "b")]
