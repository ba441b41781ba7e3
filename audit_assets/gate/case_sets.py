"""Brings an evaluation set up to date. A case is never removed, and what a person changed in one stays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from audit_assets.gate.cases import Case, ToolSchema, is_drawn, set_version, short_id
from audit_assets.gate.variants import variants
from audit_assets.readers.values import parsed

_AS_LOGGED = (
    "agent",
    "agent_version",
    "task_id",
    "case_hash",
    "task_kind",
    "goal",
    "reason",
    "feedback",
    "session_ids",
)


def case_id(candidate: Mapping[str, Any]) -> str:
    return f"case-{short_id(candidate['agent'], candidate['request'])}"


def new_case(candidate: Mapping[str, Any], tools: Mapping[str, ToolSchema], held_out_share: float) -> Case:
    """From a row of `candidates`, and the `tools` on offer. A task that called none might have needed any."""
    expected = parsed(candidate["reference_actions"])
    actions = expected if isinstance(expected, list) else []
    used = {*(candidate["tools"] or ()), *(str(action.get("name")) for action in actions if isinstance(action, dict))}
    case = Case(
        case_id(candidate),
        **{name: candidate[name] for name in _AS_LOGGED},
        messages=candidate["messages"] or [],
        expected=expected,
        is_known_broken=candidate["is_known_broken"],
        is_held_out=is_drawn(case_id(candidate), held_out_share),
        tool_schemas={
            name: schema
            for name, schema in sorted(tools.items())
            if name in used or (not used and schema.source == "declared")
        },
    )
    return _promoted(case) if candidate["is_must_pass"] else case


def names_of(case: Case) -> set[str | None]:
    """What a person may call it by. A variant has only its own id."""
    return {case.case_id} if case.variant else {case.case_id, case.task_id, case.task_kind, *case.session_ids}


def extended(cases: Sequence[Case], must_pass: Collection[str], is_adversarial: bool) -> list[Case]:
    found = {case.case_id: _promoted(case) if names_of(case).intersection(must_pass) else case for case in cases}
    if is_adversarial:
        for case in [case for case in found.values() if not case.variant and (case.messages or case.goal)]:
            for variant in variants(case):
                found.setdefault(variant.case_id, variant)
    return list(found.values())


def versioned(cases: Sequence[Case], before: Sequence[Case]) -> list[Case]:
    """The version goes up by one if anything has changed."""
    if list(cases) == list(before):
        return list(before)
    version = set_version(before) + 1
    return [replace(case, set_version=version) for case in cases]


def _promoted(case: Case) -> Case:
    """The gate has to name a must-pass case that fails, so none is held out."""
    return replace(case, is_must_pass=True, is_known_broken=False, is_held_out=False)
