import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from msgspec.structs import replace

from audit_assets.config import load_settings
from audit_assets.config.judge import Judge
from audit_assets.findings.judge.chat import Chat
from audit_assets.findings.judge.grading import waiting_days
from audit_assets.findings.judge.requests import JudgeLedger, Requests
from audit_assets.lake.lake import open_lake
from audit_assets.lake.store import Store
from audit_assets.pricing.rates import PriceList
from tests.harness import KilledError
from tests.logs import DAY, START, day, event
from tests.privacy.world import conversation, files_with, keep
from tests.review.endpoint import completion, ruling
from tests.test_docs import blocks


def conversations(count, **more):
    return [line for number in range(count) for line in conversation(f"s{number}", **more)]


def statuses(audit):
    return sorted(audit.rows("verdicts", "status", criterion="grounded"))


def days_waiting(audit):
    return waiting_days(load_settings(config=str(audit.config)), open_lake(str(audit.lake)))


def test_verdicts_are_masked_cached_priced_apart_and_compared_with_people(audit, endpoint):
    modes = 'payloads = "full"\nagents.clinic.payloads = "hashes"\n'
    endpoint.answer = lambda request: completion(
        ruling("fail", "Ask bo@example.com") if "said-s0" in str(request) else "Hm"
    )
    audit.configure(modes + endpoint.settings()).run(*conversations(2), *conversation("private", agent="clinic"))
    assert {(request["path"], request["key"]) for request in endpoint.requests} == {
        ("/v1/chat/completions", "Bearer dummy-key")
    }
    assert not re.search("@example|hunter2|private", str(endpoint.requests))
    assert not files_with(audit.lake, "dummy-key")
    judged = audit.table("verdicts")
    assert audit.rows(
        "verdicts", "session_id", "verdict", "status", "evidence", "labelled_by", criterion="grounded"
    ) == [
        ("private", "unknown", "no_text", None, "model"),
        ("s0", "fail", "judged", "Ask [EMAIL]", "model"),
        ("s1", "unknown", "unusable", None, "model"),
    ]
    assert audit.ask("verdicts")["summary"]["cost_usd"] == pytest.approx(2 * 0.036)
    narrowed = audit.ask("verdicts", "--where", "agent=clinic")["summary"]
    assert (narrowed["sampled"], narrowed["cost_usd"]) == (1, None)
    assert "1 session" in audit.cli("verdicts", "--where", "agent=clinic").out
    assert audit.table("llm_calls")["cost_usd"].sum() == pytest.approx(3 * 0.03)
    assert "Ask [EMAIL]" in audit.cli("verdicts", "--session", "s0").out

    audit.write([event("FEEDBACK", 9, "s0", value=1)], "late.jsonl").run()
    assert (len(endpoint.requests), audit.table("verdicts").equals(judged)) == (2, True)

    audit.ask("review", "--sample", 3)
    for name in ("s0", "s1", "private"):
        audit.ask("review", "label", name, "failure")
    graders = {
        row["criterion"]: (row["sessions"], row["agreement_rate"])
        for row in audit.ask("review", "agreement")["agreement"]
    }
    assert (graders[None], graders["did_as_asked"]) == ((3, 0), (1, 1))

    audit.configure(modes + endpoint.settings('rubric = {version = 2, criteria = {polite = "Was it polite?"}}')).run()
    assert set(audit.rows("verdicts", "rubric_version", "criterion")) == {("2", "polite")}
    assert sorted(audit.rows("judge_calls", "rubric_version")) == ["2", "2", "default-1", "default-1"]


@pytest.mark.builds("verdicts")
def test_the_judge_reads_the_sessions_that_people_are_given_and_none_under_way(audit, endpoint):
    # It stands for so many that it is sure to be drawn.
    now = (datetime.now(UTC) - START).total_seconds()
    under_way = [line | {"sample_rate": 0.1} for line in conversation("open", now - 60)[:-1]]
    audit.configure(endpoint.settings().replace("sample_rate = 1", "sample_rate = 0.25"))
    audit.run(*conversations(24), *under_way)
    assert set(audit.rows("verdicts", "weight", "waits_for", session_id="open")) == {(10, "the session to end")}
    judged = dict(audit.rows("verdicts", "session_id", "weight", status="judged"))
    assert (0 < len(judged) == len(endpoint.requests) < 12, set(judged.values())) == (True, {4})
    drawn = audit.ask("review", "--until", day(0), "--odd", 0, "--sample", len(judged))
    assert {row["session_id"] for row in drawn} == judged.keys()


