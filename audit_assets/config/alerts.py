"""`[alerts]`: what is watched, and who is told."""

# msgspec gives each instance its own copy of an empty default.
# ruff: noqa: RUF012

import re
from typing import Literal

from msgspec import structs

from audit_assets.config.alert_rules import DEFAULT_RULES, LEVELS, AlertRule, Level
from audit_assets.config.section import Section
from audit_assets.config.values import Positive, Share
from audit_assets.errors import unknown_name

Impact = Literal["low", "normal", "critical"]


class Channel(Section, frozen=True):
    """Its Apprise URLs are secrets, and settings are copied into the lake. So only the environment has them."""

    url_env: str
    levels: tuple[Level, ...] = LEVELS
    owners: tuple[str, ...] = ()
    endings: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):
            raise ValueError("`url_env` must name an environment variable that holds the URL")


class Alerts(Section, frozen=True):
    defaults: bool = True
    owner: str = "on-call"
    low_confidence: Share = 0.5
    max_notice_age_hours: Positive = 36.0
    owners: dict[str, str] = {}
    impact: dict[str, Impact] = {}
    rules: dict[str, AlertRule] = {}
    channels: dict[str, Channel] = {}

    def __post_init__(self) -> None:
        for name, rule in self.rules.items():
            if name not in DEFAULT_RULES and rule.signal is None:
                raise ValueError(f"{unknown_name('rule', name, DEFAULT_RULES)} A new rule needs a `signal`")
        for name, rule in self.active_rules.items():
            if fault := rule.fault():
                raise ValueError(f"The rule '{name}' {fault}")

    @property
    def active_rules(self) -> dict[str, AlertRule]:
        """A rule named like a default changes only what it states."""
        rules = dict(DEFAULT_RULES) if self.defaults else {}
        for name, rule in self.rules.items():
            stated = {key: value for key, value in structs.asdict(rule).items() if value is not None}
            is_change = name in DEFAULT_RULES and rule.signal is None
            rules[name] = structs.replace(DEFAULT_RULES[name], **stated) if is_change else rule
        return {name: rule for name, rule in rules.items() if rule.enabled}
