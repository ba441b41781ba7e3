"""The page that replays one session, and the steps that it fetches."""

from collections import defaultdict
from functools import cached_property
from typing import Any, cast
from urllib.parse import quote

import polars as pl
from flask import Blueprint, Response, redirect, request
from werkzeug import Response as AnyResponse

from audit_assets import wording
from audit_assets.errors import AuditError, unknown_name
from audit_assets.findings.catalog import catalog
from audit_assets.findings.questions import with_reference
from audit_assets.findings.tables import COST_RULES
from audit_assets.oversight.agreement import session_labels
from audit_assets.oversight.labels import record_label
from audit_assets.privacy.annotating import as_recorded
from audit_assets.sessions.questions import events_of, find_session, is_plumbing, masked, rows_of, with_texts
from audit_assets.tables.expressions import is_failed, is_kind, tag_pairs
from audit_assets.tables.vocabulary import Kind
from audit_assets.web import faults, reading, replay, subagents, text
from audit_assets.web.charts import Chart, Mark, Point, Series
from audit_assets.web.links import QUEUE
from audit_assets.web.tables import MOST_ROWS
from audit_assets.web.visit import Visit, record_views
from audit_assets.wording import Row

pages = Blueprint("session", __name__)

_STEPS_ON_A_PAGE = {"tree": 1000, "turns": 100, "step": 1}
_CHARTED_STEPS = 400
_TROUBLES, _OUTLINED_TURNS = 4, 300
_NEAR_THE_WINDOW = 0.1
_SUMMED_UP = (Kind.USER_MESSAGE, Kind.SESSION_START, Kind.RESPONSE, Kind.PROGRESS, Kind.TOOL_CALL, Kind.THOUGHT)


class Session:
    """The one that a request names."""

    def __init__(self) -> None:
        # One session is shown whole, and the filter is only kept for the other pages.
        self.visit = visit = Visit()
        if not (name := visit.stored_id("id")):
            raise AuditError("Name a session with ?id=, or find one under Sessions.")
        self.lake, self.masker = visit.lake, visit.snapshot.masker
        self.summary = find_session(self.lake, name)
        self.about = self.summary.row(0, named=True)
        # The label on a random session tests the automatic outcome and the judge, which would sway it.
        self.is_blind = visit.arguments.get("review") == "random"
        self.findings = self.rows("findings").sort("seq", "rule")

    def rows(self, table: str) -> pl.DataFrame:
        return rows_of(self.lake, table, self.summary).collect()

    @cached_property
    def audit(self) -> dict[str, Any]:
        audits = with_reference(self.lake, self.rows("session_audits"), self.masker)
        return {} if self.is_blind else next(iter(self.visit.snapshot.masked_quotes(audits).to_dicts()), {})

    @cached_property
    def events(self) -> pl.DataFrame:
        return events_of(self.lake, self.summary).with_columns(
            is_failed=is_failed & ~is_kind(Kind.TASK_END),
            is_first_fault=pl.col("event_id").eq_missing(self.audit.get("first_fault_event_id")),
            is_plumbing=is_plumbing,
        )

    @cached_property
    def tree(self) -> pl.DataFrame:
        events = subagents.with_runs(self.events)
        has_any = events["run"].count() > 0
        is_read = subagents.may_start_one | (pl.col("run").is_not_null() & pl.col("run").is_first_distinct())
        texts = reading.masked_texts(self.lake, events.filter(is_read), self.masker) if has_any else events.clear()
        return replay.as_tree(subagents.nested(events, texts))

    @cached_property
    def context(self) -> dict[str, Any]:
        """What the card of any step needs."""
        remarks = {
            "findings": self.findings,
            "facts": self.rows("facts").sort("fact_number"),
            "labels": session_labels(self.lake, self.about["session_id"]),
            "rewrites": self.rows("cache_rewrites"),
        }
        [reader] = as_recorded(self.lake, self.visit.settings, [{}], self.visit.by)
        own = remarks["labels"].filter(pl.col("recorded_by").str.to_lowercase() == str(reader["recorded_by"]).lower())
        return {name: _by_event(self.visit.snapshot.masked_quotes(rows)) for name, rows in remarks.items()} | {
            "about": self.about,
            "audit": self.audit,
            "is_blind": self.is_blind,
            "own_notes": dict(own.select("event_id", "note").iter_rows()),
            "advice": {entry.name: entry.advice for entry in catalog(self.visit.settings)},
            "cost_rules": COST_RULES,
            "seq_of": dict(self.events.select("event_id", "seq").iter_rows()),
        }

    def cards(self, events: pl.DataFrame, is_alone: bool) -> list[dict[str, Any]]:
        """The only way that a session's text reaches a page unmasked."""
        # A model call with no text of its own has it on the span around it.
        wrappers = self.events.filter("is_plumbing", pl.col("event_id").is_in(events["parent_id"].implode()))
        read = with_texts(self.lake, pl.concat([events, wrappers], how="diagonal").unique("event_id", keep="first"))
        if self.visit.site.is_unmasked:
            record_views(self.visit, "session", read.filter(kept_as="full"))
        else:
            read = masked(read, self.masker)
        by_id = {row["event_id"]: row for row in read.to_dicts()}
        cards, heard = [by_id[event_id] for event_id in events["event_id"]], set()
        for card in cards:
            wrapper = by_id.get(card["parent_id"])
            if (
                card["kind"] == Kind.LLM_CALL
                and not (card["input"] or card["output"])
                and wrapper
                and wrapper["is_plumbing"]
            ):
                card |= {name: wrapper[name] for name in ("input", "output")}
            card["passages"] = text.main_passages(card, card["turn"] in heard)
            card["everything"] = text.all_passages(card) if is_alone else []
            if card["input"] and card["kind"] in (Kind.USER_MESSAGE, Kind.SESSION_START, *text.CONVERSATIONS):
                heard.add(card["turn"])
        return cards


