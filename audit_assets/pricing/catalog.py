"""Finds a logged model in the price list bundled with genai-prices. Nothing is fetched."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# genai-prices would read the Azure names as OpenAI, and does not know the others.
_PROVIDER_NAMES = ((r"az(ure)?[._].*", "azure"), (r"gcp\..*|vertex.*", "google"), (r"x_ai", "x-ai"))
_SELF_HOSTED = re.compile(r"ollama|vllm|lm.?studio|llama.?cpp|sglang|^local")
_BEDROCK_ID = re.compile(r"([a-z-]{2,6}\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen)\.")


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"
    served_by: str
    """The provider's name for invoices: the logged one, if only the maker's price could be found."""

    @property
    def varies_by_time_of_day(self) -> bool:
        conditional = self.model.prices if isinstance(self.model.prices, list) else []
        constraints = [price.constraint for price in conditional]
        constraints += [variant.constraint for variant in self.model.price_variants or ()]
        return any(hasattr(constraint, "start_time") for constraint in constraints)

    def prices_at(self, moment: datetime, service_tier: str | None) -> "ModelPrice":
        # A reseller's listing may borrow the maker's model, whose discounts are not the reseller's.
        if service_tier is None or not any(self.model is own for own in self.provider.models):
            return self.model.get_prices(moment)
        return self.model.get_prices(
            moment, {"processing" if service_tier == "batch" else "service_tier": service_tier}
        )


@cache
def find_listing(provider: str | None, model: str) -> Listing | None:
    # Loading the list takes as long as a small run, so only a stage that prices pays for it.
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    for provider_id, name in _spellings((provider or "").lower(), model.lower()):
        try:
            lister, listed = get_snapshot().find_provider_model(name, None, provider_id, None)
        except LookupError:
            continue
        logged = find_provider_by_id(get_snapshot().providers, _provider_id(provider.lower())) if provider else lister
        return Listing(lister, listed, logged.id if logged else str(provider))
    return None


def _spellings(provider: str, model: str) -> Iterator[tuple[str | None, str]]:
    """Ways to look the model up, most specific first. A logged provider is often the instrumentor's guess."""
    route, _, routed = model.partition("/")
    if _SELF_HOSTED.search(provider) or (routed and _SELF_HOSTED.search(route)):
        return
    bare = model.rpartition("/")[2]
    if provider:
        yield _provider_id(provider), model
    if routed:
        yield _provider_id(route), routed
    if provider and routed:
        yield _provider_id(provider), bare
    if _BEDROCK_ID.match(bare):
        yield "aws", bare
    if "@" in bare:
        yield "google", bare
    yield None, bare


def _provider_id(name: str) -> str:
    return next((known for pattern, known in _PROVIDER_NAMES if re.fullmatch(pattern, name)), name)
