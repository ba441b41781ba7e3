"""What a task should have done: its reference actions, or the plan that the agent made."""

from typing import Any

import polars as pl

from audit_assets.findings.steps import Steps
from audit_assets.formats.values import parsed, to_json
from audit_assets.tables.expressions import is_kind, with_items
from audit_assets.tables.vocabulary import Kind

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("kwargs", "arguments", "args", "parameters", "input")
# A plan may end with this, and no call stands for it.
_ANSWERING = "(?i)^(answer|respond|reply|response|final_answer|回答|回复)$"
# Arguments are compared down to here, well within Python's stack.
_DEEPEST = 50
_SCHEMA = pl.Schema({"place": pl.Int64, "name": pl.String, "arguments": pl.String})


def reference_actions(steps: Steps) -> pl.DataFrame:
    """A row for each action of each `task`: its `place`, `name` and `arguments`. A null name marks an empty list."""
    return _listed(steps, "reference_actions")


def planned_actions(steps: Steps) -> pl.DataFrame:
    """The same for each task's last plan, if it is made of names: prose cannot be matched with calls."""
    name = pl.col("name")
    actions = _listed(steps, "plan").filter(~name.str.contains(_ANSWERING))
    if actions.is_empty():
        return actions
    # `verify identity` stands for `verify_identity`, in a plan whose other steps were taken under such names.
    spelt = name.str.to_lowercase().str.replace_all(r"[\s_-]+", "_")
    done = steps.rows.filter(~is_kind(Kind.PLAN)).select("task", "name").unique().sort("name")
    done = done.select("task", spelt=spelt, done_as=name).unique(["task", "spelt"], keep="first")
    is_done = pl.col("done_as").is_not_null()

    def is_like_those_done(pattern: str) -> pl.Expr:
        return ~name.str.contains(pattern) | (name.str.contains(pattern) & is_done).any().over("task")

    return (
        actions.with_columns(spelt=spelt)
        .join(done, on=["task", "spelt"], how="left", maintain_order="left")
        .with_columns(is_name=is_like_those_done(r"\s") & is_like_those_done(r"\p{Han}"))
        .filter(pl.col("is_name").all().over("task"), is_done.any().over("task"))
        .with_columns(name=pl.coalesce("done_as", name))
        .select(actions.columns)
    )


def plan_similarity(steps: Steps) -> pl.DataFrame:
    """For each `session` that has a reference or a plan."""
    references = steps.shared(reference_actions)
    plans = steps.shared(planned_actions).join(references, on="task", how="anti")
    wanted = pl.concat([references, plans]).group_by("session").agg(wanted=pl.col("name").drop_nulls().unique())
    used = steps.tool_calls.join(wanted, on="session", how="semi").group_by("session").agg(used=pl.col("name").unique())
    names, tools = pl.col("wanted"), pl.col("used").fill_null([])
    either = names.list.set_union(tools).list.len()
    return wanted.join(used, on="session", how="left").select(
        "session",
        plan_similarity=pl.when(either > 0).then(names.list.set_intersection(tools).list.len() / either).otherwise(1.0),
    )


def canonical(arguments: Any) -> str:
    """Equal for two spellings of the same arguments. A list of plain values may be in any order."""
    return to_json(_normal(parsed(arguments), _DEEPEST))


def _normal(value: Any, depth: int) -> Any:
    if not depth:
        return None
    if isinstance(value, dict):
        return {key: _normal(each, depth - 1) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        is_plain = all(isinstance(each, str) for each in value)
        return sorted(value) if is_plain else [_normal(each, depth - 1) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _listed(steps: Steps, column: str) -> pl.DataFrame:
    lists = steps.rows.select("session", "task", listed_at="step", text=column).drop_nulls().unique("task", keep="last")
    actions = with_items(
        lists, "text", lambda text: ((n, *each) for n, each in enumerate(actions_in(text), 1)), _SCHEMA
    )
    return actions.sort("task", "place")


def actions_in(text: str) -> list[tuple[str | None, str | None]]:
    listed = parsed(text)
    listed = listed.get("steps") if isinstance(listed, dict) else listed
    if not isinstance(listed, list):
        return []
    # In tau2-bench some reference actions are the user's to take.
    actions = [_action(each) for each in listed if not (isinstance(each, dict) and each.get("requestor") == "user")]
    return actions or [(None, None)]


def _action(listed: Any) -> tuple[str | None, str | None]:
    if not isinstance(listed, dict):
        return None if listed is None or isinstance(listed, list) else str(listed), None
    name = next((listed[key] for key in _NAME_KEYS if isinstance(listed.get(key), str)), None)
    return name, next((canonical(listed[key]) for key in _ARGUMENT_KEYS if key in listed), None)
