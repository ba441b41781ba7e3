"""The commands that ask about cost, reliability and usefulness."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, Config, Csv, Json, Lake, Limit, RowsAsCsv, Section, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def reliability(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Success rates, latency, MTBF and incidents."""
    from audit_assets.cli import reliability_view

    reliability_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def errors(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Failed calls by class and message, each with an example."""
    from audit_assets.cli import errors_view

    errors_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def cost(
    by: Annotated[list[str] | None, typer.Option(metavar="A[,B]", help=(
        "Break down by agent, agent_version, subagent, model, provider, user, intent, tool, hour, date or tag:KEY."
    ))] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """What was spent, on what, and why that changed."""
    from audit_assets.cli import cost_view

    dimensions = [name.strip() for names in by or [] for name in names.split(",")]
    cost_view.show(dimensions, Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def support(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Task success, handoffs, feedback, waiting times and pass^k."""
    from audit_assets.cli import support_view

    support_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def sessions(
    sort: Annotated[str, typer.Option(metavar="ORDER", help="By time, cost, failures or duration.")] = "time",
    outcome: Annotated[str | None, typer.Option(metavar="NAME", help="Only success, failure or unknown.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False, limit: Limit = None,
) -> None:
    """List sessions."""
    from audit_assets.cli import sessions_view

    sessions_view.show(sort, outcome, user, Request(lake, config, since, until, agent, json, csv, limit=limit))


@commands.command()
def session(
    session_id: Annotated[str, typer.Argument(metavar="ID", help="The session's id, or its start.")],
    full: Annotated[bool, typer.Option("--full", help="Show every event, and all of its text.")] = False,
    lake: Lake = None, config: Config = None, json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Show one session as a timeline."""
    from audit_assets.cli import timeline_view

    timeline_view.show(session_id, full, Request(lake, config, as_json=json, as_csv=csv))
# fmt: on
