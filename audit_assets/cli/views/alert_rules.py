"""The subcommands of `agent-audit alerts` that are about rules."""

import os
import re
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from audit_assets.alerts.proposals import FEWEST_DAYS, proposed_rules, rule_record
from audit_assets.alerts.state import mute
from audit_assets.cli.opening import given_settings, lake_of, scope_of, settings_of
from audit_assets.cli.presenting import confirm, screen_for, write_rows, write_sections
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen, cell
from audit_assets.config import Defaults
from audit_assets.engine.settings import came_from_a_file
from audit_assets.errors import AuditError, unknown_name
from audit_assets.wording import count, counted, local_time

_MINUTES: dict[str, float] = {
    "": 0,
    "m": 1,
    "min": 1,
    "minute": 1,
    "h": 60,
    "hr": 60,
    "hour": 60,
    "d": 1440,
    "day": 1440,
}
_MINUTES |= {"w": 10_080, "week": 10_080, "s": 1 / 60, "sec": 1 / 60, "second": 1 / 60}
_LONGEST_MUTING = timedelta(days=366)
_FIRINGS_SHOWN = 3


def show_record(request: Request) -> None:
    scope = scope_of(request)
    rules = rule_record(scope, settings_of(request), datetime.now(UTC))
    if request.wants_data:
        write_rows(rules, request)
        return
    screen = screen_for(scope, request, "Alert rules")
    screen.limit = len(rules)
    words = {"Rule": cell("rule"), "Level": cell("level"), "Condition": cell("condition")}
    numbers = {"Fired": cell("fired", count), "Acted on": cell("acted_on", count), "Noise": cell("noise", count)}
    screen.table("Record", rules, words, numbers)
    muted = {row["rule"]: f"until {screen.time(row['muted_until'])}" for row in rules.to_dicts() if row["muted_until"]}
    notes = {
        "Not watching": dict(rules.drop_nulls("reason").select("rule", "reason").iter_rows()),
        "Muted": muted,
        "To retire, with `enabled = false`": dict(rules.drop_nulls("advice").select("rule", "advice").iter_rows()),
    }
    for heading, facts in notes.items():
        if facts:
            screen.heading(heading)
            screen.facts(facts.items(), indent=2)
    screen.print()


def show_muting(rule: str, duration: str, request: Request) -> None:
    span, lake = span_of(duration), lake_of(request)
    if span > _LONGEST_MUTING:
        raise AuditError("A rule can be muted for a year at most. To retire it, set `enabled = false`.")
    [row] = mute(lake, settings_of(request), rule, datetime.now(UTC) + span, request.note, request.by).to_dicts()
    until = f"{local_time(row['muted_until'], lake.timezone)} ({lake.timezone})"
    confirm(f"Muted {rule} until {until}." if span else f"{rule} is no longer muted.", row, request)


def span_of(text: str) -> timedelta:
    stated = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    unit = stated[2].removesuffix("s") if stated and len(stated[2]) > 2 else stated and stated[2]
    if not stated or unit not in _MINUTES or (float(stated[1]) and not unit):
        raise AuditError(f"'{text}' is not a length of time. Write it like 30m, 2h or 7d.")
    return timedelta(minutes=min(float(stated[1]) * _MINUTES[unit], 1e9))


def show_proposals(request: Request) -> None:
    lake = lake_of(request)
    answer = proposed_rules(lake, settings_of(request))
    if request.wants_data:
        write_sections(answer, request, "proposals")
        return
    screen, proposals = Screen(lake.timezone, request.limit), answer["proposals"]
    screen.line(f"Proposed rules ({lake.timezone})", "bold")
    for row in proposals.head(screen.limit).to_dicts():
        fired = answer["would_have_fired"].filter(rule=row["rule"])
        latest = [
            f"{screen.time(each['started_at'])} {each['summary']}" for each in fired.tail(_FIRINGS_SHOWN).to_dicts()
        ]
        record = "\n".join([counted(len(fired), "time"), *latest]) if latest else "never"
        screen.heading(row["rule"])
        screen.facts([("Alert on", row["condition"]), ("It was", row["basis"]), ("Would have fired", record)], indent=2)
    screen.note_rest(len(proposals))
    nothing = (
        f"There are none. One takes {FEWEST_DAYS} days of a busy tool, model or agent that has no rule of its own."
    )
    screen.line(f"\n{'Add one to the settings with `agent-audit alerts accept RULE`.' if len(proposals) else nothing}")
    screen.print()


def show_acceptance(rule: str, request: Request) -> None:
    lake, settings = lake_of(request), given_settings(request)
    if isinstance(settings, Defaults) and came_from_a_file(lake):
        raise AuditError("The lake was built with a settings file, and none was found. Name it with --config.")
    proposed = dict(proposed_rules(lake, settings)["proposals"].select("rule", "toml").iter_rows())
    if rule in settings.alerts.rules:
        raise AuditError(f"The settings already have a rule named '{rule}'. Edit it there.")
    if rule not in proposed:
        raise unknown_name("proposal", rule, proposed, otherwise="List them with `agent-audit alerts propose`.")
    path = Path(request.config or os.environ.get("AUDIT_CONFIG") or "audit.toml").expanduser()
    _append(path, proposed[rule])
    screen = Screen(lake.timezone)
    screen.line(f"Added to {path}, for the next run:\n\n{proposed[rule].rstrip()}")
    screen.print()


def _append(path: Path, toml: str) -> None:
    """What is there stays as it is, comments and line endings too."""
    try:
        before = path.read_bytes() if path.exists() else b""
        added = f"\n{toml}".replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
        tomllib.loads((before + added).decode("utf-8-sig"))
        with path.open("ab") as file:
            file.write(added)
    except tomllib.TOMLDecodeError as error:
        raise AuditError(f"{path} cannot take another table of rules. Copy it from `alerts propose --json`.") from error
    except OSError as error:
        raise AuditError(f"Cannot write to {path}: {error.strerror}. Copy it from `alerts propose --json`.") from error
