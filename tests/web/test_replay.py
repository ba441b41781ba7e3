import json
import re
from datetime import timedelta

import polars as pl
import pytest

from audit_assets.tables.events import TEXT_NAMES
from audit_assets.web import faults, replay, subagents, text
from tests.logs import at, event, llm, tool
from tests.review.endpoint import completion, ruling
from tests.web.pages import browse, links, read

STORY = [
    event("SESSION_START", 0, agent="shop", user_input="Which version is installed?"),
    event("DECISION", 1, selected="ask the registry", confidence=0.4, alternatives=["guess", {"read files": 0.3}]),
    llm(2, tokens=(2048, 10), duration_ms=900),
    tool("registry", 3, status="FAILED", error="HTTP 503", duration_ms=100),
    llm(4, tokens=(4096, 10), duration_ms=600),
    tool("registry", 5, result={"version": "4.17.21"}, duration_ms=200),
    event("AGENT_RESPONSE", 6, response="It is 4.17.21, and the next is 9.88.7."),
    event("TASK_FAILED", 7),
]


def steps(*rows):
    """Each is an id, its parent, its kind, its start and end in seconds, and its cost."""
    frame = pl.DataFrame(
        [(name, parent, kind, at(start), at(end), cost) for name, parent, kind, start, end, cost in rows],
        ["event_id", "parent_id", "kind", "ts", "ended_at", "cost_usd"],
        orient="row",
    )
    return frame.with_columns(
        pl.col("cost_usd").cast(pl.Float64),
        duration_ms=(pl.col("ended_at") - pl.col("ts")) / timedelta(milliseconds=1),
        **dict.fromkeys(("input_tokens", "output_tokens", "unpriced_calls"), pl.lit(None, pl.Int64)),
    )


TRACE = steps(
    ("root", None, "agent", 0, 10, None),
    ("think", "root", "llm_call", 1, 4, 0.5),
    ("other", None, "response", 2, 2, None),
    ("a", "root", "tool_call", 3, 8, 0.25),
    ("b", "root", "tool_call", 5, 6, None),
    ("inner", "think", "retrieval", 2, 3, 1),
)


def test_a_tree_puts_each_step_under_its_parent_and_sums_its_branch():
    assert replay.as_tree(TRACE).select("event_id", "depth", "branch_cost_usd").rows() == [
        *(("root", 0, 1.75), ("think", 1, 1.5), ("inner", 2, 1)),
        *(("a", 1, 0.25), ("b", 1, None), ("other", 0, None)),
    ]


def test_a_tree_loses_no_step_to_a_ring_or_a_missing_parent():
    odd = steps(("a", "b", "chain", 0, 1, 1), ("b", "a", "chain", 0, 1, 1), ("c", "gone", "chain", 0, 1, 1))
    assert replay.as_tree(odd).select("event_id", "depth").rows() == [("c", 0), ("a", 0), ("b", 1)]


def test_each_moment_counts_once():
    own = dict(replay.time_by_kind(TRACE).select("kind", "own_s").rows())
    assert own == {"tool_call": 4, "agent": 3, "llm_call": 3}
    untimed = replay.time_by_kind(TRACE.filter(kind="tool_call").with_columns(pl.when(False).then("ts")))
    assert untimed["own_s"].to_list() == [6]


def test_a_waterfall_places_steps_by_their_share_of_the_time():
    placed = replay.on_time_axis(TRACE).filter(event_id="a")
    assert placed.select("start_share", "length_share").row(0) == pytest.approx((0.3, 0.5))


def test_a_long_pause_does_not_shrink_the_steps_to_dots():
    resumed = steps(("a", None, "tool_call", 0, 10, None), ("b", None, "tool_call", 90_000, 90_010, None))
    assert replay.on_time_axis(resumed).select("start_share", "length_share").rows() == [(0, 0.2), (0.8, 0.2)]


def test_a_subagent_goes_under_the_call_that_names_it_or_gave_its_prompt_and_else_stays_apart():
    def call(name, /, **arguments):
        return name, None, "tool_call", "Agent", json.dumps(arguments), None

    rows = [
        call("first", name="alice", prompt="Read it."),
        call("second", description="Review", prompt="Check it."),
        ("idle", None, "tool_call", "spawn_agent", "{}", "agent_id: 0c0c0c0c"),
        ("b1", "0b0b0b0b", "other", None, "Check it.", None),
        ("a1", "0a0a0a0a", "other", None, "Read it.", None),
        ("a2", "0a0a0a0a", "llm_call", None, None, None),
        ("c1", "0c0c0c0c", "llm_call", None, None, None),
        ("d1", "warmup", "other", None, "Hello", None),
        ("d2", "warmup", "llm_call", None, None, None),
    ]
    events = pl.DataFrame(rows, ["event_id", "subagent", "kind", "name", "input", "output"], orient="row")
    blanks = dict.fromkeys(("parent_id", "tags", "ts", "ended_at"), pl.lit(None, pl.String))
    events = subagents.with_runs(events.with_row_index("seq").with_columns(**blanks))
    nested = subagents.nested(events, events)
    assert nested["parent_id"].to_list()[3:] == ["second", "first", "first", "idle", None, "d1"]
    names = dict(nested.drop_nulls("starts").select("event_id", "starts").rows())
    assert names == {"first": "alice", "second": "Review", "idle": "0c0c0c0c", "d1": "warmup"}


@pytest.mark.parametrize(
    "logged",
    [
        {"role": "user", "content": "Why?"},
        {"model": "gemini", "contents": "Why?"},
        {"new_message": {"role": "user", "parts": [{"text": "Why?"}]}},
        {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]},
    ],
)
def test_a_question_is_found_in_each_shape_of_request(logged):
    step = dict.fromkeys(TEXT_NAMES) | {"kind": "llm_call", "input": json.dumps(logged)}
    assert [each.text for each in text.all_passages(step) if each.part == "question"] == ["Why?"]


