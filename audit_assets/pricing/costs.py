"""What each model call costs, how sure that is, and why its producer may state another figure."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from audit_assets.pricing.rates import PriceList, Request
from audit_assets.pricing.units import REQUESTS, RICH_OUTPUT, all_units, names_in, quantities
from audit_assets.tables.columns import BILLING_NAMES, COST_PART_NAMES, TOKEN_NAMES
from audit_assets.tables.expressions import has_tokens, tokens
from audit_assets.tables.vocabulary import CostBasis, UsageGap

_KEY = list(Request._fields)
_TARIFF = {
    "above_tokens": pl.Int64,
    **dict.fromkeys(("seller", "price_source", "priced_as", "unpriced_option"), pl.String),
    "discount": pl.Float64,
    **dict.fromkeys(("is_guess", "is_dated", "has_rich_output", "bills_one_search"), pl.Boolean),
    **dict.fromkeys(("next_threshold", "context_window"), pl.Int64),
}


FACTS = ["service_tier", "speed", "region", "cache_write_1h_tokens"]

_stated = pl.col("reported_cost_usd")
_cached = tokens("cache_read") + tokens("cache_write")
_NO_CACHE = dict.fromkeys(("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"), 0)
_OPTIONS = [
    *({"service_tier": tier} for tier in ("flex", "batch", "priority")),
    {"speed": "fast"},
    {"region": "us"},
]
# How the producer would have had to see the call to get its figure.
_CAUSES: dict[str, dict[str, pl.Expr | int | datetime | None]] = {
    "it ignores the tier, speed or region": dict.fromkeys(("service_tier", "speed", "region")),
    "it bills one-hour cache writes as five-minute ones": {"cache_write_1h_tokens": 0},
    "it bills cache writes as plain input": {"cache_write_tokens": 0, "cache_write_1h_tokens": 0},
    "it bills cached input as plain input": {**_NO_CACHE},
    "it leaves out cached input": {**_NO_CACHE, "input_tokens": tokens("input") - _cached},
    "it bills cached input twice": {"input_tokens": tokens("input") + _cached},
    "it leaves out reasoning": {"output_tokens": tokens("output") - tokens("reasoning"), "reasoning_tokens": 0},
    "it bills reasoning twice": {"output_tokens": tokens("output") + tokens("reasoning")},
    "it leaves out built-in tools, or the rates for audio or images": {"units": None},
    "it ignores the rates for long context": {"request_tokens": 0},
    "it leaves out the output": {"output_tokens": 0, "reasoning_tokens": 0},
    "it leaves out the input": {**_NO_CACHE, "input_tokens": 0},
    "it uses an earlier price": {"ts": datetime(2020, 1, 1, tzinfo=UTC)},
    "it uses a later price": {"ts": datetime(2100, 1, 1, tzinfo=UTC)},
    "it uses the price of the undated model": {"model": pl.col("model").str.replace(r"-(\d{4}-\d\d-\d\d|\d{4})$", "")},
}
_OTHER_RATES = "it has other rates, or tokens that it does not log"


_PRICED_BY = ("ts", "call_date", "model", "provider", "operation", "is_aggregate", "is_cache_hit", "reported_cost_usd")


def rate(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    """For each call, in order: `cost_usd` and its parts, and where the price came from. Null if it has no rates.

    `lacks_price` and `lacks_fact` say why the cost is no more than an estimate.
    """
    counts = quantities(calls)
    units = counts.columns
    rated = _with_tariffs(calls, prices, units).hstack(counts.rename(lambda unit: f"count:{unit}"))
    if "web_searches" in units:
        searches = _count("web_searches")
        rated = rated.with_columns(pl.when("bills_one_search").then(searches.clip(upper_bound=1)).otherwise(searches))
    is_priced = [(_count(unit) > 0) & _rate(unit).is_not_null() for unit in units if unit != REQUESTS]
    is_rated = pl.any_horizontal(is_priced) | (has_tokens & _rate(REQUESTS).is_not_null())
    parts = {
        part: pl.sum_horizontal(0.0, *(_count(it) * _rate(it) for it in units if all_units()[it].cost_part == part))
        for part in COST_PART_NAMES
    }
    known = parts | {
        "cost_usd": pl.sum_horizontal(parts.values()),
        "price_source": pl.col("price_source"),
        "priced_as": pl.col("priced_as"),
        "lacks_price": _lacks_price(calls, units),
        "lacks_fact": _lacks_fact(),
    }
    return rated.select("seller", "discount", *(pl.when(is_rated).then(it).alias(name) for name, it in known.items()))


def _count(unit: str) -> pl.Expr:
    return pl.col(f"count:{unit}")


def _rate(unit: str) -> pl.Expr:
    return pl.col(f"rate:{unit}")


def _with_tariffs(calls: pl.DataFrame, prices: PriceList, units: list[str]) -> pl.DataFrame:
    calls = calls.with_columns(priced_at=_priced_at(calls, prices))
    requests = calls.select(_KEY).unique().with_row_index("request")
    rows = [
        (number, *(getattr(tariff, name) for name in _TARIFF), *tariff.rates.values())
        for number, *request in requests.iter_rows()
        for tariff in prices.tariffs(Request(*request), units)
    ]
    schema = {"request": pl.UInt32, **_TARIFF, **{f"rate:{unit}": pl.Float64 for unit in units}}
    tariffs = pl.DataFrame(rows, schema, orient="row")
    # A sum over many requests says nothing of how long any one of them was.
    is_sum = (
        pl.col("is_aggregate")
        | (pl.col("usage_gap") == UsageGap.SEVERAL_REQUESTS.value)
        | pl.col("operation").str.contains("batch")
        | ((pl.col("service_tier") == "batch") & (tokens("input") > pl.col("context_window")))
    ).fill_null(False)
    size = pl.when("is_sum").then(0).otherwise(pl.coalesce("request_tokens", tokens("input")).clip(0))
    chosen = (
        calls.with_row_index("row")
        .join(requests, on=_KEY, nulls_equal=True, maintain_order="left")
        .join(tariffs.select("request", "above_tokens", "context_window").with_row_index("tariff"), on="request")
        .with_columns(is_sum=is_sum)
        .filter(size > pl.col("above_tokens"))
        .group_by("row")
        .agg(pl.col("tariff", "is_sum").max())
        .sort("row")
    )
    return calls.hstack(tariffs[chosen["tariff"]]).with_columns(chosen["is_sum"])


def _priced_at(calls: pl.DataFrame, prices: PriceList) -> pl.Expr:
    """The call's time, as coarse as its price allows: the UTC day, or the minute for models with off-peak hours."""
    off_peak_models = [
        model
        for provider, model in calls.select("provider", "model").unique().iter_rows()
        if prices.listing(provider, model).varies_by_time_of_day
    ]
    noon = pl.col("call_date").cast(calls["ts"].dtype) + pl.duration(hours=12)
    moment = pl.coalesce("ts", noon)
    is_off_peak_model = pl.col("model").is_in(pl.Series(off_peak_models, dtype=pl.String).implode())
    return pl.when(is_off_peak_model).then(moment.dt.truncate("1m")).otherwise(moment.dt.truncate("1d"))


