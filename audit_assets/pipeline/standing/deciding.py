"""A person's decision on an agent's standing, from the commands and the pages alike. It needs no lock."""

from datetime import UTC, datetime, timedelta

import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError, unknown_name
from audit_assets.governance.contracts import stored_contracts
from audit_assets.lake.lake import Lake
from audit_assets.lake.standing_state import read_changes
from audit_assets.pipeline.annotating import record
from audit_assets.pipeline.remembered import remembered
from audit_assets.pipeline.standing.published import publish_standing
from audit_assets.recorder.terms import STANDINGS
from audit_assets.tables.dossiers import STANDING_DECISIONS
from audit_assets.tables.expressions import start_of_day
from audit_assets.tables.vocabulary import NONE

# A time further ahead comes from a wrong clock, and must not excuse all that happens until then.
_CLOCK_SLACK = timedelta(minutes=15)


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