def test_a_finding_about_cost_is_no_trouble():
    events = pl.DataFrame({"event_id": ["a", "b", "c"], "seq": [1, 2, 3], "is_failed": [False, False, True]})
    findings = pl.DataFrame({"event_id": ["a", "b"], "rule": ["cache_rewrite", "loop"]})
    assert faults.troubles(events, findings)["event_id"].to_list() == ["b", "c"]


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("Traceback (most recent call last):\n  raise error\nKeyError: 'id'\nExit 1", "KeyError: 'id'"),
        ("Exit code 1\nbuilding\nmain.c:3: error: no x\nmake: Error 1", "main.c:3: error: no x"),
        ('{"code": 7, "detail": "Card is invalid"}', "detail: Card is invalid"),
        ("Exit code 2\nusage: go", "Exit code 2 usage: go"),
    ],
)
def test_the_telling_line_of_an_error_is_found(message, line):
    assert text.telling_line(message) == line


@pytest.mark.builds("sessions")
def test_the_question_and_the_answer_show_though_they_are_on_a_wrapper(audit):
    def span(name, span_id, parent, attributes):
        times = {"start_time": "2026-03-02T10:00:00Z", "end_time": "2026-03-02T10:00:01Z"}
        return {
            "name": name,
            "context": {"trace_id": "ab" * 16, "span_id": span_id},
            "parent_id": parent,
            **times,
            "attributes": attributes,
        }

    request = {"contents": [{"role": "user", "parts": [{"text": "What is 6 by 7?"}]}]}
    response = {"content": {"role": "model", "parts": [{"text": "It is **42**."}]}}
    texts = {
        "openinference.span.kind": "CHAIN",
        "input.value": json.dumps(request),
        "output.value": json.dumps(response),
    }
    call = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4", "llm.token_count.prompt": 9}
    search = span("web_search", "03" * 8, "02" * 8, {"openinference.span.kind": "RETRIEVER"})
    client = browse(audit.run(span("call_llm", "01" * 8, None, texts), span("llm", "02" * 8, "01" * 8, call), search))
    assert ("1 session " in read(client, "/sessions?tool=web_search"), "web_search" in read(client, "/sessions")) == (
        True,
        True,
    )
    found = client.get("/sessions?text=is+42")
    [link] = links(found, "/session?")
    assert "What is 6 by 7?" in found.text
    assert "Question · step 1 What is 6 by 7? Last answer · step 1 It is 42" in read(client, link)
    assert "It is <strong>42</strong>" in client.get(f"/step?id={'ab' * 16}&step={audit.only('llm_calls')['seq']}").text


def test_a_session_shows_its_decision_its_fault_its_facts_its_verdicts_and_its_context(audit, endpoint):
    endpoint.answer = lambda _: completion(ruling("fail", "No step gave <b>9.88.7</b>."))
    client = browse(audit.configure(endpoint.settings()).run(*STORY))
    page = read(client, "/session?id=s&view=turns")
    assert "Decision ask the registry confidence 0.4" in page
    assert "Not chosen - guess - read files: 0.3" in page
    assert "Tool registry failed: upstream" in page
    assert "Step 4 Tool registry failed: upstream HTTP 503" in page
    assert "4.17.21 from step 6 9.88.7 no source" in page
    assert f"first fault Step {audit.only('session_audits')['first_fault_seq']}" in page
    assert "Not checked, for lack of data: unknown tool, bad arguments" in page
    assert "The judge model-labelled gpt-4, rubric default-1" in page
    assert "fail Grounded No step gave <b>9.88.7</b>." in page
    assert "At most 4,096 tokens, or 50.0% of the window" in page
    assert "Where the time went Model 1.5 s Tool 300 ms" in page
    assert "after the first row 900 ms $0.0620" in read(client, "/session?id=s")
    assert "log.jsonl:4" in read(client, "/session?id=s&view=step&step=4")

    blind = read(client, "/session?id=s&view=turns&review=random")
    assert "Task end failure" in page
    assert "first fault" not in blind.lower()
    assert ("failure" in blind, "judge" in blind) == (False, False)


@pytest.mark.builds("sessions")
def test_a_long_session_comes_a_page_at_a_time_and_a_link_finds_its_step(audit):
    calls = [tool("read", t, "a/b #1", "FAILED" if t == 229 else "SUCCESS", result=f"line-{t}.") for t in range(250)]
    client = browse(audit.run(*calls))
    [link] = links(client.get("/sessions?failed=1"), "/session?")
    page = read(client, link.replace("#", "&view=turns#"))
    assert ("line-229." in read(client, link), "line-228." in read(client, link)) == (True, False)
    assert link.endswith("#step-230")
    assert ("Page 3 of 3" in page, "line-229." in page, "line-199." in page) == (True, True, False)


def test_a_first_fault_shows_the_expected_call_beside_the_actual_one(audit):
    actions = [{"name": "book", "kwargs": {"seat": "2A", "bags": 0}}]
    call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": '{"seat": "2A", "bags": 1}'}}
    run = [
        {"role": "user", "content": "Book 2A."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "name": "book", "content": "booked"},
    ]
    client = browse(
        audit.run({"task_id": 1, "trial": 0, "reward": 0, "info": {"task": {"actions": actions}}, "traj": run})
    )
    [link] = links(client.get("/sessions"), "/session?")
    expected, actual = re.findall("<mark>(.*?)</mark>", client.get(link).text)
    assert (expected, actual) == ("bags: 0", "bags: 1")
