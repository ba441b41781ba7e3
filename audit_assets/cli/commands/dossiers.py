"""The commands about an agent's contract and standing."""

from typing import Annotated

import typer

from audit_assets.cli.options import By, Config, Csv, Json, Lake, Limit, Section, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def dossier(
    agent: Annotated[str | None, typer.Argument(metavar="[AGENT]", help="Default: a line for each agent.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """An agent's standing and why, its failure rates, its breaches and its contract."""
    from audit_assets.cli import dossier_view

    dossier_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def set_standing(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The agent.")],
    standing: Annotated[str, typer.Argument(metavar="STANDING", help="autonomous, supervised or read_only.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why.")],
    task_kind: Annotated[str | None, typer.Option(metavar="NAME", help="Only this kind of task.")] = None,
    by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Record a person's decision to restore or lower an agent's standing, and publish it."""
    from audit_assets.cli import dossier_view

    dossier_view.show_decision(agent, standing, note, task_kind, by, Request(lake, config, as_json=json))
# fmt: on
