"""Puts each subagent's steps under the call that started it. Many logs keep them apart, with no link but their text."""

import re
from collections.abc import Sequence

import polars as pl

from audit_assets.formats.values import parsed
from audit_assets.tables.expressions import is_kind, tag_value
from audit_assets.tables.vocabulary import Kind
from audit_assets.wording import Row

may_start_one = is_kind(Kind.TOOL_CALL) & pl.col("name").str.contains("(?i)agent|task|delegat|spawn")
"""The calls whose text `nested` needs. It also needs that of each subagent's first step."""

_AN_ID = re.compile(r"[0-9a-f-]{7,}|sidechain|subagent")
_PROMPT_START = 200


def with_runs(events: pl.DataFrame) -> pl.DataFrame:
    """`run` tells one subagent from another, since several may have one name."""
    own_id = tag_value(events["tags"], "subagent_id")
    return events.with_columns(run=pl.when(pl.col("subagent").is_not_null()).then(pl.coalesce(own_id, "subagent")))


def nested(events: pl.DataFrame, with_text: pl.DataFrame) -> pl.DataFrame:
    """With new parents, and with `starts`: the name of the subagent whose steps are under this one.

    A subagent that no call can be shown to have started is gathered under its own first step.
    """
    is_loose = pl.col("run").is_not_null() & ~pl.col("parent_id").is_in(events["event_id"].implode()).fill_null(False)
    texts = {row["event_id"]: row for row in with_text.to_dicts()}
    calls = [texts[event_id] for event_id in events.filter(may_start_one)["event_id"] if event_id in texts]
    parents: dict[str, str] = {}
    names: dict[str, str] = {}
    for first in events.filter(is_loose).unique("run", keep="first", maintain_order=True).to_dicts():
        free = [call for call in calls if call["event_id"] not in names and call["run"] != first["run"]]
        call = _starter(texts.get(first["event_id"], first), free)
        parents[first["run"]] = (call or first)["event_id"]
        names[parents[first["run"]]] = _name(first["subagent"], call)
    parent = pl.col("run").replace_strict(parents, default=None, return_dtype=pl.String)
    starts = pl.col("event_id").replace_strict(names, default=None, return_dtype=pl.String)
    # In a trace, a subagent already lies under its caller.
    is_first = pl.col("run").is_first_distinct() & ~pl.col("run").is_in(list(parents))
    return events.with_columns(
        subagent=pl.coalesce(parent.replace_strict(names, default=None, return_dtype=pl.String), "subagent"),
        parent_id=pl.when(is_loose & (parent != pl.col("event_id"))).then(parent).otherwise("parent_id"),
        starts=pl.coalesce(starts, pl.when(is_first).then("subagent")),
    )


def _starter(first: Row, calls: Sequence[Row]) -> Row | None:
    """The call whose result names the subagent, else that gave it its prompt, else the only one then running."""
    earlier = [call for call in calls if call["seq"] < first["seq"]]
    prompt = (first.get("input") or "")[:_PROMPT_START]
    naming = [call for call in earlier if _AN_ID.fullmatch(first["run"]) and first["run"] in (call["output"] or "")]
    prompting = [call for call in earlier if prompt and any(it.startswith(prompt) for it in _arguments(call).values())]
    running = [call for call in earlier if first["ts"] and call["ended_at"] and first["ts"] <= call["ended_at"]]
    return next(iter(naming or prompting[::-1] or (running if len(running) == 1 else ())), None)


def _arguments(call: Row | None) -> dict[str, str]:
    given = call and parsed(call["input"])
    return {key: it for key, it in given.items() if isinstance(it, str)} if isinstance(given, dict) else {}


def _name(logged: str, call: Row | None) -> str:
    """The log may know it only by an id, or by a type that many share. The call tells them apart."""
    given = _arguments(call)
    kind = given.get("subagent_type") if _AN_ID.fullmatch(logged) else logged
    return given.get("name") or ": ".join(filter(None, [kind, given.get("description")])) or logged
