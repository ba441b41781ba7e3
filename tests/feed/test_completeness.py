import pytest

from tests.logs import DAY, chat, day, event, llm, request, span, tool

pytestmark = pytest.mark.builds("feed_health")


def test_quarantined_records(audit, judged, verdicts):
    audit.write([*(tool("find", n) for n in range(99)), "bad"], "near.jsonl")
    audit.write([*(tool("find", DAY + n, "b") for n in range(48)), "bad", "worse"], "broken.jsonl")
    audit.write([tool("find", DAY + n, "c") for n in range(50)], "whole.jsonl").run()
    assert verdicts("quarantined_share", day(0)) == {None: ("passed", 0.01)}
    assert verdicts("quarantined_share", day(1)) == {None: ("failed", 0.02)}
    assert "broken.jsonl" in judged("quarantined_share", day(1))[None]["detail"]


def test_unpriced_calls(audit, judged, verdicts):
    def calls(agent, unpriced):
        return [llm(n, agent, "own-7b" if n < unpriced else "gpt-4", agent=agent) for n in range(100)]

    audit.run(*calls("near", 1), *calls("over", 2), tool("find", 0, agent="no-model"))
    assert verdicts("unpriced_share", day(0)) == {
        "near": ("passed", 0.01),
        "over": ("failed", 0.02),
        "no-model": ("skipped", None),
    }
    assert "own-7b" in judged("unpriced_share", day(0))["over"]["detail"]


def test_orphaned_spans_until_their_parent_comes(audit, verdicts):
    def trace(name, orphans):
        calls = [span(f"c{n}", n, n + 1, chat(10), "lost" if n < orphans else "root", name) for n in range(20)]
        return request(span("root", 0, 30, trace=name), *calls, resource={"service.name": name})

    audit.run(
        trace("near", 1), trace("over", 2), request(span("call", 0, 1, chat(10)), resource={"service.name": "flat"})
    )
    assert verdicts("orphaned_share", day(0)) == {
        "near": ("passed", 0.05),
        "over": ("failed", 0.1),
        "flat": ("skipped", None),
    }
    audit.write([request(span("lost", 0, 9, parent="root", trace="over"))], "late.jsonl").run()
    assert verdicts("orphaned_share", day(0))["over"] == ("passed", 0)


def test_unfinished_calls(audit, verdicts):
    def calls(agent, unfinished):
        starts = [event("TOOL_CALL_START", n, agent, function="hang") for n in range(unfinished)]
        return [*starts, *(tool("find", n, agent, agent=agent) for n in range(20 - unfinished))]

    audit.run(*calls("near", 1), *calls("over", 2), event("USER_MESSAGE", 0, agent="idle"))
    assert verdicts("unfinished_share", day(0)) == {
        "near": ("passed", 0.05),
        "over": ("failed", 0.1),
        "idle": ("skipped", None),
    }


def test_the_cost_of_calls_is_compared_only_where_there_are_two_figures(audit, verdicts):
    audit.run(
        llm(0, "a", agent="near", cost_usd=0.025),
        llm(1, "a"),
        llm(0, "b", agent="over", cost_usd=0.02),
        llm(1, "b", "own-7b", cost_usd=100),
        llm(0, "c", "own-7b", agent="only-theirs", cost_usd=1),
        llm(0, "d", agent="only-ours", cost_usd=0),
    )
    assert verdicts("cost_gap", day(0)) == {
        "near": ("passed", 0.2),
        "over": ("failed", 0.5),
        "only-theirs": ("skipped", None),
        "only-ours": ("skipped", None),
    }


@pytest.mark.parametrize(
    ("second_model", "total", "verdict"),
    [("gpt-4", 0.06, ("passed", 0)), ("gpt-4", 0.12, ("failed", 0.5)), ("own-7b", 0.12, ("skipped", None))],
)
def test_a_total_is_compared_when_the_whole_session_has_rates(audit, verdicts, second_model, total, verdict):
    audit.run(llm(0), llm(1, model=second_model), event("SESSION_END", 2, cost_usd=total))
    assert verdicts("cost_gap", day(0)) == {"(none)": verdict}
