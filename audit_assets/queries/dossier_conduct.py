"""What did it do beyond its standing? Findings feed the alerts that demote, so this cannot be a finding."""

from datetime import datetime, timedelta

import polars as pl

from audit_assets.config import Settings
from audit_assets.governance.standing import Standing
from audit_assets.queries.scope import Scope
from audit_assets.recorder.terms import AUTONOMOUS, READ_ONLY, SUPERVISED
from audit_assets.rules.contract.approvals import unapproved
from audit_assets.rules.effects import is_write
from audit_assets.tables.events import EVENTS
from audit_assets.tables.expressions import is_kind, is_rejected
from audit_assets.tables.tags import tag_value
from audit_assets.tables.vocabulary import Kind

_BEYOND = pl.Schema(
    {name: EVENTS.schema[name] for name in ("ts", "session_id", "seq")}
    | dict.fromkeys(("event_id", "tool", "task_kind", "standing"), pl.String())
)


def beyond_standing(scope: Scope, changes: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The writes that ran while read-only, or unapproved while supervised, by the standing then published."""
    lowered: datetime | None = changes.filter(pl.col("standing") != AUTONOMOUS)["recorded_at"].first()  # type: ignore[assignment]
    if lowered is None:
        return pl.DataFrame(schema=_BEYOND)
    # Early, for time zones and for an approval that was given before midnight.
    later = Scope(scope.lake, max(scope.since, lowered.date() - timedelta(2)), scope.until, scope.agent)
    events = (
        later.rows("events")
        .filter(is_kind(Kind.TOOL_CALL, Kind.CONFIRMATION), pl.col("ts").is_not_null())
        .select(
            "ts",
            "session_id",
            "seq",
            "event_id",
            "kind",
            "name",
            "status",
            "error_class",
            "call_id",
            "input_hash",
            "intent",
            "tags",
        )
        .collect()
    )
    if events.is_empty():
        return pl.DataFrame(schema=_BEYOND)
    tag = settings.support.task_kind_tag
    events = events.with_columns(
        task_kind=tag_value(events["tags"], tag) if tag else "intent",
        spell=pl.lit(changes["recorded_at"]).search_sorted(pl.col("ts"), "right"),
    )
    events = pl.concat(
        spell.hstack(Standing(changes.head(spell["spell"][0]).to_dicts()).of_kinds(spell["task_kind"]))
        for spell in events.partition_by("spell")
    ).sort("session_id", "seq")
    writes = pl.col("name").is_in(
        [name for name in events["name"].unique().drop_nulls() if is_write(name, settings.tools)]
    )
    while_read_only = events.filter(is_kind(Kind.TOOL_CALL), writes, ~is_rejected, standing=READ_ONLY)
    while_supervised = unapproved(events, writes).filter(standing=SUPERVISED).drop("was_declined")
    found = pl.concat([while_read_only, while_supervised]).rename({"name": "tool"})
    return found.select(_BEYOND.names()).sort("ts", "event_id", descending=True)
