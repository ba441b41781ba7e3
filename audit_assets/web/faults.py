"""What went wrong in a session, in the log's own words."""

from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from audit_assets.findings.plans import actions_in
from audit_assets.findings.references import are_same
from audit_assets.findings.steps import HISTORY_DAYS
from audit_assets.findings.tables import is_fault
from audit_assets.lake.lake import Lake
from audit_assets.masking.masker import Masker
from audit_assets.sessions.questions import rows_of
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind
from audit_assets.web import text
from audit_assets.web.reading import masked_texts
from audit_assets.wording import Row


class Call(NamedTuple):
    name: str | None
    arguments: str


def troubles(events: pl.DataFrame, findings: pl.DataFrame) -> pl.DataFrame:
    """The steps that failed or have faults, in order. A finding that is only about cost is no trouble."""
    faulty = findings.filter(is_fault)["event_id"].implode()
    return events.filter(pl.col("is_failed") | pl.col("event_id").is_in(faulty)).sort("seq")


def with_messages(lake: Lake, steps: pl.DataFrame, masker: Masker) -> list[dict[str, Any]]:
    """A failed step's `message` is the telling line of its error, or where the log has none, of its result."""
    rows = masked_texts(lake, steps, masker).to_dicts()
    for row in rows:
        said = row["is_failed"] and (row["error"] or row["output"])
        row["message"] = text.telling_line(said) if said else row["template"]
    return rows


def expected_and_actual(
    lake: Lake, events: pl.DataFrame, audit: Row, masker: Masker
) -> tuple[Call, Call | None] | None:
    """At a first fault: the call that the reference or a successful run has and this run lacks, and the one it made."""
    if (fault := events.filter("is_first_fault")).is_empty():
        return None
    same_task = events.filter(pl.col("task_number").eq_missing(fault["task_number"][0]))
    listed = rows_of(lake, "payloads", fault).drop_nulls("reference_actions").select("event_id").collect()
    holders = same_task.join(listed, on="event_id", how="semi").head(1)
    wanted = _stated(lake, holders, masker) if len(holders) else _of_a_success(lake, audit, masker)
    if not wanted:
        return None
    is_alike = is_kind(Kind.TOOL_CALL) & pl.col("name").is_in([call.name for call in wanted])
    made = masked_texts(lake, same_task.filter(is_alike | pl.col("is_first_fault")), masker).to_dicts()
    done = [step for step in made if step["kind"] == Kind.TOOL_CALL and not step["is_failed"]]
    undone = [
        call
        for call in wanted
        if not any(
            step["name"] == call.name and are_same(step["input"] or call.arguments, call.arguments) for step in done
        )
    ]
    [step] = (step for step in made if step["is_first_fault"])
    # Of the actions left undone, only one of the same tool, or one that the evidence names, belongs to this fault.
    same_tool = [call for call in undone if call.name == step["name"]]
    named = [call for call in undone if not len(holders) or str(call.name) in (audit["evidence"] or "")]
    if not (expected := next(iter(same_tool or named), None)):
        return None
    actual = Call(step["name"], text.laid_out(step["input"] or "")) if step["kind"] == Kind.TOOL_CALL else None
    return Call(expected.name, text.laid_out(expected.arguments)), actual


def _stated(lake: Lake, holder: pl.DataFrame, masker: Masker) -> list[Call]:
    actions = actions_in(masked_texts(lake, holder, masker)["reference_actions"].item())
    return [Call(name, arguments) for name, arguments in actions if name and arguments]


def _of_a_success(lake: Lake, audit: Row, masker: Masker) -> list[Call]:
    if not audit["first_fault_reference_event_id"]:
        return []
    calls = lake.scan("tool_calls", [audit["date"] - timedelta(back) for back in range(HISTORY_DAYS + 1)])
    call = calls.filter(event_id=audit["first_fault_reference_event_id"]).select(
        "date", "session_id", "event_id", name="tool", kind=pl.lit(Kind.TOOL_CALL.value)
    )
    found = masked_texts(lake, call.collect(), masker).drop_nulls("input")
    return [Call(*row) for row in found.select("name", "input").iter_rows()]
