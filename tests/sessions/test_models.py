"""A failure bears the name that was asked for, and a reply its own. Both are rated under one."""

import json
from functools import partial

import pytest

from audit_assets.config import Settings
from audit_assets.lake.lake import open_lake
from audit_assets.pipeline import stages
from audit_assets.pricing.rates import PriceList
from audit_assets.query.scope import Scope
from audit_assets.query.totals import summarized
from audit_assets.reliability.metrics import call_health, measured_calls
from audit_assets.sessions.calls import llm_calls
from audit_assets.tables.events import EVENTS
from audit_assets.tables.sessions import LLM_CALLS, TOOL_CALLS
from tests.alerts.stories import calls, raised
from tests.harness import jsonl
from tests.logs import at, chat, event, llm, request, span
from tests.sessions.frames import built, staged

REPLIED = "gpt-4o-2024-08-06"


def only_ends(t, asked, replied):
    return [llm(t, model=replied) if replied else event("LLM_CALL_END", t, model=asked, error="503")]


def with_starts(t, asked, replied):
    return [event("LLM_CALL_START", t - 0.5, model=asked), *only_ends(t, asked, replied)]


def with_both_names(t, asked, replied):
    return [llm(t, model=replied, requested_model=asked, error=None if replied else "503")]


def spans(t, attributes, replied):
    known = {key: value for key, value in attributes.items() if value}
    return [request(span(f"call{t}", t, t + 0.5, known, status={"code": 1 if replied else 2}))]


def gen_ai(t, asked, replied):
    return spans(t, chat(replied and 1000, asked) | {"gen_ai.response.model": replied}, replied)


def open_inference(t, asked, replied):
    stated = {"llm.model_name": replied, "llm.invocation_parameters": json.dumps({"model": asked})}
    return spans(t, stated | {"openinference.span.kind": "LLM"}, replied)


def mlflow(t, asked, replied):
    stated = {"spanType": "LLM", "spanInputs": {"model": asked}, "llm.model": replied or asked}
    return spans(t, {f"mlflow.{key}": json.dumps(value) for key, value in stated.items()}, replied)


def langsmith(t, asked, replied):
    run = {"id": f"r{t}", "trace_id": "t", "run_type": "llm", "name": "chat", "dotted_order": f"{t}"}
    run |= {"start_time": at(t).isoformat(), "end_time": at(t + 0.5).isoformat(), "inputs": {"model": asked}}
    return [run | ({"outputs": {"model": replied}} if replied else {"error": "503"})]


def called(*logs):
    events = EVENTS.conform(built(staged({"log.jsonl": jsonl([line for log in logs for line in log])}))["events"])
    return LLM_CALLS.conform(llm_calls(events.lazy(), PriceList(), "UTC"))


def health(rows):
    found = call_health(measured_calls(rows.lazy(), TOOL_CALLS.schema.to_frame().lazy(), "UTC").lazy())
    return found.select("name", "successes", "failures").rows()


@pytest.mark.parametrize("log", [with_starts, with_both_names, gen_ai, open_inference, mlflow, langsmith])
def test_a_call_is_rated_as_it_was_asked_for_and_priced_as_it_was_answered(log):
    rows = called(log(1, "prod-chat", None), log(2, "prod-chat", REPLIED))
    assert health(rows) == [("prod-chat", 1, 1)]
    assert rows.select("model", "is_retry").rows() == [("prod-chat", False), (REPLIED, True)]


@pytest.mark.parametrize(
    ("asked", "replied", "name"),
    [
        ("gpt-4o", REPLIED, "gpt-4o"),
        ("openai/gpt-4", "gpt-4-0613", "gpt-4"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", "claude-3-5-haiku"),
        ("models/gemini-1.5-pro", "gemini-1.5-pro-002", "gemini-1.5-pro"),
        (None, REPLIED, "gpt-4o"),
    ],
)
def test_where_no_request_is_logged_routes_and_dates_are_left_out(asked, replied, name):
    assert health(called(only_ends(1, asked, None), only_ends(2, asked, replied))) == [(name, 1, 1)]


def test_versions_that_were_asked_for_by_name_stay_apart():
    rows = called(with_starts(1, "gpt-4o-2024-05-13", None), with_starts(2, REPLIED, REPLIED))
    assert health(rows) == [("gpt-4o-2024-05-13", 0, 1), (REPLIED, 1, 0)]


def test_a_deployment_that_seldom_fails_raises_no_alert():
    rows = calls(0, 200, 10, failing=0.01, requested_model="prod-chat")
    assert raised(llm_calls=[row | {"model": "prod-chat" if row["is_failure"] else REPLIED} for row in rows]).is_empty()


@pytest.mark.builds("call_health")
def test_a_filter_on_the_model_that_answers_keeps_the_failures_of_its_requests(audit):
    audit.run(*with_starts(1, "prod-chat", None), *with_starts(2, "prod-chat", REPLIED), llm(3))
    summarize = partial(summarized, stages(Settings(), "UTC"))
    for name in (REPLIED, "prod-chat"):
        scope = Scope(open_lake(str(audit.lake)), where=(("model", name),), summarize=summarize)
        assert scope.rows("call_health").select("name", "calls").collect().rows() == [("prod-chat", 2)]
        assert scope.calls().collect()["is_failure"].to_list() == [True, False]
        assert scope.rows("llm_calls").collect()["model"].to_list() == [name]
