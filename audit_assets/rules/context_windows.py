"""How much input each model takes."""

from collections.abc import Mapping

import polars as pl

from audit_assets.config import Settings
from audit_assets.pricing.catalog import find_listing


def with_windows(calls: pl.DataFrame, settings: Settings, stated: Mapping[str, int]) -> pl.DataFrame:
    """Add each call's `window` in tokens: as `stated`, else as the price list has it."""
    models = calls.select("provider", "model").unique().drop_nulls("model")
    windows = [
        stated.get(model) or _listed(provider, settings.aliases.get(model, model)) for provider, model in models.rows()
    ]
    return calls.join(
        models.with_columns(window=pl.Series(windows, dtype=pl.Int64)),
        on=["provider", "model"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )


def _listed(provider: str | None, model: str) -> int | None:
    listing = find_listing(provider, model)
    return listing.model.context_window if listing else None
