"""`[[owners]]` and `[[budgets]]`: whose the cost is, and how much of it there may be."""

# msgspec gives each instance its own copy of an empty default.
# ruff: noqa: RUF012
import re
from typing import Annotated

from msgspec import Meta

from audit_assets.config.alerts import Level
from audit_assets.config.types import Section

TAG = "tag:"
OF_A_MODEL_CALL = ("model", "provider", "service_tier")
DIMENSIONS = ("agent", "agent_version", "user", "intent", "subagent", *OF_A_MODEL_CALL)
"""What a condition may be on, besides a tag."""
BUDGET_RULES = {"over": "budget_spent", "forecast_over": "budget_forecast"}
"""The rule of the alert for each status."""

_NAME = r"\{([^{}/]+)\}"
_WILDCARDS = {"**/": "(?:.*?/)??", "**": ".*?", "*": "[^/]*", "?": "[^/]"}


class Owner(Section, frozen=True):
    source: str | None = None
    """A pattern of paths, with names in braces."""
    table: str | None = None
    """A CSV file."""

    def __post_init__(self) -> None:
        if (self.source is None) == (self.table is None):
            raise ValueError("give either `source` or `table`")
        if self.source is not None and not self.names:
            raise ValueError("`source` needs a name in braces, as in `**/people/{user}/*`")
        if "agent" in self.names or len(set(self.names)) < len(self.names):
            raise ValueError("`source` may name the user and tags, each once, and not the agent")

    @property
    def names(self) -> list[str]:
        return [name.strip().removeprefix(TAG) for name in re.findall(_NAME, self.source or "")]

    @property
    def pattern(self) -> re.Pattern[str]:
        """With a group for each name. It is of whole folders, anywhere in a path, and covers all below them."""
        parts = re.split(r"(\{[^{}/]+\}|\*\*/?|[*?])", (self.source or "").replace("\\", "/").removeprefix("./"))
        body = (_WILDCARDS.get(part) or ("([^/]+)" if re.fullmatch(_NAME, part) else re.escape(part)) for part in parts)
        return re.compile(f"(?:^|(?<=/)){''.join(body).removesuffix('/')}(?=/|$)")


class Budget(Section, frozen=True):
    name: str
    monthly_usd: Annotated[float, Meta(gt=0, le=1e12)]
    where: dict[str, tuple[str, ...]] = {}
    owner: str | None = None
    level: Level = "P1"
    """Of the alert on the spend. That on the forecast is one lower."""

    def __post_init__(self) -> None:
        for name, values in self.where.items():
            if name not in DIMENSIONS and not name.startswith(TAG):
                raise ValueError(f'`where` has {name}, and may have {", ".join(DIMENSIONS)} or "tag:{name}"')
            if not values:
                raise ValueError(f"`where` has no value for {name}")