def _lacks_price(calls: pl.DataFrame, units: list[str]) -> pl.Expr:
    unknown = [name for name in names_in(calls["units"]) if name not in units]
    is_unpriced = {
        **{unit: (_count(unit) > 0) & _rate(unit).is_null() for unit in units if unit != REQUESTS},
        **{name: pl.col("units").str.contains(f'"{name}"', literal=True) for name in unknown},
    }
    # The rate for text stands in for these, and is far too low.
    for unit in set(RICH_OUTPUT).intersection(units):
        is_unpriced[unit] |= (_count(unit) > 0) & ~pl.col("has_rich_output")
    is_free = (_rate("input_tokens") == 0) & (_rate("output_tokens") == 0)
    lacking = pl.coalesce(
        "unpriced_option", *(pl.when(it).then(pl.lit(name.replace("_", " "))) for name, it in is_unpriced.items())
    )
    return pl.when(~is_free.fill_null(False)).then("no price for " + lacking)


def _lacks_fact() -> pl.Expr:
    gap = pl.col("usage_gap")
    rich_output = pl.sum_horizontal(0, pl.col(f"^count:({'|'.join(RICH_OUTPUT)})$"))
    doubts = {
        "the seller is not logged": pl.col("is_guess"),
        "some tokens are only in the total": gap == UsageGap.ONLY_IN_TOTAL.value,
        "the cache's lifetime is not logged": (gap == UsageGap.CACHE_LIFETIME.value)
        & pl.col("cache_write_1h_tokens").is_null()
        & (_rate("cache_write_1h_tokens") != _rate("cache_write_tokens")),
        "the input is not logged": pl.col("input_tokens").is_null() & has_tokens & (_rate("input_tokens") > 0),
        "the output is not logged": pl.col("output_tokens").is_null() & has_tokens & (_rate("output_tokens") > 0),
        "the kind of output is not logged": pl.col("has_rich_output") & (rich_output == 0) & (tokens("output") > 0),
        "the size of each request is not logged": pl.col("is_sum") & (tokens("input") > pl.col("next_threshold")),
        "the time is not logged": pl.col("is_dated") & pl.col("ts").is_null(),
    }
    return pl.coalesce(pl.when(is_so).then(pl.lit(doubt)) for doubt, is_so in doubts.items())


