"""Which sessions were there, and what happened in one?"""

from datetime import date

import polars as pl

from audit_assets.errors import AuditError, unknown_name
from audit_assets.lake.lake import Lake
from audit_assets.queries.scope import Answer, Scope
from audit_assets.tables.vocabulary import OUTCOMES

ORDERS = {
    "time": pl.col("started_at"),
    "cost": pl.col("cost_usd"),
    "failures": pl.col("failed_llm_calls") + pl.col("failed_tool_calls"),
    "duration": pl.col("active_s"),
}
_SUGGESTED_FROM = 5000


def sessions(scope: Scope, order: str, outcome: str | None, user: str | None) -> pl.LazyFrame:
    """The largest or latest first."""
    if order not in ORDERS:
        raise unknown_name("order", order, ORDERS)
    if outcome not in (None, *OUTCOMES):
        raise unknown_name("outcome", str(outcome), OUTCOMES)
    rows = scope.rows("sessions")
    for column, wanted in (("outcome", outcome), ("user_id", user)):
        rows = rows if wanted is None else rows.filter(pl.col(column) == wanted)
    return rows.sort(ORDERS[order], "date", "session_id", descending=[True, True, False], nulls_last=True)


def session(lake: Lake, name: str) -> Answer:
    """One session and its events with their text and cost. The start of its id will do."""
    summary = _find(lake, name)
    day, is_this = [summary["date"].item()], pl.col("session_id") == summary["session_id"].item()
    texts = _payloads(lake, day).filter(is_this).drop("date", "session_id", "agent", "kept_as")
    costs = pl.concat(
        lake.scan(table, day).filter(is_this).select("event_id", "cost_usd") for table in ("llm_calls", "tool_calls")
    )
    events = (
        lake.scan("events", day)
        .filter(is_this)
        .join(costs, on="event_id", how="left")
        .join(texts, on="event_id", how="left")
    )
    return {"summary": summary, "events": events.sort("seq").collect()}


def _payloads(lake: Lake, days: list[date]) -> pl.LazyFrame:
    """None, to someone who may not read them or once a bucket's lifecycle rule has taken them."""
    try:
        return lake.scan("payloads", days)
    except AuditError:
        return lake.scan("payloads", [])


def _find(lake: Lake, name: str) -> pl.DataFrame:
    every = lake.scan("sessions")
    found = every.filter(pl.col("session_id").str.starts_with(name)).sort("session_id").head(3).collect()
    if found.is_empty():
        near = every.select("session_id").tail(_SUGGESTED_FROM).collect()["session_id"]
        raise unknown_name("session", name, near, otherwise="List them with `agent-audit sessions`.")
    if len(found) > 1 and found["session_id"][0] != name:
        raise AuditError(
            f"Several sessions start with '{name}', such as {found['session_id'][0]}. Give more of the id."
        )
    return found.head(1)
