"""The flags that commands share. Each is declared once, and arrives as a field of `Request`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import wraps
from typing import Any

from click import BadParameter, Context, Group, HelpFormatter, IntRange, option

from audit_assets.errors import AuditError

Command = Callable[..., None]


HEADINGS = {
    "Read logs": ("run", "inspect"),
    "Ask": ("reliability", "errors", "cost", "savings", "support", "findings", "rules", "sessions", "session", "sql"),
    "Close the month": ("reconcile", "budgets"),
    "Show": ("report", "serve", "metrics"),
    "Act": ("alerts", "compare", "export-cases", "sandbox", "dossier", "set-standing", "review", "verdicts"),
    "Look after the lake": ("status", "check", "withdraw", "prune", "forget"),
}


class WholeNumber(IntRange):
    # Or a mistake would be told that it is "not a valid integer range".
    name = "whole number"


def _day(text: str) -> date:
    try:
        return datetime.strptime(text, "%Y-%m-%d").date()  # noqa: DTZ007
    except ValueError:
        raise BadParameter(f"Write it as YYYY-MM-DD, not '{text}'.") from None


SHARED_FLAGS = {
    "lake": option(
        "--lake", metavar="DIR_OR_URL", help="The lake. Default: AUDIT_LAKE, the settings file, then ./lake."
    ),
    "config": option("--config", metavar="FILE", help="The settings file. Default: AUDIT_CONFIG, then ./audit.toml."),
    "since": option("--since", metavar="YYYY-MM-DD", type=_day, help="The first day."),
    "until": option("--until", metavar="YYYY-MM-DD", type=_day, help="The last day, included."),
    "month": option("--month", metavar="YYYY-MM", help="Only this calendar month."),
    "agent": option("--agent", metavar="NAME", help="Only this agent."),
    "where": option(
        "--where",
        metavar="DIMENSION=VALUE",
        multiple=True,
        help="Only this user, agent_version, intent, model, provider, service_tier or tag:KEY. It may be repeated.",
    ),
    "as_json": option("--json", "as_json", is_flag=True, help="Print JSON."),
    "as_csv": option("--csv", "as_csv", is_flag=True, help="Print the main table as CSV."),
    "section": option(
        "--section", metavar="NAME", help="Only this section, by its key in --json. It is then the main table."
    ),
    "limit": option(
        "--limit",
        metavar="N",
        type=WholeNumber(1),
        help="Rows for each table. Default: 25 on screen, all in JSON and CSV.",
    ),
    "note": option("--note", metavar="TEXT", help="Why, or what was done."),
    "by": option("--by", metavar="NAME", help="Who is saying so. Default: your login name."),
}


@dataclass(frozen=True)
class Request:
    lake: str | None = None
    config: str | None = None
    since: date | None = None
    until: date | None = None
    agent: str | None = None
    as_json: bool = False
    as_csv: bool = False
    section: str | None = None
    limit: int | None = None
    note: str | None = None
    by: str | None = None
    month: str | None = None
    where: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise AuditError("--json and --csv cannot be used together. Choose one.")

    @property
    def wants_data(self) -> bool:
        return self.as_json or self.as_csv


SCOPE = ("since", "until", "month", "agent")
QUESTION = (*SCOPE, "where")
"""For a command that takes all its figures from `Scope.rows`."""
JSON = ("as_json",)
ROWS = (*JSON, "as_csv", "limit")
SECTIONS = (*ROWS, "section")
SIGNED = ("note", "by")


def takes(*names: str) -> Callable[[Command], Command]:
    """Give a command these shared flags, with --lake and --config. It gets them together, as `request`."""
    shared = [name for name in SHARED_FLAGS if name in ("lake", "config", *names)]

    def with_flags(command: Command) -> Command:
        @wraps(command)
        def call(**given: Any) -> None:
            command(Request(**{name: given.pop(name) for name in shared}), **given)

        for name in reversed(shared):
            SHARED_FLAGS[name](call)
        return call

    return with_flags


def refuse_flags_before(subcommand: str, request: Request, *own: object) -> None:
    """They would be ignored in silence."""
    if request != Request() or any(own):
        raise AuditError(f"Put the flags after `{subcommand}`.")


class Commands(Group):
    """Listed under headings."""

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in HEADINGS.items():
            with formatter.section(heading):
                room = formatter.width - width - 4
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(room)) for name in names]
                )


class Subcommands(Group):
    """Listed in the order in which they are declared, which is the order of use."""

    def list_commands(self, ctx: Context) -> list[str]:
        return list(self.commands)
