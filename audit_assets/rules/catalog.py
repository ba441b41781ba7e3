"""Which rules there are, and how `audit.toml` sets each for each agent."""

import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from audit_assets.config import Settings, section_from
from audit_assets.errors import unknown_name
from audit_assets.plugins import Plugin, installed
from audit_assets.rules.builtin import RULES
from audit_assets.rules.contract import CONTRACT_RULES
from audit_assets.rules.rule import Rule
from audit_assets.rules.where import Where


@dataclass(frozen=True)
class Entry:
    name: str
    default: Rule
    by_agent: Mapping[str, Rule]
    """For the agents that have settings of their own."""
    plugin: Plugin | None = None

    @property
    def in_force(self) -> list[tuple[str | None, Rule]]:
        """Each agent, or None for all the others, with its rule if that is on."""
        return [(agent, rule) for agent, rule in ((None, self.default), *self.by_agent.items()) if rule.is_on]

    @property
    def explanation(self) -> str:
        if isinstance(self.default, Where):
            return self.default.description or f"Steps where {self.default.where}."
        return inspect.getdoc(self.default) or ""

    @property
    def advice(self) -> str:
        return self.default.advice

    def blamed(self) -> AbstractContextManager[None]:
        return self.plugin.blamed() if self.plugin else nullcontext()


def catalog(settings: Settings) -> list[Entry]:
    """Ours, then those of installed packages, then those that the settings define."""
    plugins = {plugin.name: plugin for plugin in installed("rule", Rule)}
    ours = {**RULES, **CONTRACT_RULES}
    for name in plugins.keys() & ours.keys():
        raise plugins[name].broken("has the same name as a built-in rule")
    classes = ours | {name: plugin.loaded for name, plugin in plugins.items()}
    classes |= {name: Where for name, table in settings.rules.items() if name not in classes and "where" in table}
    for tables in (settings.rules, *(agent.rules for agent in settings.agents.values())):
        for name in tables.keys() - classes.keys():
            advice = "`agent-audit rules` lists them. One of your own needs a `where` under [rules.NAME]."
            raise unknown_name("rule", name, classes, otherwise=advice)
    return [_entry(name, kind, settings, plugins.get(name)) for name, kind in classes.items()]


def _entry(name: str, kind: type[Rule], settings: Settings, plugin: Plugin | None) -> Entry:
    shared: dict[str, Any] = settings.rules.get(name, {})
    default = section_from(shared, kind, ("rules", name))
    by_agent = {
        agent: section_from(shared | own.rules[name], kind, ("agents", agent, "rules", name))
        for agent, own in settings.agents.items()
        if name in own.rules
    }
    if name in CONTRACT_RULES:
        # It is on for the agents whose contracts have its terms, and for no other.
        bound = sorted({each.agent for each in settings.contracts if CONTRACT_RULES[name].is_stated_in(each)})
        return Entry(name, replace(default, enabled=False), {agent: by_agent.get(agent, default) for agent in bound})
    return Entry(name, default, by_agent, plugin)
