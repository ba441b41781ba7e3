import pytest
from polars.testing import assert_frame_equal

from tests.harness import Audit
from tests.logs import DAY, day, llm, tool

pytestmark = pytest.mark.builds("feed_health", "field_counts")

ORDER = {"id": 1, "state": "sent"}
UNCHANGED = {"(none)": ("passed", 0)}


def calls(number, count=20, first=0, **fields):
    fields.setdefault("result", ORDER)
    return [tool("find", number * DAY + n, f"s{number}-{n}", **fields) for n in range(first, first + count)]


@pytest.mark.parametrize(
    ("before", "after", "field", "change"),
    [
        ({}, {"result": {"id": 1}}, "find.state", "vanished from find results"),
        ({}, {"result": ORDER | {"state": None}}, "find.state", "vanished from find results"),
        ({}, {"result": ORDER | {"eta": 3}}, "find.eta", "appeared in find results"),
        ({}, {"result": ORDER | {"id": "1"}}, "find.id", "changed from number to string in find results"),
        ({}, {"result": "[moved] see v2"}, "find.(value)", "changed from object to text in find results"),
        ({}, {"result": dict.fromkeys(range(101), 1)}, "find.(value)", "changed from object to map in find results"),
        ({"duration_ms": 5}, {}, "duration_ms", "vanished from tool_call events"),
        ({"region": "eu"}, {}, "attributes.region", "vanished from tool_call events"),
        ({"region": "eu"}, {"region": [1]}, "attributes.region", "changed from string to array in tool_call events"),
    ],
)
def test_a_change_is_reported_once(audit, judged, verdicts, before, after, field, change):
    audit.run(*calls(0, **before), *calls(1, **after), *calls(2, **after))
    [(subject, result)] = judged("field_drift", day(1)).items()
    assert (subject, result["status"], result["detail"].split(";")[0]) == (f"(none): {field}", "failed", change)
    assert verdicts("field_drift", day(2)) == UNCHANGED


def test_a_field_of_the_session_is_one_warning_for_all_kinds_of_event(audit, judged):
    def sessions(number, **fields):
        return [*calls(number, **fields), *(llm(number * DAY + n, f"s{number}-{n}") for n in range(20))]

    audit.run(*sessions(0, user_id="u"), *sessions(1))
    [result] = judged("field_drift", day(1)).values()
    assert result["detail"].startswith("vanished from llm_call, tool_call events")


@pytest.mark.parametrize(("left", "verdict"), [(3, UNCHANGED), (2, {"(none): find.state": ("failed", 0)})])
def test_a_field_has_vanished_when_under_a_tenth_have_it(audit, verdicts, left, verdict):
    audit.run(*calls(0), *calls(1, left), *calls(1, 30 - left, left, result={"id": 1}))
    assert verdicts("field_drift", day(1)) == verdict


def test_a_release_in_the_middle_of_a_day_is_reported_the_next(audit, verdicts):
    audit.run(*calls(0), *calls(1, 10), *calls(1, 10, 10, result={"id": 1}), *calls(2, result={"id": 1}))
    assert verdicts("field_drift", day(1)) == UNCHANGED
    assert verdicts("field_drift", day(2)) == {"(none): find.state": ("failed", 0)}


def test_an_outage_is_no_change_of_format(audit, verdicts):
    audit.run(*calls(0), *calls(1, 10), *calls(1, 100, 10, status="FAILED", result="down"))
    assert verdicts("field_drift", day(1)) == UNCHANGED


@pytest.mark.parametrize("lines", [calls(0, 9) + calls(1), calls(0) + calls(1, 9), calls(-7) + calls(1)])
def test_too_little_to_compare_does_not_pass(audit, verdicts, lines):
    audit.run(*lines)
    assert verdicts("field_drift", day(1)) == {"(none)": ("skipped", None)}


def test_text_that_is_not_kept_has_not_vanished(audit):
    audit.configure('agents.private.payloads = "hashes"')
    audit.run(*calls(0, agent="open", region="eu"), *calls(0, first=20, agent="private", region="eu"))
    assert set(audit.rows("field_counts", "source", agent="open")) == {"event", "attributes", "tool_result"}
    assert set(audit.rows("field_counts", "source", agent="private")) == {"event"}


def test_names_from_unmasked_text_are_masked_and_cut(audit):
    result = {"ann@example.com": 1, "bo@example.com": "x", "k" * 75 + " ann@example.com": 1, "n" * 500: 1}
    audit.configure('payloads = "full"').run(*calls(0, result=result))
    assert "ann@example.com" in audit.rows("payloads", "output")[0]
    assert audit.rows("field_counts", "field", "present", source="tool_result") == [
        (name, 20) for name in ("(value)", "[EMAIL]", "k" * 75 + " [EMA", "n" * 80)
    ]


def test_the_sample_is_bounded_and_the_same_in_any_order_of_arrival(audit, tmp_path):
    lines = [tool("find", n, f"s{n}", result={f"k{n % 3}": 1, f"rare{n}": 1}) for n in range(500)]
    counts = audit.run(*lines).table("field_counts")
    assert set(counts["sampled"]) == {200}
    assert counts.filter(source="tool_result")["field"].to_list() == ["(value)", "k0", "k1", "k2"]
    other = Audit(tmp_path / "other").write(lines[:250:-1], "a.jsonl").run().write(lines[:251], "b.jsonl").run()
    assert_frame_equal(other.table("field_counts"), counts)