@pages.get("/session")
def session() -> AnyResponse:
    it = Session()
    visit, events, id_ = it.visit, it.events, it.about["session_id"]
    view, step = visit.arguments.get("view", "tree"), visit.number("step")
    if view not in _STEPS_ON_A_PAGE:
        raise unknown_name("view", view, _STEPS_ON_A_PAGE)
    if "event" in visit.arguments:
        seq = events.filter(event_id=visit.arguments["event"])["seq"].first()
        return redirect(str(visit.links.session(id_, cast(int | None, seq))))

    size, ordered = _STEPS_ON_A_PAGE[view], it.tree if view == "tree" else it.tree.sort("seq")
    page = visit.number("page") or (ordered["seq"].index_of(step) or 0) // size + 1
    shown = ordered.slice((page - 1) * size, size)
    remarked = [event_id for name in ("findings", "facts", "labels") for event_id in it.context[name] if event_id]
    is_wanted = pl.col("event_id").is_in(remarked) | pl.col("seq").eq_missing(step) | pl.col("starts").is_not_null()
    shown = shown.with_columns(is_plumbing=is_plumbing & ~(pl.col("is_failed") | pl.col("is_first_fault") | is_wanted))
    telling = shown if shown["is_plumbing"].all() else shown.remove("is_plumbing")
    if view == "tree":
        telling = shown.filter(seq=step) if step in shown["seq"] else telling.head(1)

    troubles = faults.troubles(events, it.findings)
    listed = troubles.head(MOST_ROWS if visit.arguments.get("all") == "troubles" else _TROUBLES)
    turns = replay.turns(events).drop_nulls("turn").sort("turn")
    outlined = events.filter(pl.col("turn").is_in(turns["turn"].head(_OUTLINED_TURNS).implode()))
    return visit.page(
        "session.html",
        **it.context,
        verdicts=[] if it.is_blind else it.rows("verdicts").sort("criterion").to_dicts(),
        view=view,
        rows=_tree_rows(it, shown) if view == "tree" else [],
        steps=it.cards(telling, is_alone=view != "turns"),
        has_text=len(rows_of(it.lake, "payloads", it.summary).select("event_id").head(1).collect()),
        hidden=len(shown) - len(telling),
        page=page,
        pages=-(-len(events) // size),
        question=next(iter(reading.questions(it.lake, events, "session_id", it.masker).values()), None),
        answer=reading.last_answer(it.lake, events, it.masker),
        hits=_hits(it),
        troubles=faults.with_messages(it.lake, visit.snapshot.masked_quotes(listed), it.masker),
        trouble_count=len(troubles),
        calls=faults.expected_and_actual(it.lake, events, it.audit, it.masker),
        turns={row["turn"]: row for row in turns.to_dicts()},
        asked=reading.questions(it.lake, outlined, "turn", it.masker) if len(turns) > 1 else {},
        subagents=it.tree.drop_nulls("starts").sort(-pl.col("branch_cost_usd"), "seq", nulls_last=True).to_dicts(),
        time_by_kind=replay.time_by_kind(events).to_dicts(),
        **_charts(it),
        tags=tag_pairs(it.summary["tags"]).to_dicts(),
        first=next(iter(events.head(1).to_dicts()), None),
        trace_url=events["trace_url"].first(ignore_nulls=True),
    )


@pages.get("/step")
def step() -> Response:
    """One card, for the replay to put beside its tree."""
    it = Session()
    if (chosen := it.tree.filter(pl.col("seq").eq_missing(it.visit.number("step")))).is_empty():
        raise AuditError("The session has no such step.")
    return it.visit.page("step.html", **it.context, step=it.cards(chosen, is_alone=True)[0])


@pages.post("/label")
def label() -> AnyResponse:
    visit, form = Visit(), request.form
    session_id, step = form["session_id"], form.get("step") or None
    record_label(visit.lake, visit.settings, session_id, form["label"], step, form.get("note"), visit.by)
    if "review" not in visit.arguments or step:
        back = visit.links.session(session_id, form.get("seq", type=int), view=visit.arguments.get("view"))
        return redirect(str(back), 303)
    queue = visit.links.to("review", **{name: visit.arguments.get(name) for name in QUEUE if name != "review"})
    return redirect(f"{queue}#{quote(visit.arguments['review'])}-{quote(session_id)}", 303)


def _tree_rows(it: Session, shown: pl.DataFrame) -> list[dict[str, Any]]:
    """Each with the start of what it says."""
    said = reading.masked_texts(it.lake, shown.filter(is_kind(*_SUMMED_UP)), it.masker)
    gists = said.select(
        "event_id", gist=pl.coalesce("input", pl.when(~is_kind(Kind.TOOL_CALL)).then("output"), "thought")
    )
    gists = gists.with_columns(
        pl.col("gist").str.head(200).str.replace_all(r'^\{|"|\}$', "").str.replace_all(r"\s+|\\n", " ")
    )
    return replay.on_time_axis(shown).join(gists, on="event_id", how="left", maintain_order="left").to_dicts()


def _hits(it: Session) -> pl.DataFrame | None:
    asked, is_unmasked = it.visit.arguments, it.visit.site.is_unmasked
    if "text" not in asked:
        return None
    masker = None if is_unmasked else it.masker
    hits = reading.hits_in(it.lake, it.summary, asked["text"], asked.get("within", "steps"), masker)
    if is_unmasked:
        record_views(it.visit, "session", hits.filter("has_full_text"))
    return hits


def _charts(it: Session) -> dict[str, Any]:
    """The size of the context and the cost, by step."""

    def url(seq: int) -> str | None:
        return it.visit.links.session(it.about["session_id"], seq)

    def series(name: str, color: int, rows: pl.DataFrame, column: str, in_words: Any) -> Series:
        points = [Point(seq, value, in_words(value), url(seq)) for seq, value in rows.select("seq", column).iter_rows()]
        return Series(name, color, points, is_joined=name != "Subagents")

    marks = [
        Mark("rewrite", seq, seq, f"Cache rewritten at step {seq}: {row['cause'].replace('_', ' ')}", url(seq))
        for event_id, [row, *_] in it.context["rewrites"].items()
        if (seq := it.context["seq_of"].get(event_id))
    ]
    growth = replay.context_growth(it.events, it.visit.settings, _CHARTED_STEPS)
    fullest = replay.fullest_context(growth)
    # A subagent has a context of its own, so one line through both would zigzag.
    parts = {"Context": growth.filter(pl.col("subagent").is_null()), "Subagents": growth.drop_nulls("subagent")}
    sizes = [
        series(name, color, rows, "context_tokens", wording.count) for color, (name, rows) in enumerate(parts.items())
    ]
    # Under a far larger window, growth would be a flat line.
    if fullest and (fullest["share"] or 0) >= _NEAR_THE_WINDOW:
        sizes.append(series("Window", 7, growth.drop_nulls("window"), "window", wording.count))
    priced = it.events.drop_nulls("cost_usd")
    dearest = priced.top_k(_CHARTED_STEPS, by="cost_usd").sort("seq")
    costs = [
        series("Cost" if len(dearest) == len(priced) else "The dearest steps", 0, dearest, "cost_usd", wording.money)
    ]
    return {
        "fullest": fullest,
        "context_chart": Chart("Tokens in the context", "count", [each for each in sizes if each.points], marks=marks),
        "cost_chart": Chart("Cost by step", "usd", costs, is_stacked=True, marks=marks),
    }


def _by_event(rows: pl.DataFrame) -> dict[str | None, list[Row]]:
    grouped: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows.to_dicts():
        grouped[row["event_id"]].append(row)
    return dict(grouped)
