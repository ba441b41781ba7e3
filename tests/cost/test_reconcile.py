"""The exports are invented, in the shapes that the providers' consoles and APIs give."""

import json
import tomllib
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import audit_assets
from audit_assets.config import Price
from audit_assets.cost.invoices import read_invoice
from audit_assets.cost.layout import RECONCILIATION
from audit_assets.cost.reconciliation import ALL, PARTS, billed_in, compared, logged_in
from audit_assets.errors import AuditError
from audit_assets.pricing.rates import PriceList
from tests.pricing.calls import NOVEMBER, priced_calls

OPENAI_COSTS = """start_time,end_time,start_time_iso,end_time_iso,amount_value,amount_currency,quantity,quantity_unit,line_item
1794268800,1794355200,2026-11-10T00:00:00,2026-11-11T00:00:00,2.000000000,usd,1000000.0,tokens,"gpt-4.1-2025-04-14, input"
1794268800,1794355200,2026-11-10T00:00:00,2026-11-11T00:00:00,0.5,usd,1000000.0,tokens,"gpt-4.1-2025-04-14, cached input"
1794268800,1794355200,2026-11-10T00:00:00,2026-11-11T00:00:00,0.8,usd,100000.0,tokens,"gpt-4.1-2025-04-14, output"
1794268800,1794355200,2026-11-10T00:00:00,2026-11-11T00:00:00,0E-6176,usd,,,file search tool calls
1794355200,1794441600,2026-11-11T00:00:00+00:00,2026-11-12T00:00:00+00:00,,,,,
"""  # noqa: E501
OPENAI_USAGE = """start_time,end_time,num_model_requests,model,batch,input_tokens,output_tokens,input_cached_tokens
1794268800,1794355200,10.0,gpt-4.1-2025-04-14,,2000000.0,100000.0,1000000.0
"""
ANTHROPIC_COSTS = """usage_date_utc,model,workspace,context_window,token_type,cost_usd,list_price_usd,cost_type
2026-11-10,Claude Haiku 4.5,Default,≤ 200k,input_no_cache,1.00,1.00,token
2026-11-10,Claude Haiku 4.5,Default,≤ 200k,input_cache_read,0.10,0.10,token
2026-11-10,Claude Haiku 4.5,Default,≤ 200k,output,0.50,0.50,token
"""
ANTHROPIC_USAGE = (
    "usage_date_utc,model_version,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,"
    "usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens,web_search_count\n"
    "2026-11-10,claude-haiku-4-5-20251001,1000000,0,0,1000000,100000,0\n"
)
OPENROUTER = (
    "generation_id,created_at,cost_total,cost_cache,tokens_prompt,tokens_completion,tokens_cached,model_permaslug\n"
    + "".join(
        f"gen-{n},2026-11-10 05:04:0{n}.916,0.16,-0.09,200000,10000,100000,anthropic/claude-4.5-haiku-20251001\n"
        for n in range(10)
    )
)
OPENROUTER_BY_EXCEL = (
    "generation_id,created_at,cost_total,byok_usage_inference,tokens_prompt,tokens_completion,model_permaslug\r\n"
    + "gen-1794268860-a,01:00.9,0,0.16,200000,10000,anthropic/claude-4.5-haiku-20251001\r\n" * 10
)
OPENROUTER_DAILY = """Date,Slug,Usage,BYOK Usage,Requests,Prompt Tokens,Completion Tokens,Reasoning Tokens
"2026-11-10 00:00:00","anthropic/claude-haiku-4.5","1.2","0.4","10","2000000","100000","0"
"""


def page(results, **time):
    return json.dumps({"object": "page", "data": [time | {"results": results}], "has_more": False})


