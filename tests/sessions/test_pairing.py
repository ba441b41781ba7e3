import pytest

from tests.logs import at, event, tool

pytestmark = pytest.mark.builds("call_health")


def start(name, t, **fields):
    return event("TOOL_CALL_START", t, function=name, **fields)


def test_a_lost_half_does_not_shift_the_pairs_after_it(audit):
    audit.run(tool("a", 0), start("a", 1), start("a", 10), tool("a", 11), start("a", 20), tool("a", 22))
    assert audit.rows("tool_calls", "ts", "status", "duration_ms") == [
        (at(0), "ok", None),
        (at(1), "unfinished", None),
        (at(10), "ok", 1000),
        (at(20), "ok", 2000),
    ]
    assert audit.rows("call_health", "calls", "successes", "failures", "unfinished_calls") == [(4, 3, 0, 1)]


def test_overlapping_calls_get_their_own_results(audit):
    starts = [start("a", t, kwargs={"n": t}) for t in (0, 1, 2)]
    ends = [tool("a", end, result=str(t), duration_ms=(end - t) * 1000) for t, end in ((1, 3), (0, 4), (2, 5))]
    audit.run(*starts, *ends)
    assert audit.rows("payloads", "input", "output") == [('{"n":0}', "0"), ('{"n":1}', "1"), ('{"n":2}', "2")]


def test_ids_pair_calls_even_when_they_recur_or_clocks_disagree(audit):
    audit.run(
        *(start("a", 0, call_id="x"), tool("a", 1, call_id="x"), start("a", 2, call_id="x"), tool("a", 4, call_id="x")),
        *(start("b", 9, call_id="y"), tool("b", 8, call_id="y")),
        *(start("c", 20, event_id="e1"), event("TOOL_CALL_END", 23, parent_id="e1")),
    )
    assert audit.rows("tool_calls", "tool", "duration_ms") == [("a", 1000), ("a", 2000), ("b", None), ("c", 3000)]


def test_a_model_call_pairs_though_its_end_names_a_dated_model(audit):
    audit.run(
        event("LLM_CALL_START", 0, model="gpt-4o", event_id="1"),
        event("LLM_CALL_END", 1, model="gpt-4o-2024-08-06", event_id="2"),
        tool("a", 2, parent_id="2"),
    )
    assert audit.rows("llm_calls", "model") == ["gpt-4o-2024-08-06"]
    assert audit.rows("events", "parent_id") == [None, audit.only("llm_calls")["event_id"]]


def test_equal_lines_without_ids_all_count_and_lines_with_one_id_count_once(audit):
    audit.run(tool("a", 0), tool("a", 0), tool("b", 1, event_id="1"), tool("b", 1, event_id="1", result="fuller"))
    assert audit.rows("tool_calls", "tool") == ["a", "a", "b"]
    assert audit.rows("payloads", "output") == ["fuller"]
