"""How the answers on reliability and on errors are shown."""

import polars as pl

from audit_assets.answers import (
    Bar,
    Column,
    Facts,
    Grid,
    Layout,
    Link,
    figure,
    name,
    rate_with_interval,
    session_id,
    to_sessions,
    when,
)
from audit_assets.tables.vocabulary import NONE, Kind
from audit_assets.wording import (
    UNKNOWN,
    Row,
    amount,
    availability,
    call_success,
    count,
    duration,
    latency,
    mtbf,
    percent,
    rate,
    set_apart,
)

_CALLS, _SUCCESS = figure("Calls", "calls"), rate_with_interval("Success", "success_rate")


def _first_token(row: Row) -> str:
    if row.get("first_token_p50_ms") is None:
        return UNKNOWN
    return f"p50 {latency(row['first_token_p50_ms'])}, p95 {latency(row['first_token_p95_ms'])}"


def _summary(row: Row) -> dict[str, str]:
    hits = f"{count(row['cache_hits'])} ({percent(row['cache_hit_rate'])} of calls)"
    return {
        "Tool calls": call_success(row, "tool"),
        "Model calls": call_success(row, "llm"),
        "Set apart": set_apart(row),
        "Sessions free of failure": f"{rate(row, 'failure_free_rate')} of {count(row['rated_sessions'])}",
        "MTBF (95%)": mtbf(row),
        "Calls between failures": amount(row["calls_between_failures"]),
        "Incidents": count(row["incidents"]) + (f", MTTR {duration(row['mttr_s'])}" if row["mttr_s"] else ""),
        "Retries": count(row["retries"]),
        "Fallbacks": count(row["fallbacks"]),
        "Unfinished calls": count(row["unfinished_calls"]),
        "Cache hits": UNKNOWN if row["cache_hits"] is None else hits,
        "Tool latency": f"p50 {latency(row['tool_p50_ms'])}, p95 {latency(row['tool_p95_ms'])}",
        "Model latency": f"p50 {latency(row['llm_p50_ms'])}, p95 {latency(row['llm_p95_ms'])}",
        **({} if row["first_token_p50_ms"] is None else {"Time to first token": _first_token(row)}),
    }


def _health(title: str, header: str, column: str) -> Grid:
    def sessions(row: Row, **more: object) -> Link | None:
        return to_sessions(**{column: row[column] or NONE}, **more) if column in ("tool", "model") else None

    def waits(row: Row, rows: pl.DataFrame) -> list[float]:
        slowest = rows.select(pl.max("p95_ms")).item()
        return [row["p50_ms"] / slowest, (row["p95_ms"] - row["p50_ms"]) / slowest] if row["p95_ms"] else []

    columns = (
        name(header, column, link=sessions),
        _CALLS,
        figure("Failures", "failures", link=lambda row: sessions(row, failed=1) if row["failures"] else None),
        Column(
            "Set apart",
            lambda row: count(row["failed_calls"] and row["failed_calls"] - (row["failures"] or 0)),
            "number",
            shown_if=lambda rows: (rows["failed_calls"] > rows["failures"].fill_null(0) + 1e-9).any(),
        ),
        figure("Retries", "retries", spare=1),
        _SUCCESS,
        figure("p50", "p50_ms", latency, spare=2),
        figure("p95", "p95_ms", latency),
        Column(
            "First token",
            _first_token,
            "number",
            shown_if=lambda rows: column == "model" and rows["first_token_p50_ms"].count() > 0,
        ),
    )
    return Grid(title, columns, bar=Bar(waits, "latency", ("Latency, p50", "p95")))


def _failed_calls(row: Row, **more: object) -> Link:
    return to_sessions(failed=1, **{"tool" if row["kind"] == Kind.TOOL_CALL else "model": row["name"] or NONE}, **more)


INCIDENTS = Grid(
    "Incidents",
    (
        name(
            "Tool or model",
            "name",
            link=lambda row: _failed_calls(row, after=row["started_at"], before=row["last_failure_at"]),
        ),
        name("Class", "error_class", "term"),
        when("Started", "started_at"),
        figure("Lasted", "duration_s", lambda seconds: "open" if seconds is None else duration(seconds)),
        figure("Failures", "failures"),
        figure("Sessions", "observed_sessions"),
    ),
)

RELIABILITY: Layout = {
    "summary": Facts(_summary),
    "by_agent": Grid(
        "Agents",
        (
            name("Agent", "agent", link=lambda row: Link("reliability", {"agent": row["agent"] or NONE})),
            name("Version", "agent_version"),
            _CALLS,
            _SUCCESS,
            figure("Active", "active_s", duration, spare=1),
            Column("MTBF", lambda row: duration(row["mtbf_s"]) if row["mtbf_s"] else mtbf(row), "number"),
        ),
    ),
    "by_tool": _health("Tools", "Tool", "tool"),
    "by_model": _health("Models", "Model", "model"),
    "by_hour": _health("Hours of the day", "Hour", "hour"),
    "by_user_kind": _health("New and returning users", "Users", "user_kind"),
    "incidents": INCIDENTS,
    "availability": Grid(
        "Availability",
        (
            name("Tool or model", "name"),
            figure("Incidents", "incidents"),
            figure("MTTR", "mttr_s", duration),
            figure("Between outages", "between_outages_s", duration),
            figure("Availability", "availability", availability),
        ),
    ),
}

ERRORS: Layout = {
    "by_class": Grid(
        "Classes",
        (
            name("Class", "error_class", "term", link=lambda row: to_sessions(error_class=row["error_class"])),
            figure("Failed calls", "failed_calls"),
            figure("Failures", "failures"),
            figure("Share", "share", percent),
        ),
        if_empty="No call failed.",
        bar=Bar(lambda row, _: [row["share"]], "failure"),
    ),
    "by_message": Grid(
        "Messages",
        (
            figure(
                "Failed calls",
                "failed_calls",
                phrase="{} failed",
                link=lambda row: _failed_calls(
                    row, error_class=row["error_class"], template=row["template"] or NONE, agent=row["agent"] or NONE
                ),
            ),
            Column("Message", lambda row: row["template"] or "(no message)", "prose"),
            name("Tool or model", "name"),
            name("Class", "error_class", "term"),
            name("Agent", "agent", phrase="in {}"),
            when("Last seen", "last_day", phrase="last {}"),
            session_id("Example session", "example_session_id"),
        ),
        is_blocks=True,
    ),
    "findings": Grid(
        "Invented facts and logic faults, counted apart",
        (
            name("Category", "category", "term"),
            name("Rule", "rule", "term", link=lambda row: to_sessions(rule=row["rule"])),
            figure("Findings", "findings"),
            figure("Sessions", "sessions"),
        ),
    ),
}
