"""How the answers on findings and on the judge's verdicts are shown."""

from audit_assets.answers import (
    Bar,
    Column,
    Facts,
    Frames,
    Grid,
    Layout,
    figure,
    name,
    rate_with_interval,
    session_id,
    to_sessions,
)
from audit_assets.findings.tables import JUDGE_KEY
from audit_assets.tables.vocabulary import NONE
from audit_assets.wording import UNKNOWN, Row, count, counted, money, percent, total_cost, total_waste, waste

_RULE = name("Rule", "rule", "term", link=lambda row: to_sessions(rule=row["rule"]))
_TOTALS = (figure("Findings", "findings"), figure("Sessions", "sessions"), Column("Wasted", waste, "number"))
_STATUSES = {"judged": "judged", "unusable": "with an unusable reply", "waiting": "waiting", "no_text": "with no text"}


def _summary(row: Row) -> dict[str, str]:
    def share(column: str, part: str, whole: str, words: str) -> str:
        if row[part] is None or not row[whole]:
            return "not checked" if row[part] is None else "nothing to check"
        return f"{percent(row[column])}; {count(row[part])} of {count(row[whole])} {words}"

    sessions = counted(row["sessions"] or 0, "session")
    of_cost = f"{count(row['cost_findings'])} only about cost; see `agent-audit savings`"
    return {
        "Findings": f"{count(row['findings'])} in {count(row['flagged_sessions'])} of {sessions}",
        "": of_cost if row["cost_findings"] else "",
        "Wasted": total_waste(row) or money(row["wasted_usd"]),
        "Redundancy": share("redundancy", "redundant_calls", "checked_calls", "tool calls brought nothing new"),
        "Traceability": share("traceability", "traced_facts", "facts", "facts in answers have a source"),
        "Logic faults": share("logic_share", "logic_steps", "audited_steps", "steps"),
    }


def _unchecked(row: Row) -> str:
    sessions = counted(row["unchecked_sessions"] + row["checked_sessions"], "session")
    return f"{count(row['unchecked_sessions'])} of {sessions}"


def _wasted(row: Row) -> str:
    return total_waste(row) and waste(row)


FINDINGS: Layout = {
    "summary": Facts(_summary),
    "by_rule": Grid(
        "By rule",
        (_RULE, name("Category", "category", "term", spare=1), name("Severity", "severity", "badge"), *_TOTALS),
        detail=("What to change", lambda row: row["advice"]),
    ),
    "by_tool": Grid(
        "By tool",
        (
            name("Tool", "tool", link=lambda row: to_sessions(rule=row["rule"], tool=row["tool"])),
            name("Rule", "rule", "term"),
            *_TOTALS,
        ),
    ),
    "first_faults": Grid(
        "First faults of failed sessions",
        (
            name("Cause", "cause", "term"),
            Column("Layer", lambda row: row["layer"] or UNKNOWN),
            figure("Sessions", "sessions"),
            figure("Share", "share", percent),
            session_id("Example", "example_session_id", spare=1),
        ),
        bar=Bar(lambda row, _: [row["share"]], "failure"),
    ),
    "coverage": Grid(
        "Not checked, for lack of data",
        (name("Rule", "rule", "term"), Column("Not checked", _unchecked, "number")),
        rows=lambda rows: rows.remove(unchecked_sessions=0),
        detail=("What each needs", lambda row: row["needs"]),
    ),
    "findings": Grid(
        "The worst",
        (
            name("Rule", "rule", "term"),
            Column("Evidence", lambda row: row["evidence"] or "(its text is no longer kept)", "prose"),
            session_id(),
            figure("Step", "seq", phrase="step {}"),
            Column("Wasted", _wasted, "number", phrase="{} wasted"),
        ),
        is_blocks=True,
    ),
}


def layout_of_rule(rule: str, frames: Frames) -> Layout:
    """The summary and the first faults are of all rules, and would be read as this one's."""

    def coverage(_: Row) -> dict[str, str]:
        for row in frames["coverage"].to_dicts():
            needs = f"{_unchecked(row)}. `agent-audit rules {rule}` says what it needs."
            return {
                "Checked": counted(row["checked_sessions"], "session"),
                "Not checked": needs if row["unchecked_sessions"] else "",
                "Findings": "none" if row["checked_sessions"] and frames["findings"].is_empty() else "",
            }
        return {"Not checked": f"{rule} was not on. `agent-audit rules {rule}` shows its settings."}

    return {"summary": Facts(coverage), **{key: FINDINGS[key] for key in ("by_rule", "by_tool", "findings")}}


