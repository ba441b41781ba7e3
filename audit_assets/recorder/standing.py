"""Reads the lake's `standing.json` for a running agent, and notices when it changes."""

import json
import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from audit_assets.common.contract_terms import AUTONOMOUS, FORMAT_VERSION, STANDINGS
from audit_assets.common.faults import is_from_signal
from audit_assets.common.names import model_family

Fetch = Callable[[], str | bytes]

_NO_KIND = "(none)"
_log = logging.getLogger("audit_assets.recorder")


@dataclass(frozen=True)
class Terms:
    """What a contract says that can be known before a call."""

    starts_s: float = 0
    allowed_tools: tuple[str, ...] | None = None
    forbidden_tools: tuple[str, ...] = ()
    confirm_tools: tuple[str, ...] = ()
    allowed_objects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    forbidden_objects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_task_tool_calls: float = math.inf


@dataclass(frozen=True)
class Published:
    """What the file says of one agent."""

    standing: str = AUTONOMOUS
    task_kinds: Mapping[str, str] = field(default_factory=dict)
    task_kind_tag: str | None = None
    has_open_alert: bool = False
    read_only_tools: tuple[str, ...] = ()
    contracts: tuple[Terms, ...] = ()
    afterwards: "tuple[float, Published] | None" = None
    """If an alert has lowered the standing: when that lapses, and what holds from then on."""

    def standing_for(self, task_kind: str | None) -> str:
        return self.task_kinds.get(task_kind or _NO_KIND, self.standing)

    def terms_now(self) -> Terms:
        now = time.time()
        return next((terms for terms in reversed(self.contracts) if terms.starts_s <= now), _NO_TERMS)


@dataclass(frozen=True)
class Avoidance:
    action_id: str = ""
    subject: str = ""
    agent: str | None = None
    expires_s: float = 0
    is_drill: bool = False

    @property
    def has_probes(self) -> bool:
        """Only a real alert has a recovery to show."""
        return bool(self.action_id) and not self.is_drill


_NO_TERMS, _UNLISTED = Terms(), Published()


class StandingFile:
    """A path is looked at on every use. A function that fetches the content is called at most every `refresh_s`.

    While the file is missing or damaged, the last good copy holds. Threads and forks may share this.
    """

    def __init__(self, source: str | os.PathLike[str] | Fetch, *, refresh_s: float = 30) -> None:
        if not callable(source) and "://" in os.fspath(source):
            raise ValueError("StandingFile takes a local path, not a URL. Give it a function that fetches the file.")
        self._source = source if callable(source) else os.path.abspath(os.path.expanduser(source))
        self._refresh_s, self._next_fetch_s = refresh_s, -math.inf
        self._version: object = None
        self._agents: dict[str, Published] | None = None
        self._avoided: tuple[Avoidance, ...] = ()
        self._has_warned = False

    def of(self, agent: str) -> Published | None:
        """None until a good copy has been read. It never raises."""
        self._look()
        published = None if self._agents is None else self._agents.get(agent, _UNLISTED)
        while published and published.afterwards and time.time() >= published.afterwards[0]:
            published = published.afterwards[1]
        return published

    def avoidance(self, agent: str, subject: str, is_model: bool = False) -> Avoidance | None:
        """Why the agent is to avoid this tool or model now, if it is. It never raises."""
        self._look()
        for each in self._avoided:
            # One route to a model may be avoided while another is not.
            is_kin = is_model and "/" not in each.subject and model_family(each.subject) == model_family(subject)
            is_named = is_kin or subject == each.subject
            if is_named and each.agent in (None, agent) and time.time() < each.expires_s:
                return each
        return None

    def _look(self) -> None:
        try:
            self._refresh()
        except Exception as error:
            if is_from_signal(error):
                raise
            if not self._has_warned:
                held = "There is no earlier copy" if self._agents is None else "The last good copy holds"
                # The message of a client's error may hold a signed URL.
                where = f" at {self._source}" if isinstance(self._source, str) else ""
                _log.warning("Cannot read the published standing%s (%s). %s.", where, type(error).__name__, held)
            self._has_warned = True

    def _refresh(self) -> None:
        if isinstance(self._source, str):
            stat = os.stat(self._source)
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
                with open(self._source, "rb") as file:
                    self._take(file.read())
                self._version = version
        elif time.monotonic() >= self._next_fetch_s:
            # Other threads go on with the copy in hand. With none, they must not be told that there is no file.
            if self._agents is not None:
                self._next_fetch_s = time.monotonic() + self._refresh_s
            try:
                self._take(self._source())
            finally:
                self._next_fetch_s = time.monotonic() + self._refresh_s

    def _take(self, content: str | bytes) -> None:
        document = json.loads(content.removeprefix("\ufeff") if isinstance(content, str) else content)
        if document["format_version"] != FORMAT_VERSION:
            raise UnknownFormatError
        agents = {name: _published(own, document["task_kind_tag"]) for name, own in document["agents"].items()}
        avoided = tuple(_avoidance(each) for each in document.get("actions", ()) if each["action"] == "avoid")
        self._agents, self._avoided, self._has_warned = agents, avoided, False


class UnknownFormatError(ValueError):
    """The file was written by a newer release."""


def _published(agent: Mapping[str, Any], task_kind_tag: str | None) -> Published:
    """It raises at anything unexpected, so that damage cannot pass for a permission."""
    kinds = {kind: own["standing"] for kind, own in agent["task_kinds"].items()}
    if not {agent["standing"], *kinds.values()} <= set(STANDINGS):
        raise ValueError("not a standing")
    contracts, tools = tuple(map(_terms, agent["contracts"])), _names(agent["read_only_tools"])
    published = Published(agent["standing"], kinds, task_kind_tag, bool(agent["has_open_alert"]), tools, contracts)
    if not (later := agent.get("afterwards")):
        return published
    usual = _published({**agent, "afterwards": None, **later}, task_kind_tag)
    return replace(published, afterwards=(_seconds(later["starts_at"]), usual))


def _avoidance(action: Mapping[str, Any]) -> Avoidance:
    action_id, subject = _names([action["action_id"], action["subject"]])
    return Avoidance(action_id, subject, action["agent"], _seconds(action["expires_at"]), bool(action["is_drill"]))


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _terms(contract: Mapping[str, Any]) -> Terms:
    def objects(key: str) -> dict[str, tuple[str, ...]]:
        return {argument: _names(patterns) for argument, patterns in contract.get(key, {}).items()}

    return Terms(
        _seconds(contract["starts_at"]),
        _names(contract["allowed_tools"]) if "allowed_tools" in contract else None,
        _names(contract.get("forbidden_tools", [])),
        _names(contract.get("confirm_tools", [])),
        objects("allowed_objects"),
        objects("forbidden_objects"),
        float(contract.get("max_task_tool_calls", math.inf)),
    )


def _names(names: Any) -> tuple[str, ...]:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("not a list of names")
    return tuple(names)
