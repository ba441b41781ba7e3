"""Which sessions match, and at which step?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import polars as pl

from audit_assets.governance.masking import Masker
from audit_assets.queries.scope import Scope
from audit_assets.queries.sessions import _payloads, chosen, in_order, masked
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.expressions import is_failed
from audit_assets.tables.vocabulary import NONE

ANY = "*"
"""As a tool, a model or a rule, it matches every one."""

_LISTED = (
    *("date", "session_id", "agent", "agent_version", "user_id", "intent", "outcome", "started_at", "active_s"),
    *("llm_calls", "tool_calls", "failed_llm_calls", "failed_tool_calls", "cost_usd", "unpriced_calls"),
)
_TEXTS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Search:
    """A session must meet every condition. Those on a call must be met by one call."""

    session: str | None = None
    """Any part of its id."""
    user: str | None = None
    version: str | None = None
    outcome: str | None = None
    task_kind: str | None = None
    tool: str | None = None
    model: str | None = None
    failed: bool = False
    error_class: str | None = None
    rule: str | None = None
    text: str | None = None
    after: datetime | None = None
    before: datetime | None = None
    sort: str = "time"


@dataclass(frozen=True)
class Found:
    sessions: pl.DataFrame
    """Each with the `seq` of its first step that matched, if the search is about steps.

    After a search for text, `has_full_text` says that it was found in text that is kept as `full`.
    """
    count: int
    unsearched_until: date | None = None
    """The text of this day and those before it has not been searched."""


def search(
    scope: Scope, wanted: Search, page: slice, masker: Masker | None, has_time: Callable[[], bool] = lambda: True
) -> Found:
    """With a masker, text is matched as it would be shown. It is read from the latest day back, while there is time."""
    steps = [each for each in (_calls(scope, wanted), _findings(scope, wanted)) if each is not None]
    matches = [each.group_by("session_id").agg(pl.min("seq")).collect() for each in steps]
    # A step in the period may belong to a session that began before it.
    among, unsearched_until = replace(scope, since=date.min) if steps else scope, None
    if wanted.text:
        texts, unsearched_until = _texts(scope, wanted.text, masker, has_time)
        matches.append(texts)
        among = replace(scope, since=unsearched_until + timedelta(1)) if unsearched_until else scope

    rows = chosen(among, wanted.outcome, wanted.user).filter(True, *_of_session(wanted))
    if wanted.task_kind:
        tasks = among.rows("tasks").filter(pl.col("task_kind").fill_null(NONE) == wanted.task_kind)
        rows = rows.join(tasks, on="session_id", how="semi")
    for each in matches:
        rows = rows.join(each.lazy(), on="session_id", how="semi")
    listed = in_order(rows.select(_LISTED), wanted.sort).head(page.stop).collect()[page]
    if matches:
        firsts = _places(scope, listed, matches[-1]) if wanted.text else matches[-1]
        listed = listed.join(firsts, on="session_id", how="left", maintain_order="left")
    return Found(listed, rows.select(pl.len()).collect().item(), unsearched_until)


def _of_session(wanted: Search) -> list[pl.Expr]:
    conditions = [
        pl.col("session_id").str.contains(wanted.session, literal=True) if wanted.session else None,
        pl.col("agent_version").fill_null(NONE) == wanted.version if wanted.version else None,
        pl.col("ended_at") >= wanted.after if wanted.after else None,
        pl.col("started_at") <= wanted.before if wanted.before else None,
    ]
    return [each for each in conditions if each is not None]


def _in_time(wanted: Search) -> list[pl.Expr]:
    return [
        pl.col("ts") >= wanted.after if wanted.after else pl.lit(True),
        pl.col("ts") <= wanted.before if wanted.before else pl.lit(True),
    ]


def _calls(scope: Scope, wanted: Search) -> pl.LazyFrame | None:
    named = {"tool": wanted.tool, "model": wanted.model, "error_class": wanted.error_class}
    conditions = [
        pl.col(column).is_not_null() if value == ANY else pl.col(column) == value
        for column, value in named.items()
        if value
    ]
    conditions += [is_failed] if wanted.failed else []
    return scope.calls().filter(*conditions, *_in_time(wanted)) if conditions else None


def _findings(scope: Scope, wanted: Search) -> pl.LazyFrame | None:
    if not wanted.rule:
        return None
    return scope.rows("findings").filter(*_in_time(wanted), wanted.rule == ANY or pl.col("rule") == wanted.rule)


def _texts(
    scope: Scope, text: str, masker: Masker | None, has_time: Callable[[], bool]
) -> tuple[pl.DataFrame, date | None]:
    """The events that have the text, and the last day left unsearched."""
    has_text = pl.any_horizontal(pl.col(TEXT_NAMES).str.contains(f"(?i){pl.escape_regex(text)}"))
    manifest = scope.lake.manifest
    days = (day for day, built in manifest.of("payloads").items() if built.rows and scope.since <= day <= scope.until)
    groups = list(manifest.in_groups("payloads", days, _TEXTS_AT_ONCE))
    found = [pl.DataFrame(schema={"session_id": pl.String, "event_id": pl.String, "kept_as": pl.String})]
    while groups and (len(found) == 1 or has_time()):
        hits = _payloads(scope.lake, groups.pop()).filter(has_text).collect()
        # Whether a session is listed must not give away what its page would hide.
        visible = _as_shown(scope, hits, masker).filter(has_text) if masker else hits
        found.append(visible.select("session_id", "event_id", "kept_as"))
    return pl.concat(found), groups[-1][-1] if groups else None


def _as_shown(scope: Scope, texts: pl.DataFrame, masker: Masker) -> pl.DataFrame:
    if not (texts["kept_as"] == "full").any():
        return texts
    events = scope.lake.scan("events", texts["date"].unique()).select("event_id", "kind", "name")
    return masked(texts.lazy().join(events, on="event_id", how="left").collect(), masker)


def _places(scope: Scope, listed: pl.DataFrame, texts: pl.DataFrame) -> pl.DataFrame:
    """Text knows only its events' ids. Their places are looked up for the listed sessions alone."""
    events = scope.lake.scan("events", listed["date"]).filter(
        pl.col("session_id").is_in(listed["session_id"].implode())
    )
    return (
        texts.join(events.select("event_id", "seq").collect(), on="event_id")
        .group_by("session_id")
        .agg(pl.min("seq"), has_full_text=(pl.col("kept_as") == "full").any())
    )


def choices(scope: Scope) -> dict[str, list[str]]:
    """The names that the lake has, to offer in a form."""
    whole = Scope(scope.lake)
    calls = whole.rows("call_health").select("kind", "name").unique().collect()
    names = {
        "agent": pl.concat(whole.rows(table).select("agent") for table in ("support", "reliability"))
        .select(pl.col("agent").fill_null(NONE).unique())
        .collect(),
        "tool": calls.filter(kind="tool_call").select("name"),
        "model": calls.filter(kind="llm_call").select("name"),
        "rule": whole.rows("findings").select("rule").unique().collect(),
        "error_class": whole.rows("error_distribution").select("error_class").unique().collect(),
    }
    return {name: values.to_series().drop_nulls().sort().to_list() for name, values in names.items()}
