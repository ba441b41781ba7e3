"""What every question does: open the scope, and print the answer in the form asked for."""

from collections.abc import Callable, Mapping
from datetime import date

import polars as pl

from audit_assets.cli import output
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen
from audit_assets.config import Settings, load_settings
from audit_assets.errors import unknown_name
from audit_assets.governance.masking import Masker
from audit_assets.lake.lake import open_lake
from audit_assets.pipeline.remembered import given_or_remembered
from audit_assets.queries.scope import Answer, Scope

Draw = Callable[[Screen, pl.DataFrame], None]


def settings_of(request: Request) -> Settings:
    return load_settings((), request.lake, request.config)


def lake_settings_of(request: Request) -> Settings:
    settings = settings_of(request)
    return given_or_remembered(open_lake(settings.lake), settings)


def scope_of(request: Request) -> Scope:
    since = request.since.date() if request.since else date.min
    until = request.until.date() if request.until else date.max
    return Scope(open_lake(settings_of(request).lake), since, until, request.agent).validated()


def as_stored(name: str, request: Request) -> str:
    """An id as the lake has it: its pseudonym, if it is personal data."""
    settings = settings_of(request)
    return str(Masker(settings.masking, settings.hash_key).pseudonymize(pl.Series([name])).item())


def screen_for(scope: Scope, request: Request, title: str) -> Screen:
    screen = Screen(scope.lake.timezone, request.limit)
    period = scope.period()
    days = f"{period[0]} to {period[1]} ({scope.lake.timezone})" if period else "no events in these days"
    screen.line(f"{title}{f' of {scope.agent}' if scope.agent else ''}, {days}", "bold")
    return screen


def present(answer: Answer, scope: Scope, request: Request, title: str, draw: Mapping[str, Draw], main: str) -> None:
    """`draw` has a function for each section. `main` is the section that CSV gives unless another is named."""
    if request.section is not None:
        if request.section not in answer:
            raise unknown_name("section", request.section, answer)
        answer = {request.section: answer[request.section]}
    if request.as_json or request.as_csv:
        answer = {name: rows.head(request.limit or len(rows)) for name, rows in answer.items()}
        output.write(
            output.sections_as_json(answer) if request.as_json else output.as_csv(answer[request.section or main])
        )
        return
    screen = screen_for(scope, request, title)
    for name, rows in answer.items():
        if scope.period() and not rows.is_empty():
            draw[name](screen, rows)
    output.write(screen.text())