OPENAI_API = page(
    [{"amount": {"value": 3.3, "currency": "usd"}, "line_item": None, "object": "organization.costs.result"}],
    start_time=1794268800,
)
ANTHROPIC_API = page(
    [
        {"amount": cents, "currency": "USD", "model": "claude-haiku-4-5", "cost_type": "tokens", "token_type": kind}
        for cents, kind in (
            ("100", "uncached_input_tokens"),
            ("10.0", "cache_read_input_tokens"),
            ("50", "output_tokens"),
        )
    ],
    starting_at="2026-11-10T00:00:00Z",
)
OPENROUTER_API = json.dumps(
    {
        "data": [
            {"date": "2026-11-10", "model": "anthropic/claude-haiku-4.5", "model_permaslug": "x", "usage": 1.6}
            | {"requests": 10, "prompt_tokens": 2_000_000, "completion_tokens": 100_000}
        ]
    }
)
EXCEL = '\ufeffDate,Model,Cost (USD)\r\n11/10/2026,GPT-4.1," $3.30 "\r\n11/13/2026,GPT-4.1, $-  \r\nTotal,,$3.30\r\n'
EXPORTS = {
    "gpt-4.1": [
        [OPENAI_COSTS],
        [OPENAI_COSTS, OPENAI_USAGE],
        [OPENAI_API],
        [EXCEL],
        ["day;model;cost\n10.11.2026;gpt-4.1;3,30"],
    ],
    "claude-haiku-4-5": [
        [ANTHROPIC_COSTS],
        [ANTHROPIC_COSTS, ANTHROPIC_USAGE],
        [ANTHROPIC_API],
        [OPENROUTER],
        [OPENROUTER_API],
        [OPENROUTER_BY_EXCEL],
        [OPENROUTER_DAILY],
        ["created_at__day,model,total_usage\n2026-11-10,Claude Haiku 4.5,1.6"],
    ],
}
CALL = {"ts": NOVEMBER, "weight": 1.0, "input_tokens": 200_000, "cache_read_tokens": 100_000, "output_tokens": 10_000}


def reconciled(texts, calls, contracts=()):
    invoices = [read_invoice("bill", text.encode()) for text in texts]
    seller, billed = billed_in(invoices, date.min, date.max, {})
    rows = priced_calls([CALL | call for call in calls], contracts).with_columns(
        is_unpriced=pl.col("cost_usd").is_null()
    )
    prices = PriceList([Price(**terms) for terms in contracts])
    return compared(billed, logged_in(rows.lazy(), billed, {}, None), seller, prices, 0.02)


def gaps(frames):
    row = frames["summary"].row(0, named=True)
    assert sum(row[part] for part in PARTS) == pytest.approx(row["billed_usd"] - row["logged_usd"], abs=1e-6)
    return {part.removesuffix("_usd"): round(row[part], 6) for part in PARTS if round(row[part], 6)}


@pytest.mark.parametrize(("model", "texts"), [(model, texts) for model, each in EXPORTS.items() for texts in each])
def test_each_export_matches_the_calls_that_it_bills(model, texts):
    frames = reconciled(texts, [{"model": model}] * 10)
    assert (gaps(frames), frames["summary"]["is_matched"].item()) == ({}, True)
    assert frames["by_model"]["model"].to_list() == [ALL if texts == [OPENAI_API] else model]


GPT = {"model": "gpt-4.1"}


@pytest.mark.parametrize(
    ("texts", "calls", "expected"),
    [
        ([OPENAI_COSTS, OPENAI_USAGE], [GPT] * 8, {"unlogged": 0.66}),
        ([OPENAI_COSTS], [GPT] * 8, {"unlogged": 0.66}),
        ([OPENAI_COSTS], [GPT | {"output_tokens": 4000}] * 10, {"tokens": 0.48}),
        ([OPENAI_COSTS, OPENAI_USAGE], [GPT | {"cache_read_tokens": None}] * 10, {"tokens": -1.5}),
        ([OPENAI_COSTS], [GPT] * 10 + [GPT | {"ts": NOVEMBER + timedelta(1)}], {"unbilled": -0.33}),
        ([OPENAI_COSTS], [{"model": "gpt-4.1-mini"}] * 50, {"unlogged": 3.3, "unbilled": -3.3}),
        ([OPENAI_COSTS.replace(",0.8,", ",0.6,")], [GPT] * 8, {"unlogged": 0.66, "rates": -0.2}),
        ([EXCEL], [GPT] * 8, {"unexplained": 0.66}),
    ],
)
def test_a_gap_is_put_down_to_its_cause(texts, calls, expected):
    frames = reconciled(texts, calls)
    assert (gaps(frames), frames["summary"]["is_matched"].item()) == (expected, False)


def daily(model, cost_of, with_tokens=True):
    """Five days with other mixes of input and output, and their bill."""
    sizes = [(100_000 * (1 + n), 10_000 * (1 + n * n % 3)) for n in range(5)]
    times = [datetime(2026, 11, 2 + n, 12, tzinfo=UTC) for n in range(5)]
    calls = [
        {"model": model, "ts": ts, "input_tokens": i, "cache_read_tokens": 0, "output_tokens": o}
        for ts, (i, o) in zip(times, sizes, strict=True)
    ]
    lines = [f"{ts.date()},{model},{cost_of(i, o) / 1e6},{i},{o}" for ts, (i, o) in zip(times, sizes, strict=True)]
    return ["\n".join(["date,model,cost," + ("input_tokens,output_tokens" if with_tokens else "a,b"), *lines])], calls


