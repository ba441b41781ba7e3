"""The commands that ask about the agents."""

from typing import Annotated

from typer import Argument, Option, Typer

from audit_assets.cli.request import JSON, ROWS, SCOPE, SECTIONS, Request, takes

commands = Typer()

_DIMENSIONS = (
    "Break down by agent, agent_version, subagent, model, provider, user, intent, tool, hour, date or tag:KEY."
)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def reliability(request: Request) -> None:
    """Success rates, latency, MTBF and incidents."""
    from audit_assets.cli.views.reliability import show

    show(request)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def errors(request: Request) -> None:
    """Failed calls by class and message, each with an example."""
    from audit_assets.cli.views.errors import show

    show(request)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def cost(request: Request, by: Annotated[list[str] | None, Option(metavar="A[,B]", help=_DIMENSIONS)] = None) -> None:
    """What was spent, on what, and why that changed."""
    from audit_assets.cli.views.cost import show

    show([name.strip() for names in by or [] for name in names.split(",")], request)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def support(request: Request) -> None:
    """Task success, handoffs, feedback, waiting times and pass^k."""
    from audit_assets.cli.views.support import show

    show(request)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def findings(
    request: Request,
    rule: Annotated[str | None, Option(metavar="NAME", help="List every finding of this rule.")] = None,
) -> None:
    """Loops, waste, invented facts and hidden failures. It says what to change."""
    from audit_assets.cli.views.findings import show

    show(rule, request)


@commands.command()
@takes(*JSON, "as_csv")
def rules(
    request: Request, rule: Annotated[str | None, Argument(metavar="RULE", help="Only this rule.")] = None
) -> None:
    """Explain the rules behind findings, and how each is set."""
    from audit_assets.cli.views.rules import show

    show(rule, request)


@commands.command()
@takes(*SCOPE, *ROWS)
def sessions(
    request: Request,
    sort: Annotated[str, Option(metavar="ORDER", help="By time, cost, failures or duration.")] = "time",
    outcome: Annotated[str | None, Option(metavar="NAME", help="Only success, failure or unknown.")] = None,
    user: Annotated[str | None, Option(metavar="ID", help="Only this user's.")] = None,
) -> None:
    """List sessions."""
    from audit_assets.cli.views.sessions import show

    show(sort, outcome, user, request)


@commands.command()
@takes(*JSON, "as_csv")
def session(
    request: Request,
    session_id: Annotated[str, Argument(metavar="ID", help="The session's id, or its start.")],
    full: Annotated[bool, Option("--full", help="Show every event, and all of its text.")] = False,
) -> None:
    """Show one session as a timeline."""
    from audit_assets.cli.views.session import show

    show(session_id, full, request)
