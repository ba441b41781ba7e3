"""The commands about rules and what they found."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, Config, Csv, Json, Lake, Limit, RowsAsCsv, Section, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def findings(
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="List every finding of this rule.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Loops, waste, invented facts and hidden failures, and what to change."""
    from audit_assets.cli import findings_view

    findings_view.show(rule, Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def rules(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="Only this rule.")] = None,
    lake: Lake = None, config: Config = None, json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Explain the rules, and say how each is set."""
    from audit_assets.cli import rules_view

    rules_view.show(rule, Request(lake, config, as_json=json, as_csv=csv))
# fmt: on