@pytest.mark.parametrize(
    ("bill", "rates"),
    [
        (([OPENAI_COSTS.replace(",0.8,", ",0.6,")], [GPT] * 10), (2, 6)),
        (daily("gpt-4.1", lambda i, o: 1.7 * i + 6.8 * o, with_tokens=False), (1.7, 6.8)),
        (daily("gpt-4.1", lambda i, o: 1.5 * i + 8 * o), (1.5, 8)),
        (daily("own-7b", lambda i, o: 0.3 * i + 0.9 * o), (0.3, 0.9)),
    ],
)
def test_the_prices_that_are_printed_close_the_gap(bill, rates):
    frames = reconciled(*bill)
    assert list(gaps(frames)) == ["rates"]
    [terms] = tomllib.loads(RECONCILIATION["prices"].appendix(frames["prices"])[1])["prices"]
    assert (terms["input_mtok"], terms["output_mtok"]) == rates
    assert gaps(reconciled(*bill, [terms])) == {}


def test_a_discount_shows_through_lines_that_are_rounded_to_the_cent():
    frames = reconciled(*daily("gpt-4.1", lambda i, o: round(1.7 * i + 6.8 * o, -4), with_tokens=False))
    assert frames["prices"]["input_mtok"].item() == pytest.approx(1.7, rel=0.01)


def test_tokens_whose_cost_rounds_to_nothing_are_not_free():
    costs = ANTHROPIC_COSTS.replace(",1.00,1.00", ",0.80,").replace(",0.10,0.10", ",0.08,").replace(",0.50,", ",0.00,")
    usage = ANTHROPIC_USAGE.replace(",100000,", ",100,")
    frames = reconciled([costs, usage], [{"model": "claude-haiku-4-5", "output_tokens": 10}] * 10)
    assert frames["prices"].select("input_mtok", "output_mtok").row(0) == pytest.approx((0.8, 4), rel=0.01)


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([OPENAI_USAGE], "export of costs"),
        ([OPENAI_COSTS, OPENAI_COSTS], "count twice"),
        ([OPENAI_COSTS, ANTHROPIC_COSTS], "one provider at a time"),
        (["date,model,cost,currency\n2026-11-10,m,3,EUR"], "bill:2: the cost is in EUR"),
        (["date,model,cost\n2026-11-10,m,€3"], "not a number"),
        (["name,age\nann,3"], "no export of costs"),
        ([OPENAI_API.replace("false", "true")], "has_more"),
    ],
)
def test_what_would_give_a_wrong_total_is_refused(texts, said):
    with pytest.raises(AuditError, match=said):
        reconciled(texts, [GPT])


def test_the_command_holds_only_the_sellers_calls_against_the_bill_and_exits_by_the_tolerance(sample, tmp_path):
    spent = sample.table("spend").filter(provider="openai").group_by("date").agg(pl.sum("cost_usd") * 1.05)
    spent.select("date", model=pl.lit("gpt-4.1"), cost="cost_usd").write_csv(bill := tmp_path / "bill.csv")
    printed = sample.cli("reconcile", bill)
    assert (printed.code, "input_mtok = 2.1\n" in printed.out, "claude" in printed.out) == (1, True, False)
    assert sample.cli("reconcile", bill, "--tolerance", "5%", "--csv").code == 0
    summary = audit_assets.reconcile(bill, lake=sample.lake, until="2026-03-08")["summary"]
    assert summary["gap_share"].item() == pytest.approx(0.05 / 1.05)


@pytest.mark.builds("llm_calls")
def test_an_export_among_the_logs_is_never_read_as_model_calls(audit):
    texts = dict.fromkeys(text for each in EXPORTS.values() for texts in each for text in texts)
    for number, text in enumerate(texts):
        audit.write(text.encode(), f"{number}.{'json' if text.startswith('{') else 'csv'}")
    audit.cli("run", audit.logs)
    assert audit.rows("source_files", "status") == ["skipped"] * len(texts)
    assert audit.table("llm_calls").is_empty()
