"""`agent-audit run`."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click
import polars as pl
from msgspec.structs import replace

from audit_assets.alerts.questions import alerts_of_days
from audit_assets.answers import Frames
from audit_assets.cli import output
from audit_assets.cli.presenting import screen_for
from audit_assets.cli.progress import progress_bar
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen
from audit_assets.config import load_settings
from audit_assets.errors import AuditError
from audit_assets.findings.judge.questions import waiting
from audit_assets.findings.layout import change_in_words, saving
from audit_assets.findings.questions import summary as findings_summary
from audit_assets.ingest.coding_agents import find_local
from audit_assets.lake.lake import open_lake
from audit_assets.overview import overview
from audit_assets.pipeline import RunResult, run
from audit_assets.query.scope import Scope
from audit_assets.tables.declaration import each_rounded
from audit_assets.tables.vocabulary import NONE
from audit_assets.wording import (
    Row,
    call_success,
    cost_per_session,
    cost_per_success,
    count,
    counted,
    duration,
    money,
    mtbf,
    one_line,
    rate,
    set_apart,
    task_success,
    total_cost,
    total_waste,
)

_NAMED = 3


def show(
    sources: Sequence[str],
    reread: bool,
    accepts_loss: bool,
    workers: int | None,
    scheduler: str | None,
    request: Request,
) -> None:
    settings = load_settings(sources, request.lake, request.config)
    settings = replace(settings, workers=workers or settings.workers, scheduler=scheduler or settings.scheduler)
    with progress_bar() as progress:
        result = run(settings, progress, reread, accepts_loss, owns_process=True)
    scope, settings = Scope(open_lake(settings.lake)), result.settings
    answer = overview(scope, settings, scope.lake.today())
    answer["alerts"] = alerts_of_days(scope, datetime.now(UTC)).filter("is_active")
    answer["findings"] = findings_summary(scope)
    tally = _tally(result)
    if request.as_json:
        sections = {"run": pl.DataFrame([tally])} | each_rounded(answer)
        output.write(
            output.sections_as_json(sections, single_rows=("run", "reliability", "cost", "support", "findings"))
        )
    else:
        screen = screen_for(scope, request, "Audit")
        ignored = f", {count(tally['files_ignored'])} empty or not logs" if tally["files_ignored"] else ""
        read = (
            f"Read {counted(tally['records'], 'record')} from {counted(tally['files_read'], 'file')}"
            f" ({count(tally['files_unchanged'])} unchanged{ignored})"
            if settings.sources
            else "Read no logs, as none were named,"
        )
        screen.line(f"{read} and built {counted(tally['days_built'], 'day')}.")
        if scope.has_events():
            _answers(screen, answer)
            _attention(screen, answer)
        _left_out(screen, answer, result)
        screen.line("\nMore: agent-audit reliability | cost | savings | support | alerts | findings", "dim")
        screen.print()
    if result.warnings:
        output.warn(f"the logs are in doubt ({', '.join(result.warnings)}). See `agent-audit status`.")
    for problem in (*result.ingested.warnings, *result.delivery.problems):
        output.warn(problem)
    if settings.judge and not settings.judge.paused:
        for waits_for, sessions in waiting(scope).iter_rows():
            output.warn(f"the judge has yet to grade {counted(sessions, 'session')}. It waits for {waits_for}.")
    # Whoever sent the answers to a file still hears of these.
    if request.as_json or not sys.stdout.isatty():
        if tally["quarantined"]:
            output.warn(f"{counted(tally['quarantined'], 'record')} quarantined.")
        if result.records_too_late:
            output.warn(
                f"{counted(result.records_too_late, 'late record')} left out of sessions that prune has sealed."
            )


def _tally(result: RunResult) -> dict[str, int]:
    read = [entry for entry in result.ingested.entries if entry.format]
    ignored = sum(entry.status == "ignored" for entry in result.ingested.entries)
    return {
        "files_read": len(read),
        "files_skipped": len(result.ingested.entries) - len(read) - ignored,
        "files_ignored": ignored,
        "files_unchanged": result.ingested.files_unchanged,
        "records": sum(entry.records for entry in read),
        "quarantined": sum(entry.quarantined for entry in read),
        "records_too_early": result.records_too_early,
        "records_too_late": result.records_too_late,
        "days_built": len(result.days_built),
        "notices_sent": result.delivery.sent,
    }


def _answers(screen: Screen, answer: Frames) -> None:
    reliable, cost, useful = (answer[name].row(0, named=True) for name in ("reliability", "cost", "support"))
    incidents = count(reliable["incidents"])
    for latest in answer["incidents"].head(1).to_dicts():
        lasted = f"for {duration(latest['duration_s'])}" if latest["ended_at"] else "and still open"
        incidents += f"; latest: {latest['name']}, {screen.time(latest['started_at'])} {lasted}"
    sections = {
        "Is it reliable?": {
            "Tool calls": call_success(reliable, "tool"),
            "Model calls": call_success(reliable, "llm"),
            **({"Set apart": apart} if (apart := set_apart(reliable)) else {}),
            "MTBF": mtbf(reliable),
            "Incidents": incidents,
        },
        "What does it cost?": {
            "Total": total_cost(cost),
            "Per session": cost_per_session(cost),
            "Per success": cost_per_success(cost),
        },
        "Does it help?": {
            "Task success": task_success(useful),
            "Effective": rate(useful, "effective_success_rate"),
            "Handoffs": rate(useful, "handoff_rate"),
        },
    }
    for question, facts in sections.items():
        _part(screen, question, facts.items())


_NO_FINDINGS = "none; `agent-audit findings` says what was not checked"


def _attention(screen: Screen, answer: Frames) -> None:
    active = answer["alerts"]
    found = "none active"
    for worst in active.head(1).to_dicts():
        levels = ", ".join(f"{number} {level}" for level, number in active.group_by("level").len().sort("level").rows())
        found = f"{len(active):,} active ({levels}); {worst['summary']}"
    audit = answer["findings"].row(0, named=True)
    wasted = f", which wasted {total_waste(audit)}" if total_waste(audit) else ""
    flagged = f"{count(audit['findings'])} in {counted(audit['flagged_sessions'] or 0, 'session')}{wasted}"
    flagged += f"; {count(audit['cost_findings'])} only about cost" if audit["cost_findings"] else ""
    facts = {"Alerts": found, "Findings": flagged if audit["findings"] else _NO_FINDINGS}
    savings = [("" if n else "To save", _saving(row)) for n, row in enumerate(answer["savings"].to_dicts())]
    _part(screen, "What needs attention?", [*facts.items(), *savings])


def _saving(row: Row) -> str:
    dollars = saving(row) if row["monthly_usd"] is None else f"{money(row['monthly_usd'])} a month"
    return f"{dollars}: {change_in_words(row)} in {row['agent'] or NONE}"


def _left_out(screen: Screen, answer: Frames, result: RunResult) -> None:
    skipped, quarantined, unpriced = answer["skipped"], answer["quarantined"], answer["unpriced"]
    facts = []
    if len(skipped):
        facts.append(("Skipped", f"{counted(len(skipped), 'file')}: {_skipped(skipped)}"))
    for first in quarantined.head(1).to_dicts():
        place = f"{os.path.basename(first['source_file'])}:{first['source_line']} ({first['reason']})"
        records = counted(int(quarantined["records"].sum()), "record")
        facts.append(("Quarantined", f"{records}, such as {place}; see table quarantine"))
    if len(unpriced):
        models = [f"{row['model'] or 'no model'} ({row['reason']})" for row in unpriced.head(_NAMED).to_dicts()]
        calls = counted(float(unpriced["unpriced_calls"].sum()), "call")
        facts.append(("Unpriced", f"{calls}: {', '.join(models)}; see `agent-audit cost`"))
    for (dropped,) in answer["dropped"].iter_rows():
        facts.append(("Dropped", f"{counted(dropped, 'event')}, by the agents' own account"))
    for setting, logged in answer["likely_typos"].iter_rows():
        facts.append(("Unmatched", f"the settings name '{setting}', but the logs have '{logged}'"))
    if result.records_too_early:
        facts.append(("Too early", f"{counted(result.records_too_early, 'record')} before `first_day`"))
    if result.records_too_late:
        facts.append(
            ("Too late", f"{counted(result.records_too_late, 'record')} for sealed sessions; see table record_counts")
        )
    _part(screen, "Left out" if facts else "Nothing was skipped, quarantined or unpriced.", facts)


def _part(screen: Screen, heading: str, facts: Iterable[tuple[str, str]]) -> None:
    """Its values line up with those of the other parts."""
    screen.heading(heading)
    screen.facts(((f"{label:<12}", value) for label, value in facts), indent=2)


def _skipped(files: pl.DataFrame) -> str:
    if len(files) <= _NAMED:
        return ", ".join(f"{os.path.basename(path)} ({reason})" for path, reason in files.iter_rows())
    reasons = files.group_by("reason").len().sort("len", "reason", descending=[True, False]).head(_NAMED)
    return "; ".join(f"{number:,} {reason}" for reason, number in reasons.iter_rows()) + "; see table source_files"


def local_sources(is_needed: bool) -> tuple[str, ...]:
    found = find_local(Path.home(), os.environ)
    if is_needed and not found:
        raise AuditError("No coding agent has logs in its usual folder. Name the folder: agent-audit run LOGS")
    for each in found:
        click.echo(one_line(f"Found {each.agent}: {counted(each.files, 'file')} in {each.folder}"), err=True)
    return tuple(source for each in found for source in each.sources)
