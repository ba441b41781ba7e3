"""Each rule as it explains itself, for `agent-audit rules` and the docs."""

from collections.abc import Sequence

import msgspec
import polars as pl
from msgspec.structs import asdict

from audit_assets.rules.catalog import Entry
from audit_assets.rules.rule import Rule

_COMMON = ("enabled", "severity")


def described(entries: Sequence[Entry]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "rule": entry.name,
            "state": _state(entry.default),
            "category": str(entry.default.category),
            "layer": entry.default.layer,
            "severity": entry.default.severity,
            "finds": _paragraphs(entry)[0],
            "details": "\n\n".join(_paragraphs(entry)[1:]),
            "needs": entry.default.needs,
            "advice": entry.advice,
            "settings": _settings(entry.default),
            "tuned_for": ", ".join(
                f"{agent} ({_tuning(rule, entry.default)})" for agent, rule in entry.by_agent.items()
            ),
        }
        for entry in entries
    )


def _state(rule: Rule) -> str:
    return "on" if rule.is_on else "not set up" if rule.enabled else "off"


def _paragraphs(entry: Entry) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in entry.explanation.split("\n\n")]


def _settings(rule: Rule) -> str:
    return ", ".join(_setting(name, value) for name, value in asdict(rule).items() if name not in _COMMON)


def _tuning(rule: Rule, shared: Rule) -> str:
    """Its state, and what it sets otherwise than the shared table."""
    changed = (name for name, value in asdict(rule).items() if name != "enabled" and value != getattr(shared, name))
    return "; ".join([_state(rule), *(_setting(name, getattr(rule, name)) for name in changed)])


def _setting(name: str, value: object) -> str:
    return name if value is None else f"{name} = {msgspec.json.encode(value).decode()}"
