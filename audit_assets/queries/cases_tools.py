"""What the logs show of an agent's tools."""

from collections.abc import Sequence

import polars as pl

from audit_assets.gate.cases import Case
from audit_assets.gate.schemas import Toolbox, declared_schemas, inferred_schemas
from audit_assets.lake.lake import Lake
from audit_assets.queries.sessions import rows_of
from audit_assets.tables.expressions import is_ok

_CALLS_READ = 200


def toolbox(lake: Lake, sessions: pl.DataFrame) -> Toolbox:
    """The tools of these sessions: each as last defined, and as its latest calls show it."""
    texts = rows_of(lake, "payloads", sessions)
    definitions = (
        texts.select("session_id", "tool_definitions")
        .drop_nulls()
        .join(sessions.lazy().select("session_id", "date", "started_at"), on="session_id")
        .group_by("tool_definitions")
        .agg(pl.col("date", "started_at").max())
        .sort("date", "started_at", "tool_definitions")
    )
    latest = (
        rows_of(lake, "tool_calls", sessions)
        .filter(is_ok, pl.col("tool").is_not_null())
        .filter(pl.col("date") == pl.col("date").max().over("tool"))
        .sort("ts", "event_id")
        .group_by("tool")
        .tail(_CALLS_READ)
    )
    calls = latest.join(texts.select("event_id", "input"), on="event_id").select("tool", "input")
    return Toolbox(
        declared_schemas(definitions.collect()["tool_definitions"]), inferred_schemas(calls.collect().rows())
    )


def stale_tools(cases: Sequence[Case], lake: Lake, sessions: pl.DataFrame) -> dict[str, list[str]]:
    """For each case, the tools that are not in these sessions what it assumed."""
    now = {
        agent: toolbox(lake, sessions if agent is None else sessions.filter(agent=agent))
        for agent in {case.agent for case in cases if case.tool_schemas}
    }
    return {case.case_id: now[case.agent].stale(case.tool_schemas) for case in cases if case.tool_schemas}