def agrees(ours: pl.Expr, theirs: pl.Expr = _stated) -> pl.Expr:
    """But for the producer's rounding."""
    return (ours - theirs).abs() <= pl.max_horizontal(theirs * 1e-3, 5.01e-7)


def _is_exact(ours: pl.Expr) -> pl.Expr:
    return (ours - _stated).abs() <= 1e-9 * _stated


def compare(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    """For each `call` that states a cost which is not its list price: the `FACTS` that give it, else a `gap_cause`."""
    stating = calls.filter(pl.col("charged_cost_usd").is_null())
    disputed = _costed(stating, prices).filter(~_is_exact(pl.col("cost_usd")))
    found = _nearest_possible(disputed, prices).filter(agrees(pl.col("cost_usd")))
    unexplained = disputed.join(found, on="call", how="anti")
    return pl.concat(
        [found.filter("is_inferred").select("call", *FACTS, "is_inferred"), _causes(unexplained, prices)],
        how="diagonal",
    )


def _costed(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    if calls.is_empty():
        return calls.with_columns(cost_usd=pl.lit(None, pl.Float64))
    return calls.with_columns(rate(calls.drop("cost_usd", strict=False), prices)["cost_usd"])


def _nearest_possible(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    """Each call as it is, or with an option or a cache lifetime that its log does not state."""
    as_logged = calls.with_columns(is_inferred=False)
    varied = (
        calls.filter(pl.col(name).is_null()).with_columns(pl.lit(value).alias(name), is_inferred=True)
        for option in _OPTIONS
        for name, value in option.items()
    )
    possible = pl.concat([as_logged, *(_costed(each, prices) for each in varied)])
    unsplit = possible.filter(pl.col("cache_write_1h_tokens").is_null(), tokens("cache_write") > 0)
    all_long = _costed(unsplit.with_columns(cache_write_1h_tokens="cache_write_tokens"), prices)
    # A whole number of tokens must give the cost exactly, or any figure between the two would do.
    share = (_stated - unsplit["cost_usd"]) / (pl.col("cost_usd") - unsplit["cost_usd"])
    mixed = all_long.with_columns(
        cache_write_1h_tokens=(share * tokens("cache_write")).round().cast(pl.Int64, strict=False)
    )
    mixed = mixed.filter(~pl.col("is_inferred"), pl.col("cache_write_1h_tokens").is_between(1, "cache_write_tokens"))
    split = pl.concat([all_long, _costed(mixed, prices).filter(_is_exact(pl.col("cost_usd")))])
    return (
        pl.concat([possible, split.with_columns(is_inferred=True)])
        .sort((pl.col("cost_usd") - _stated).abs().round(12), nulls_last=True, maintain_order=True)
        .unique("call", keep="first")
    )


def _causes(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    explained = []
    for cause, changes in _CAUSES.items():
        seen_so = calls.with_columns(
            (change if isinstance(change, pl.Expr) else pl.lit(change)).cast(calls.schema[name]).alias(name)
            for name, change in changes.items()
        )
        fits = _costed(seen_so, prices).select(agrees(pl.col("cost_usd")).fill_null(False)).to_series()
        explained.append(calls.filter(fits).select("call", gap_cause=pl.lit(cause)))
        calls = calls.filter(~fits)
    billed = tokens("input") + tokens("output")
    rates = (_stated * 1e6 / count for count in (billed, billed - tokens("reasoning")))
    rest = (
        pl.when(pl.col("request_tokens").is_not_null())
        .then(pl.lit("it covers the calls made within the call"))
        .when(pl.any_horizontal((each - each.round(1)).abs() < 1e-9 for each in rates))
        .then(pl.lit("it has one round rate for input and output alike"))
        .otherwise(pl.lit(_OTHER_RATES))
    )
    return pl.concat([*explained, calls.select("call", gap_cause=rest)])


def price_calls(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    """Add `cost_usd`, its parts, and the columns that say where it came from. All are null if it is not known."""
    facts = calls.select(*_PRICED_BY, *TOKEN_NAMES, *BILLING_NAMES).with_row_index("call")
    stating = facts.filter(pl.col("reported_cost_usd") > 0)
    # Most producers know nothing of the user's contracts, but a proxy may have been told.
    if prices.contracts and len(stating):
        stating = stating.filter(~agrees(pl.lit(rate(stating, prices)["cost_usd"])).fill_null(False))
    if stating.is_empty():
        facts = facts.with_columns(is_inferred=pl.lit(None, pl.Boolean), gap_cause=pl.lit(None, pl.String))
    else:
        compared = compare(stating, replace(prices, contracts=()))
        facts = facts.update(compared.select("call", *FACTS), on="call").join(
            compared.select("call", "is_inferred", "gap_cause"), on="call", how="left", maintain_order="left"
        )
    return calls.with_columns(_costs(facts.hstack(rate(facts, prices))))


def _costs(rated: pl.DataFrame) -> pl.DataFrame:
    ours, reported, charged = pl.col("cost_usd"), pl.col("reported_cost_usd"), pl.col("charged_cost_usd")
    is_free, is_rated, is_reported = pl.col("is_cache_hit").fill_null(False), ours.is_not_null(), (reported > 0)
    has_contract = pl.col("price_source").eq_missing("contract")
    is_charged = charged.is_not_null() & ~(has_contract & pl.col("discount").is_null())
    # The producer knew what its log leaves out.
    is_confirmed = (is_reported & pl.col("gap_cause").is_null() & charged.is_null()).fill_null(False)
    doubt = pl.coalesce("lacks_price", pl.when(~is_confirmed).then("lacks_fact"))
    is_settled = is_confirmed & ~has_contract & (pl.col("is_inferred") | pl.col("lacks_fact").is_not_null())
    is_discounted = pl.col("discount").is_not_null()

    # The first that applies: the condition, the cost, its source and its basis.
    cases = (
        (is_free, pl.lit(0.0), pl.lit("cache_hit"), CostBasis.LIST),
        (is_charged, charged, pl.lit("reported"), CostBasis.STATED),
        (doubt.is_not_null(), ours, pl.col("price_source"), CostBasis.ESTIMATE),
        (is_rated & has_contract, ours, pl.lit("contract"), CostBasis.CONTRACT),
        (is_rated & is_settled, reported, pl.lit("reported"), CostBasis.STATED),
        (is_rated, ours, pl.lit("catalog"), CostBasis.LIST),
        (is_reported & is_discounted, reported * (1 - pl.col("discount")), pl.lit("reported"), CostBasis.CONTRACT),
        (is_reported, reported, pl.lit("reported"), CostBasis.STATED),
    )
    costs = rated.with_columns(
        billed=pl.coalesce(pl.when(applies).then(cost) for applies, cost, _, _ in cases),
        price_source=pl.coalesce(pl.when(applies).then(source) for applies, _, source, _ in cases),
        cost_basis=pl.coalesce(pl.when(applies).then(pl.lit(basis.value)) for applies, _, _, basis in cases),
        doubt=doubt,
    )
    billed = pl.col("billed")
    # A stated cost has parts only where our rates give it too.
    scale = pl.when(billed == ours).then(1.0).when(agrees(ours, billed), ours > 0).then(billed / ours)
    other_cause = pl.when(is_discounted | (pl.col("price_source") == "contract")).then(pl.lit("it lacks your contract"))
    return costs.select(
        "price_source",
        "priced_as",
        "cost_basis",
        *(pl.when(is_free).then(0.0).otherwise(pl.col(part) * scale).alias(part) for part in COST_PART_NAMES),
        cost_usd=billed,
        provider=pl.coalesce("seller", "provider"),
        estimate_reason=pl.when(pl.col("cost_basis") == CostBasis.ESTIMATE.value).then("doubt"),
        gap_cause=pl.when(is_reported, ~agrees(billed)).then(
            pl.when(is_free)
            .then(pl.lit("it bills a reply from a cache"))
            .when(charged.is_not_null() & (billed == charged))
            .then(pl.lit("it differs from what the seller's reply says was charged"))
            .otherwise(pl.coalesce("gap_cause", other_cause, pl.lit(_OTHER_RATES)))
        ),
    )
