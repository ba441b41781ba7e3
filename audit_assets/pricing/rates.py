"""The rates in force for a model at a time: the user's contract, else the catalog's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from audit_assets.config import Price
from audit_assets.pricing.catalog import Listing, find_listing

_PRICE_KEYS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok")


class Rates(NamedTuple):
    """Dollars per million tokens, for a request whose input is over `above_tokens`."""

    price_source: str
    priced_as: str
    listed_provider: str | None
    above_tokens: int
    input_mtok: float
    cache_read_mtok: float
    cache_write_mtok: float
    cache_write_1h_mtok: float
    output_mtok: float
    reasoning_mtok: float
    request_usd: float


@dataclass(frozen=True)
class PriceList:
    contracts: Sequence[Price] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    def listing(self, provider: str | None, model: str) -> Listing | None:
        return find_listing(provider, self.aliases.get(model, model))

    def rates(self, provider: str | None, model: str, service_tier: str | None, day: date, at: datetime) -> list[Rates]:
        """One entry for each long-context tier, lowest first; none if the model has no price."""
        listing = self.listing(provider, model)
        listed_provider = listing.served_by if listing else None
        names = {model, self.aliases.get(model, model), listing.model.id if listing else model}
        # Of the contracts in force, the one that began last wins, and then the one written last.
        for contract in sorted(self.contracts, key=lambda contract: contract.since)[::-1]:
            if (
                contract.since <= day <= contract.until
                and contract.provider in (None, provider, listed_provider)
                and any(_names(contract.model, name) for name in names)
            ):
                return _tiers(contract, "contract", contract.model, listed_provider)
        return (
            _tiers(listing.prices_at(at, service_tier), "catalog", listing.model.id, listed_provider) if listing else []
        )


def _names(pattern: str, model: str) -> bool:
    return pattern == model or fnmatchcase(model.lower(), pattern.lower())


def _tiers(prices: Any, source: str, name: str, provider: str | None) -> list[Rates]:
    """`prices` is a contract or a catalog entry, which name their rates alike."""
    stated = [getattr(prices, key, None) for key in (*_PRICE_KEYS, "output_reasoning_mtok", "requests_kcount")]
    if all(price is None for price in stated):
        return []
    starts = sorted({-1, *(tier.start for price in stated for tier in getattr(price, "tiers", ()))})
    return [
        Rates(source, name, provider, start, *_filled(*(_at(price, start) for price in stated))) for start in starts
    ]


def _at(price: Any, start: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base))


def _filled(*stated: float | None) -> tuple[float, float, float, float, float, float, float]:
    """A kind of token with no rate of its own costs what the kind it is part of costs."""
    plain, read, write, write_1h, output, reasoning, per_thousand_requests = stated
    plain, output = plain or 0.0, output or 0.0
    write = plain if write is None else write
    return (
        plain,
        plain if read is None else read,
        write,
        write if write_1h is None else write_1h,
        output,
        output if reasoning is None else reasoning,
        (per_thousand_requests or 0.0) / 1000,
    )
