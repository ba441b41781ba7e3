"""Prices calls with one look-up for each distinct model and day, and a join."""

from typing import get_type_hints

import polars as pl

from audit_assets.pricing.rates import PriceList, Rates
from audit_assets.tables.columns import COST_PART_NAMES
from audit_assets.tables.expressions import has_tokens, tokens

_KEY = ["provider", "model", "service_tier", "call_date", "priced_at"]
_RATE_TYPES = {
    name: {int: pl.Int64, float: pl.Float64}.get(kind, pl.String) for name, kind in get_type_hints(Rates).items()
}


def price_calls(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    """Add `cost_usd`, its parts, `price_source` and `priced_as`. All are null for a call with no known cost."""
    calls = calls.with_row_index("call").with_columns(priced_at=_priced_at(calls, prices))
    # A total over many requests says nothing of how long any one of them was.
    size = pl.when("is_aggregate").then(0).otherwise(pl.col("input_tokens").fill_null(0))
    rates = (
        calls.select("call", *_KEY, size=size)
        .join(_rate_table(calls, prices), on=_KEY, nulls_equal=True, maintain_order="left_right")
        .filter(pl.col("size") > pl.col("above_tokens"))
        .unique("call", keep="last")
        .drop(_KEY)
    )
    is_free = pl.col("is_cache_hit").fill_null(False)
    is_rated = has_tokens & pl.col("price_source").is_not_null()
    is_reported = pl.col("reported_cost_usd") > 0
    return (
        calls.join(rates, on="call", how="left", maintain_order="left")
        .with_columns(
            pl.when(is_free).then(0.0).when(is_rated).then(part).alias(name) for name, part in _parts().items()
        )
        .with_columns(
            cost_usd=pl.when(is_free | is_rated)
            .then(pl.sum_horizontal(COST_PART_NAMES))
            .when(is_reported)
            .then("reported_cost_usd"),
            price_source=pl.when(is_free)
            .then(pl.lit("cache_hit"))
            .when(is_rated)
            .then("price_source")
            .when(is_reported)
            .then(pl.lit("reported")),
            provider=pl.coalesce("listed_provider", "provider"),
        )
    )


def _parts() -> dict[str, pl.Expr]:
    def cost(kind: str, *less: str) -> pl.Expr:
        """The tokens of one kind, less those that have a rate of their own."""
        own = tokens(kind) - sum(tokens(part) for part in less)
        return own.clip(lower_bound=0) * pl.col(f"{kind}_mtok") / 1e6

    return {
        "input_cost_usd": cost("input", "cache_read", "cache_write") + pl.col("request_usd"),
        "cache_read_cost_usd": cost("cache_read"),
        "cache_write_cost_usd": cost("cache_write", "cache_write_1h") + cost("cache_write_1h"),
        "output_cost_usd": cost("output", "reasoning") + cost("reasoning"),
    }


def _priced_at(calls: pl.DataFrame, prices: PriceList) -> pl.Expr:
    """The call's time, as coarse as its price allows: the UTC day, or the minute for models with off-peak hours."""
    off_peak_models = [
        model
        for provider, model in calls.select("provider", "model").drop_nulls("model").unique().iter_rows()
        if (listing := prices.listing(provider, model)) and listing.varies_by_time_of_day
    ]
    noon = pl.col("call_date").cast(calls["ts"].dtype) + pl.duration(hours=12)
    moment = pl.coalesce("ts", noon)
    is_off_peak_model = pl.col("model").is_in(pl.Series(off_peak_models, dtype=pl.String).implode())
    return pl.when(is_off_peak_model).then(moment.dt.truncate("1m")).otherwise(moment.dt.truncate("1d"))


def _rate_table(calls: pl.DataFrame, prices: PriceList) -> pl.DataFrame:
    keys = calls.select(_KEY).drop_nulls("model").unique()
    rows = [(*key, *rates) for key in keys.iter_rows() for rates in prices.rates(*key)]
    return pl.DataFrame(rows, schema={**keys.schema, **_RATE_TYPES}, orient="row")