def _savings(row: Row) -> dict[str, str]:
    could = total_waste({"wasted_usd": row["saving_usd"], "unpriced_steps": row["unpriced_steps"]})
    share = f", which is {percent(row['saving_usd'] / row['cost_usd'])} of that" if row["saving_usd"] else ""
    monthly = f"{money(row['monthly_usd'])}, at the rate of {row['month_first_day']} to {row['month_last_day']}"
    no_month = f"{UNKNOWN} (it takes a week or more, with sessions on most days)"
    cached = row["cache_saved_usd"]
    return {
        "The sessions cost": money(row["cost_usd"]),
        "Could have saved": could + share
        if could
        else "nothing found; `agent-audit findings` says what was not checked",
        "A month": could and (monthly if row["month_first_day"] else no_month),
        f"Caching {'cost' if (cached or 0) < 0 else 'saved'}": (
            "" if cached is None else f"{money(abs(cached))}, against the same tokens at the plain rate"
        ),
    }


def change_in_words(row: Row) -> str:
    return f"{row['change']} ({row['cause']})" if row["cause"] else str(row["change"])


def saving(row: Row) -> str:
    return waste({"wasted_usd": row["saving_usd"], "unpriced_steps": row["unpriced_steps"]})


def _owner(row: Row) -> str:
    """The agent, and who and what in it has the largest part."""
    parts = {"team": row["team"], "user": row["user_id"], "tool": row["tool"]}
    shares = (f"{kind} {name} {row[f'{kind}_share']:.0%}" for kind, name in parts.items() if row[f"{kind}_share"])
    return "; ".join([row["agent"] or NONE, *shares])


SAVINGS: Layout = {
    "summary": Facts(_savings),
    "changes": Grid(
        "What to change, the largest first",
        (
            Column("Change", change_in_words, "term"),
            figure(
                "A month", "monthly_usd", money, phrase="{} a month", shown_if=lambda rows: rows["monthly_usd"].count()
            ),
            Column("In these days", saving, "number", phrase="{} in these days"),
            Column("Sessions", lambda row: counted(row["sessions"], "session"), "number"),
            Column("Advice", lambda row: row["advice"] or "", "prose"),
            Column("Owner", lambda row: f"Owner: {_owner(row)}", "prose"),
            Column("Assumption", lambda row: f"Assumes: {row['assumption']}", "prose"),
            Column("Examples", lambda row: f"See: {' '.join(row['example_session_ids'])}", "prose"),
        ),
        is_blocks=True,
    ),
}


def _sample(row: Row) -> dict[str, str]:
    if not (row["sampled"] or row["requests"]):
        return {}
    parts = (f"{count(row[status])} {words}" for status, words in _STATUSES.items() if row[status])
    sample = {"Sample": ", ".join([counted(row["sampled"], "session"), *parts])}
    if row["requests"] is None:
        return sample
    return sample | {
        "Requests": f"{count(row['requests'])}, of which {count(row['failed_requests'])} failed",
        "Tokens": f"{count(row['input_tokens'])} in, {count(row['output_tokens'])} out",
        "The judge's cost": total_cost(row),
    }


def _verdict(row: Row) -> str:
    doubt = "" if row["status"] == "judged" else f" ({_STATUSES[row['status']]})"
    return f"{row['criterion']}: {row['verdict']}{doubt}"


_NO_SAMPLE = "There are none. Set [judge] in audit.toml, or raise its `sample_rate`, and run again."

VERDICTS: Layout = {
    "summary": Facts(_sample, note=lambda row: "" if row["sampled"] else _NO_SAMPLE),
    "waiting": Grid("Not judged yet", (name("Waiting for", "waits_for"), figure("Sessions", "sessions"))),
    "by_criterion": Grid(
        "By {model}, rubric {rubric_version} ({rubric_hash})",
        (
            name("Agent", "agent"),
            name("Criterion", "criterion"),
            figure("Pass", "passed"),
            figure("Fail", "failed"),
            figure("Unknown", "unknown"),
            rate_with_interval("Passes", "pass_rate"),
        ),
        split_by=JUDGE_KEY,
    ),
    "verdicts": Grid(
        "Verdicts, failures first",
        (
            session_id(),
            Column("Verdict", _verdict),
            Column("Evidence", lambda row: " ".join((row["evidence"] or "").split()), "prose"),
        ),
        is_blocks=True,
    ),
}