@pytest.mark.builds("verdicts")
def test_the_budget_holds_across_runs_even_one_that_is_killed(audit, endpoint):
    # A request costs $0.036, and could have cost about $0.06.
    audit.configure(endpoint.settings("budget_usd = 0.2\nmax_output_tokens = 100")).write(conversations(6))
    with mock.patch.object(Chat, "ask", side_effect=KilledError), pytest.raises(KilledError):
        audit.run()
    audit.write(conversation("earlier", -DAY), "more.jsonl").run()
    assert sorted(audit.rows("judge_calls", "status")) == [*["answered"] * 3, "lost"]
    assert audit.table("judge_calls")["charged_usd"].sum() <= 0.2
    assert (audit.ask("verdicts")["waiting"], days_waiting(audit)) == (
        [{"waits_for": "the budget to allow it", "sessions": 4}],
        [],
    )

    ledger, judge = JudgeLedger(open_lake(str(audit.lake)).store), load_settings(config=str(audit.config)).judge
    assert [ledger.affords(judge, 0.1, datetime.now(UTC) + timedelta(days)) for days in (29, 31)] == [False, True]
    assert [ledger.affords(replace(judge, budget_requests=most), 0, datetime.now(UTC)) for most in (4, 5)] == [
        False,
        True,
    ]


@pytest.mark.builds("verdicts")
def test_a_session_with_only_some_verdicts_is_counted_once(audit, endpoint):
    endpoint.answer = lambda request: completion('{"grounded": {"verdict": "pass"}}')
    summary = audit.configure(endpoint.settings()).run(*conversations(1)).ask("verdicts")["summary"]
    assert (summary["sampled"], summary["judged"], summary["unusable"]) == (1, 1, 0)


def test_a_failing_endpoint_stops_the_judge_and_not_the_audit(audit, endpoint):
    endpoint.answer = lambda request: (429, {"error": {"message": "said-s0"}}, ("Retry-After", "0"))
    printed = audit.configure(endpoint.settings()).write(conversations(5)).cli("run", audit.logs)
    assert (printed.code, "yet to grade 5 sessions" in printed.err) == (0, True)
    assert (len(endpoint.requests), statuses(audit), days_waiting(audit)) == (3, ["waiting"] * 5, [day(0)])
    assert "HTTP 429" in audit.cli("verdicts").out
    endpoint.answer = lambda request: completion(ruling())
    audit.ask("forget", "--user", "nobody")
    assert len(endpoint.requests) == 3
    audit.run()
    assert (statuses(audit), days_waiting(audit)) == (["judged"] * 5, [])


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"api_key_env": "UNSET_KEY"}, "UNSET_KEY"),
        ({"budget_usd": 5}, "a price for house-7b"),
        ({"paused": True}, "not paused"),
        ({"max_run_minutes": 1e-12}, "max_run_minutes"),
    ],
)
def test_a_request_that_may_not_be_sent_says_what_it_waits_for(tmp_path, endpoint, setting, reason):
    judge, ledger = Judge(endpoint.url, "house-7b", **setting), JudgeLedger(Store(str(tmp_path)))
    with ExitStack() as closing:
        assert reason in Requests(judge, PriceList(), ledger, closing).send([], {})
    assert endpoint.requests == []


def test_a_reason_goes_with_its_text_and_the_verdict_stays(audit, endpoint):
    endpoint.answer = lambda request: completion(ruling("fail", f"quotes {re.search(r'said-[a-z]+', str(request))[0]}"))
    lines = [*conversation("old"), *conversation("ann", DAY, user="cust-4711"), *conversation("bo", DAY)]
    audit.configure(keep("payloads", 1) + endpoint.settings()).run(*lines)
    assert files_with(audit.lake, "quotes said-") == {"verdicts"}
    audit.ask("forget", "--user", "cust-4711")
    audit.ask("prune")
    kept = audit.rows("verdicts", "session_id", "verdict", "evidence", criterion="grounded")
    assert kept == [("old", "fail", None), ("ann", "fail", None), ("bo", "fail", "quotes said-bo")]
    assert (files_with(audit.lake, "quotes said-old"), files_with(audit.lake, "said-ann")) == (set(), set())
    audit.configure("").run()
    assert (set(audit.rows("verdicts", "session_id")), len(audit.table("judge_calls")), len(endpoint.requests)) == (
        {"old"},
        3,
        3,
    )


def test_the_settings_in_the_manual_are_valid(audit):
    [block] = blocks("docs/findings.md#the-judge", "toml")
    assert load_settings(config=str(audit.configure(block).config)).judge
