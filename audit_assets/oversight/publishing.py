"""Writes `standing.json`, which holds an agent to its contract and standing, after a run or a person's decision."""

from collections.abc import Sequence
from copy import deepcopy
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from audit_assets.alerts.actions import Row, in_force
from audit_assets.alerts.responses import with_status
from audit_assets.alerts.state import Alert, close, logged_alerts
from audit_assets.alerts.tables import ALERT_RESPONSES, STANDING
from audit_assets.common.contract_terms import AUTONOMOUS, FORMAT_VERSION, STANDINGS
from audit_assets.config import Settings
from audit_assets.config.contracts import Contract, in_order
from audit_assets.engine.settings import remembered
from audit_assets.errors import AuditError, unknown_name
from audit_assets.findings.contracts import stored_contracts
from audit_assets.findings.effects import is_write
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.oversight.standing import STANDING_FILE, Standing, read_changes, standings
from audit_assets.oversight.tables import STANDING_DECISIONS
from audit_assets.privacy.annotating import record
from audit_assets.tables.expressions import start_of_day
from audit_assets.tables.vocabulary import NONE, Kind

_MOST_WRITES = 3
_OF_AN_ACTION = (
    "action_id",
    "action",
    "subject",
    "agent",
    "standing",
    "rule",
    "alert_id",
    "cause",
    "is_drill",
    "expires_at",
)


# A time further ahead comes from a wrong clock, and must not excuse all that happens until then.
_CLOCK_SLACK = timedelta(minutes=15)


def publish_standing(lake: Lake, settings: Settings) -> None:
    """It needs no lock. A run and a decision may write at once, so each looks again after it has written."""
    for writes_left in reversed(range(_MOST_WRITES)):
        content = msgspec.json.format(msgspec.json.encode(_document(lake, settings), order="sorted")) + b"\n"
        if lake.store.read(STANDING_FILE) == content:
            return
        try:
            lake.store.write(STANDING_FILE, content)
        except AuditError:
            # A run that starts or ends discards every temporary file, those of others too.
            if lake.store.is_writer or not writes_left:
                raise


def _document(lake: Lake, settings: Settings) -> dict[str, Any]:
    contracts, current, now = stored_contracts(settings), standings(read_changes(lake.store)), datetime.now(UTC)
    unended = logged_alerts(lake).filter(pl.col("ended_at").is_null())
    responses = read_annotations(lake.store, ALERT_RESPONSES) if len(unended) else ALERT_RESPONSES.schema.to_frame()
    active = with_status(unended, responses, now).filter("is_active")
    alerted, actions = set(active["agents"].explode().drop_nulls()), in_force(lake, active, settings.alerts, now)
    lowerings = actions.filter(action=STANDING).sort("expires_at", "action_id")
    lowered = set(lowerings["agent"])
    # A runtime knows its agent by the name in the settings, not by a pseudonym.
    names = {stored.agent: own.agent for stored, own in zip(contracts, in_order(settings.contracts), strict=True)}
    agents = {
        names.get(agent, agent): {
            **_lowered(current[agent], lowerings.filter(agent=agent).to_dicts()),
            "has_open_alert": agent in alerted,
            "contracts": _from_today(lake, [each for each in contracts if each.agent == agent]),
            "read_only_tools": _read_only_tools(lake, settings)
            if agent in lowered or _is_demoted(current[agent])
            else [],
        }
        for agent in {*names, *current, *alerted, *lowered}
    }
    published = actions.select(_OF_AN_ACTION).with_columns(pl.col("agent").replace(names)).to_dicts()
    tag = settings.support.task_kind_tag
    return {"format_version": FORMAT_VERSION, "task_kind_tag": tag, "agents": agents, "actions": published}


def _lowered(standing: Standing, actions: Sequence[Row]) -> dict[str, Any]:
    """`actions` are in the order that they lapse. What holds after each is stated too, in case no run comes."""
    if not actions:
        return _standing(standing)
    now = deepcopy(standing)
    now.lower(actions)
    afterwards = {"starts_at": actions[0]["expires_at"], **_lowered(standing, actions[1:])}
    return _standing(now) | {"afterwards": afterwards}


def _standing(standing: Standing) -> dict[str, Any]:
    kinds = {kind: standing.of(kind) for kind in (*standing.by_kind, NONE)} if standing.by_kind else {}
    return {
        "standing": standing.general.standing,
        "reason": standing.general.reason,
        "task_kinds": {kind: {"standing": state.standing, "reason": state.reason} for kind, state in kinds.items()},
    }


def _is_demoted(standing: Standing) -> bool:
    return standing.of(None).standing != AUTONOMOUS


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


def decide(
    lake: Lake,
    settings: Settings,
    agent: str,
    standing: str,
    note: str,
    task_kind: str | None = None,
    by: str | None = None,
) -> pl.DataFrame:
    """Record it, and publish it at once. With no `task_kind` it is for all. `agent` is as the lake has it."""
    if (word := standing.strip().lower().replace("-", "_")) not in STANDINGS:
        raise unknown_name("standing", standing, STANDINGS)
    if not note.strip():
        raise AuditError("A decision needs a reason. Give it with --note.")
    # Contracts take effect by a run, not by an edit that happens to be in the file.
    last_run = remembered(lake, settings)
    support = lake.scan("support").select("agent", pl.col("task_kind").fill_null(NONE)).unique()
    known = pl.concat([support.collect(), read_changes(lake.store).select("agent", "task_kind")])
    agents = {*known["agent"].drop_nulls(), *(each.agent for each in stored_contracts(last_run))}
    if agent not in agents:
        raise unknown_name("agent", agent, agents)
    if task_kind is not None and task_kind not in (kinds := set(known.filter(agent=agent)["task_kind"].drop_nulls())):
        raise unknown_name("kind of task", task_kind, kinds)
    row = {"agent": agent, "task_kind": task_kind, "standing": word, "note": note}
    recorded = record(lake, settings, STANDING_DECISIONS, [row | _settled(lake, agent)], by)
    publish_standing(lake, last_run)
    return recorded


def _settled(lake: Lake, agent: str) -> dict[str, object]:
    """What the lake could have told the person about."""
    worked = lake.scan("tasks").filter(agent=agent).select(at=pl.coalesce("ended_at", start_of_day(lake.timezone)))
    p0s = lake.scan("alerts").filter(pl.col("agents").list.contains(pl.lit(agent)), level="P0")
    moments = pl.concat([worked, p0s.select(at="fired_at")]).filter(pl.col("at") <= datetime.now(UTC) + _CLOCK_SLACK)
    return {"settled_through": moments.max().collect().item(), "settled_topics": sorted(set(p0s.collect()["topic"]))}


def close_alert(
    lake: Lake, settings: Settings, alert: Alert, conclusion: str, note: str | None = None, by: str | None = None
) -> pl.DataFrame:
    """Its actions end at once, and so does the detail that recorders keep for it."""
    recorded = close(lake, settings, alert, conclusion, note, by)
    publish_standing(lake, remembered(lake, settings))
    return recorded
