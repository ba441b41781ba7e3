"""Which failures should the next release be tried on?"""

from collections.abc import Iterator, Sequence
from functools import cache

import polars as pl
from msgspec.structs import replace

from audit_assets.errors import unknown_name
from audit_assets.gate.case_choice import as_labelled, candidates, requests
from audit_assets.gate.case_results import attempts_at, case_frame
from audit_assets.gate.case_sets import case_id, extended, names_of, new_case, versioned
from audit_assets.gate.cases import Case
from audit_assets.gate.pairing import named_tasks
from audit_assets.gate.schemas import declared_schemas
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.queries.cases_tools import stale_tools, toolbox
from audit_assets.queries.scope import Scope
from audit_assets.queries.sessions import rows_of
from audit_assets.review.labels import consensus, failure_notes
from audit_assets.tables.columns import TASK_KEY
from audit_assets.tables.labels import LABELS

_OF_A_SESSION = ("session_id", "date", "started_at", "agent", "agent_version")
_OF_A_TASK = (*_OF_A_SESSION, "task_number", "task_id", "case_hash", "task_kind", "outcome", "thumbs_down")


def export_cases(
    scope: Scope, before: Sequence[Case], must_pass: Sequence[str], held_out_share: float, is_adversarial: bool
) -> list[Case]:
    """The set `before`, with the scope's failures and thumbs-downs that it lacks."""
    lake = scope.lake
    tasks = scope.rows("tasks").select(_OF_A_TASK).collect().with_columns(is_candidate=True)
    reruns = attempts_at(case_frame(before, {}), tasks)
    asked = requests(rows_of(lake, "events", tasks), rows_of(lake, "payloads", tasks))
    labels = read_annotations(lake.store, LABELS)
    said = consensus(labels).join(failure_notes(labels), on="session_id", how="left")
    tasks = as_labelled(named_tasks(tasks).join(asked, on=TASK_KEY, how="left"), said)
    found = candidates(tasks.join(reruns, on=TASK_KEY, how="anti"), must_pass)
    ids = [case_id(row) for row in found.select("agent", "request").to_dicts()]
    found = found.with_columns(case_id=pl.Series(ids, dtype=pl.String))
    cases = [*before, *_new_cases(lake, found.filter(_is_new(before)), held_out_share)]

    # A session that is named may be one more attempt at a case that the set has.
    attempts = pl.concat(
        [
            reruns.select("case_id", "session_id"),
            found.select("case_id", session_id="session_ids").explode("session_id"),
        ]
    )
    known = {*attempts["session_id"], *(name for case in cases for name in names_of(case))}
    for name in must_pass:
        if name not in known:
            hint = "Give the id of a case, a session or a task, or the kind of task of some case."
            raise unknown_name("case", name, (), otherwise=hint)
    named = {*must_pass, *attempts.filter(pl.col("session_id").is_in(must_pass))["case_id"]}
    cases = extended(cases, named, is_adversarial)

    current = _of_latest_versions(lake)
    agents = set(current["agent"])
    stale = stale_tools([case for case in cases if case.agent in agents], lake, current)
    cases = [replace(case, stale_tools=stale.get(case.case_id, case.stale_tools)) for case in cases]
    return versioned(cases, before)


def _is_new(before: Sequence[Case]) -> pl.Expr:
    """A request is known by its text. Once that has expired, only its sessions show that the set has it."""
    has_text = (pl.col("messages").list.len() > 0) | pl.any_horizontal(pl.col("goal", "task_id").is_not_null())
    exported = [session for case in before for session in case.session_ids]
    was_exported = pl.col("session_ids").list.eval(pl.element().is_in(exported)).list.any()
    return ~pl.col("case_id").is_in([case.case_id for case in before]) & (has_text.fill_null(False) | ~was_exported)


def _new_cases(lake: Lake, chosen: pl.DataFrame, held_out_share: float) -> Iterator[Case]:
    """A tool's schema is as the session defined it, else as that version's calls showed it on that day."""
    called = rows_of(lake, "tool_calls", chosen).group_by(TASK_KEY).agg(tools=pl.col("tool").drop_nulls().unique())
    defined = (
        rows_of(lake, "payloads", chosen)
        .select("session_id", "tool_definitions")
        .drop_nulls()
        .group_by("session_id")
        .agg(pl.col("tool_definitions").unique().sort())
    )
    chosen = chosen.join(called.collect(), on=TASK_KEY, how="left").join(defined.collect(), on="session_id", how="left")
    declared = cache(declared_schemas)
    release_day = ["date", "agent", "agent_version"]
    for rows in chosen.sort(*release_day, "case_id").partition_by(release_day):
        peers = lake.scan("sessions", rows["date"].head(1)).select(_OF_A_SESSION).collect()
        inferred = toolbox(lake, peers.join(rows, on=release_day, how="semi", nulls_equal=True)).inferred
        for row in rows.to_dicts():
            yield new_case(row, {**inferred, **declared(tuple(row["tool_definitions"] or ()))}, held_out_share)


def _of_latest_versions(lake: Lake) -> pl.DataFrame:
    """The sessions of each agent's newest version, whatever the days that were asked for."""
    sessions = lake.scan("sessions").select(_OF_A_SESSION).sort("date", "started_at", "session_id").collect()
    newest = pl.col("agent_version").unique(maintain_order=True).last().over("agent")
    return sessions.filter(pl.col("agent_version").eq_missing(newest))
