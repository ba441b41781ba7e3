"""Writes `standing.json`: all that a runtime needs to hold an agent to its contract and standing."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from audit_assets.alerting.responses import with_status
from audit_assets.config import Settings
from audit_assets.config.contracts import Contract, in_order
from audit_assets.errors import AuditError
from audit_assets.governance.contracts import stored_contracts
from audit_assets.governance.standing import Standing, standings
from audit_assets.lake.alert_state import logged_alerts
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.lake.standing_state import STANDING_FILE, read_changes
from audit_assets.recorder.standing import FORMAT_VERSION
from audit_assets.recorder.terms import AUTONOMOUS
from audit_assets.rules.effects import is_write
from audit_assets.tables.alerts import ALERT_RESPONSES
from audit_assets.tables.vocabulary import NONE, Kind

_MOST_WRITES = 3


def publish_standing(lake: Lake, settings: Settings) -> None:
    """It needs no lock. A run and a decision may write at once, so each looks again after it has written."""
    for writes_left in reversed(range(_MOST_WRITES)):
        content = msgspec.json.format(msgspec.json.encode(_document(lake, settings), order="sorted")) + b"\n"
        if lake.store.read(STANDING_FILE) == content:
            return
        try:
            lake.store.write(STANDING_FILE, content)
        except AuditError:
            # A run that starts or ends discards every draft, those of others too.
            if lake.store.is_writer or not writes_left:
                raise


def _document(lake: Lake, settings: Settings) -> dict[str, Any]:
    contracts, current, alerted = stored_contracts(settings), standings(read_changes(lake.store)), _alerted(lake)
    # A runtime knows its agent by the name in the settings, not by a pseudonym.
    names = {stored.agent: own.agent for stored, own in zip(contracts, in_order(settings.contracts), strict=True)}
    agents = {
        names.get(agent, agent): {
            **_standing(current[agent]),
            "has_open_alert": agent in alerted,
            "contracts": _from_today(lake, [each for each in contracts if each.agent == agent]),
            "read_only_tools": _read_only_tools(lake, settings) if _is_demoted(current[agent]) else [],
        }
        for agent in {*names, *current, *alerted}
    }
    return {"format_version": FORMAT_VERSION, "task_kind_tag": settings.support.task_kind_tag, "agents": agents}


def _standing(standing: Standing) -> dict[str, Any]:
    kinds = {kind: standing.of(kind) for kind in (*standing.by_kind, NONE)} if standing.by_kind else {}
    return {
        "standing": standing.general.standing,
        "reason": standing.general.reason,
        "task_kinds": {kind: {"standing": state.standing, "reason": state.reason} for kind, state in kinds.items()},
    }


def _is_demoted(standing: Standing) -> bool:
    return standing.of(None).standing != AUTONOMOUS


def _alerted(lake: Lake) -> set[str]:
    alerts = logged_alerts(lake).filter(pl.col("ended_at").is_null())
    if alerts.is_empty():
        return set()
    active = with_status(alerts, read_annotations(lake.store, ALERT_RESPONSES), datetime.now(UTC)).filter("is_active")
    return set(active["agents"].explode().drop_nulls())


def _from_today(lake: Lake, contracts: Sequence[Contract]) -> list[dict[str, Any]]:
    """The one in force and those to come, so that a new one begins on time with no run."""
    begun = sum(each.since <= lake.today() for each in contracts)
    return [
        {"starts_at": datetime.combine(each.since, time.min, ZoneInfo(lake.timezone)).isoformat(), **each.terms}
        for each in contracts[max(begun - 1, 0) :]
    ]


def _read_only_tools(lake: Lake, settings: Settings) -> list[str]:
    """Of the tools that are known. The guard takes any other for a write."""
    seen = lake.scan("call_health").filter(kind=Kind.TOOL_CALL.value).select(pl.col("name").drop_nulls().unique())
    listed = (name for each in settings.contracts for name in each.allowed_tools or () if "*" not in name)
    known = {*seen.collect()["name"], *settings.tools, *listed}
    return sorted(name for name in known if not is_write(name, settings.tools))
