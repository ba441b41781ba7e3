import json

import pytest

from audit_assets.formats.values import host
from tests.logs import at, event, llm, tool

pytestmark = pytest.mark.builds("sessions")


def test_flat_events_with_no_session_are_one_session_for_the_file(audit):
    flat = {"event_id": "1", "tool_name": "stock", "timestamp": at(0).timestamp()}
    audit.run(
        flat | {"event_type": "TOOL_CALL_START", "parameters": {"sku": "K9"}},
        flat | {"event_type": "tool_call_end", "status": "failed", "error": "no", "duration_ms": 80},
    )
    assert audit.rows("tool_calls", "tool", "status", "duration_ms") == [("stock", "error", 80)]
    assert audit.rows("payloads", "input", "error") == [('{"sku":"K9"}', "no")]


def test_the_event_model_keeps_what_an_audit_of_decisions_needs(audit):
    columns = {"prompt_version": "p3", "confidence": 0.4, "layer": "planning", "retry_count": 1, "context_tokens": 90}
    columns |= {"business_impact": "high", "trace_url": "https://traces.example.com/1", "reward": 0.5}
    texts = {"goal": "g", "thought": "t", "plan": "p", "alternatives": "a", "context": "c", "reference_actions": "r"}
    audit.run(
        event("DECISION", 0, selected="search", fallback=True, cache_hit=False, tools=[1], own=7, **columns, **texts)
    )
    row, payload = audit.only("events"), audit.only("payloads")
    assert row.items() >= (columns | {"name": "search", "is_fallback": True, "is_cache_hit": False}).items()
    assert payload.items() >= (texts | {"tool_definitions": "[1]", "attributes": '{"own":7}'}).items()
    assert row["context_hash"]


def test_an_unknown_event_type_is_kept(audit):
    assert audit.run(event("SESSION_START", 0), event("Lunch", 1)).rows("events", "kind", "name")[1] == (
        "other",
        "Lunch",
    )


def test_a_heartbeat_makes_no_session(audit):
    audit.run(event("HEARTBEAT", 0, agent="monitor"))
    assert audit.rows("events", "session_id", "agent") == [(None, "monitor")]
    assert audit.table("sessions").is_empty()


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"status": "Timed Out"}, "timeout"),
        ({"status": 503}, "error"),
        ({"status": None, "success": False}, "error"),
        ({"status": None, "error": "boom"}, "error"),
        ({"status": None, "error": ""}, "ok"),
        ({"result": json.dumps({"isError": True})}, "error"),
        ({"result": "Error rates are low"}, "ok"),
        ({"status": "PARTIAL"}, None),
    ],
)
def test_a_call_fails_by_its_status_or_flag_and_not_by_its_words(audit, fields, status):
    assert audit.run(tool("find", 0, **fields)).rows("tool_calls", "status") == [status]


def test_a_lone_end_started_its_duration_ago(audit):
    assert audit.run(llm(5, duration_ms=2000)).rows("events", "ts", "ended_at") == [(at(3), at(5))]


def test_a_value_that_no_total_needs_does_not_cost_the_record(audit):
    audit.run(llm(0, confidence="high"))
    assert audit.rows("events", "confidence", "input_tokens") == [(None, 1000)]
    assert audit.rows("payloads", "attributes") == ['{"confidence":"high"}']


@pytest.mark.parametrize(
    "address",
    [
        "https://me:pw@Api.example:8443/v1/a@b?next=//other",
        "https://Api.example?q=/x",
        "//Api.example/x",
        "Api.example:80",
    ],
)
def test_a_host_is_found_whatever_follows_it(address):
    assert host(address) == "Api.example"
