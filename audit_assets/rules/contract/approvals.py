"""Pairs calls with the approvals that people gave."""

from collections import defaultdict

import polars as pl

from audit_assets.recorder.terms import Approvals
from audit_assets.tables.expressions import is_kind, is_ok, is_rejected
from audit_assets.tables.vocabulary import Kind


def unapproved(events: pl.DataFrame, needs_approval: pl.Expr) -> pl.DataFrame:
    """The tool calls that needed one, and ran without, each with `was_declined`. `events` are in order."""
    is_answer = is_kind(Kind.CONFIRMATION) & pl.col("status").is_not_null()
    is_call = is_kind(Kind.TOOL_CALL) & needs_approval & ~is_rejected
    rows = events.filter(is_answer | is_call).with_row_index("place")
    # Only where a person answered, so this loop is as short as people's work is.
    answered = rows.filter(is_answer.any().over("session_id")).select(
        "place", "session_id", "name", "call_id", "input_hash", is_answer=is_answer, is_yes=is_ok
    )
    sessions: defaultdict[str, Approvals] = defaultdict(Approvals)
    approved, declined = [], []
    for place, session, tool, call_id, input_hash, is_an_answer, is_yes in answered.iter_rows():
        if is_an_answer:
            sessions[session].answer(tool, input_hash or call_id, is_yes)
        elif sessions[session].use(tool, (input_hash, call_id)):
            approved.append(place)
        elif sessions[session].was_declined(tool, (input_hash, call_id)):
            declined.append(place)
    place = pl.col("place")
    return rows.filter(is_call, ~place.is_in(approved)).with_columns(was_declined=place.is_in(declined)).drop("place")
