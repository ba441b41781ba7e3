import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_assets.pricing.catalog import find_listing
from audit_assets.pricing.costs import price_calls
from audit_assets.pricing.rates import PriceList
from tests.logs import DAY, llm, tool

pytestmark = pytest.mark.builds("sessions")

EARLIEST = datetime(2024, 1, 1, tzinfo=UTC)
TIERS = {
    None: None,
    "flex": {"service_tier": "flex"},
    "priority": {"service_tier": "priority"},
    "batch": {"processing": "batch"},
}


def listed_models():
    """Every model that can be looked up by its own name and has a price for tokens."""
    for provider in get_snapshot().providers:
        for model in provider.models:
            if provider.find_model(model.id.lower()) is model and model.get_prices(EARLIEST).input_mtok is not None:
                yield provider.id, model


MODELS = list(listed_models())
INTRICATE = [pair for pair in MODELS if any(word in repr(pair[1]) for word in ("Tiered", "Constraint"))]


def random_call(rng, provider, model):
    text = repr(model.prices)
    edges = [
        start + step for start in (32_000, 128_000, 200_000, 272_000) if f"start={start}" in text for step in (0, 1)
    ]
    tokens_in = rng.choice([rng.randint(1, 5000), rng.randint(1, 900_000), *edges])
    read = rng.randint(0, tokens_in)
    write = rng.randint(0, tokens_in - read)
    tokens_out = rng.randint(0, 9000)
    return {
        "provider": provider,
        "model": model.id,
        "service_tier": rng.choice(list(TIERS)),
        "ts": EARLIEST + timedelta(seconds=rng.randrange(3 * 366 * DAY)),
        "input_tokens": tokens_in,
        "cache_read_tokens": read,
        "cache_write_tokens": write,
        "cache_write_1h_tokens": rng.randint(0, write),
        "output_tokens": tokens_out,
        "reasoning_tokens": rng.randint(0, tokens_out),
    }


def reference_price(call):
    counts = {name: count for name, count in call.items() if name.endswith("_tokens")}
    counts["output_reasoning_tokens"] = counts.pop("reasoning_tokens")
    priced = calc_price(
        Usage(**counts),
        call["model"],
        provider_id=call["provider"],
        genai_request_timestamp=call["ts"],
        price_context=TIERS[call["service_tier"]],
    )
    return float(priced.total_price)


def assert_prices_agree(calls):
    frame = pl.DataFrame(calls, schema_overrides={"service_tier": pl.String}).with_columns(
        call_date=pl.col("ts").dt.date(),
        is_aggregate=False,
        is_cache_hit=False,
        reported_cost_usd=pl.lit(None, pl.Float64),
    )
    costs = price_calls(frame, PriceList())["cost_usd"]
    wrong = [
        call for call, cost in zip(calls, costs, strict=True) if cost != pytest.approx(reference_price(call), rel=1e-9)
    ]
    assert not wrong


def test_every_listed_model_is_priced_as_genai_prices_does():
    rng = random.Random(0)
    assert len(MODELS) > 1500
    assert_prices_agree([random_call(rng, *pair) for pair in MODELS])


@settings(max_examples=30)
@given(st.lists(st.sampled_from(INTRICATE), min_size=1, max_size=10), st.integers())
def test_dates_hours_caches_and_tiers_are_priced_as_genai_prices_does(models, seed):
    rng = random.Random(seed)
    assert_prices_agree([random_call(rng, *pair) for pair in models for _ in range(25)])


def test_off_peak_hours_are_priced_as_genai_prices_does():
    rng = random.Random(0)
    off_peak = [pair for pair in MODELS if "TimeOfDate" in repr(pair[1])]
    assert off_peak
    assert_prices_agree([random_call(rng, *pair) for pair in off_peak for _ in range(100)])


@pytest.mark.parametrize(
    ("provider", "model", "expected"),
    [
        (None, "openai/gpt-4o", "openai"),
        ("azure.ai.openai", "gpt-4o", "azure"),
        ("gemini", "gpt-4.1-mini", "openai"),
        ("my-gateway", "GPT-4o", "openai"),
        (None, "models/gemini-2.5-flash", "google"),
        (None, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        (None, "bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        (None, "claude-sonnet-4-5@20250929", "google"),
        ("ollama", "deepseek-r1", None),
        (None, "ollama/mistral-large", None),
        (None, "ft:gpt-4o:acme", None),
    ],
)
def test_models_are_found_however_they_are_spelt(provider, model, expected):
    listing = find_listing(provider, model)
    assert (listing and listing.provider.id) == expected


def test_unknown_cost_is_null_and_counted(audit):
    audit.run(
        llm(0, model="own"),
        llm(1, model="own", cost_usd=0),
        llm(2, model="own", cost_usd=0.5),
        llm(3, cost_usd=9),
        llm(4, cache_hit=True),
        llm(5, tokens=(None, None), status="FAILED"),
    )
    assert audit.rows("llm_calls", "cost_usd", "price_source", "is_unpriced") == [
        (None, None, True),
        (None, None, True),
        (0.5, "reported", False),
        (0.03, "catalog", False),
        (0, "cache_hit", False),
        (None, None, False),
    ]
    assert audit.rows("sessions", "cost_usd", "reported_cost_usd", "unpriced_calls") == [(0.53, 9.5, 2)]


def test_contracts_and_aliases_reprice_history_with_the_logs_gone(audit):
    audit.run(*(llm(days * DAY, f"s{days}", model="prod") for days in range(3)), tool("search", 1, "s0"))
    (audit.logs / "log.jsonl").unlink()
    audit.configure("""
        aliases.prod = "gpt-4"
        tools.search.cost_usd = 0.25
        [[prices]]
        model = "gpt-4*"
        input_mtok = 10
        output_mtok = 10
        since = 2026-03-03
        until = 2026-03-03
    """).run()
    assert audit.rows("llm_calls", "cost_usd", "price_source") == [
        (0.03, "catalog"),
        (0.01, "contract"),
        (0.03, "catalog"),
    ]
    assert audit.rows("sessions", "cost_usd") == [0.28, 0.01, 0.03]
