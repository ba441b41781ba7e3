"""The flags that commands share. Each is declared once, as a field of `Request`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import wraps
from typing import Annotated, Any

from typer import BadParameter, Option

from audit_assets.errors import AuditError

Command = Callable[..., None]


def _day(text: str) -> date:
    try:
        return datetime.strptime(text, "%Y-%m-%d").date()  # noqa: DTZ007
    except ValueError:
        raise BadParameter(f"Write it as YYYY-MM-DD, not '{text}'.") from None


@dataclass(frozen=True)
class Request:
    lake: Annotated[
        str | None, Option(metavar="DIR_OR_URL", help="The lake. Default: AUDIT_LAKE, the settings file, then ./lake.")
    ] = None
    config: Annotated[
        str | None, Option(metavar="FILE", help="The settings file. Default: AUDIT_CONFIG, then ./audit.toml.")
    ] = None
    since: Annotated[date | None, Option(parser=_day, metavar="YYYY-MM-DD", help="The first day.")] = None
    until: Annotated[date | None, Option(parser=_day, metavar="YYYY-MM-DD", help="The last day, included.")] = None
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent.")] = None
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
    as_csv: Annotated[bool, Option("--csv", help="Print the main table as CSV.")] = False
    section: Annotated[
        str | None, Option(metavar="NAME", help="Only this section, by its key in --json. It is then the main table.")
    ] = None
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Rows for each table. Default: 25 on screen, all in JSON and CSV.")
    ] = None
    note: Annotated[str | None, Option(metavar="TEXT", help="Why, or what was done.")] = None
    by: Annotated[str | None, Option(metavar="NAME", help="Who is saying so. Default: your login name.")] = None

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise AuditError("--json and --csv cannot be used together. Choose one.")

    @property
    def wants_data(self) -> bool:
        return self.as_json or self.as_csv


SCOPE = ("since", "until", "agent")
JSON = ("as_json",)
ROWS = (*JSON, "as_csv", "limit")
SECTIONS = (*ROWS, "section")
SIGNED = ("note", "by")


def takes(*names: str) -> Callable[[Command], Command]:
    """Give a command these shared flags, with --lake and --config. It gets them together, as `request`."""
    shared = [
        each for each in inspect.signature(Request).parameters.values() if each.name in ("lake", "config", *names)
    ]

    def with_flags(command: Command) -> Command:
        @wraps(command)
        def call(**given: Any) -> None:
            command(Request(**{each.name: given.pop(each.name) for each in shared}), **given)

        _, *own = inspect.signature(command).parameters.values()
        call.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return call

    return with_flags


def refuse_flags_before(subcommand: str, request: Request, *own: object) -> None:
    """They would be ignored in silence."""
    if request != Request() or any(own):
        raise AuditError(f"Put the flags after `{subcommand}`.")
