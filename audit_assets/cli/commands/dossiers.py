"""The commands about an agent's contract and standing."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option, Typer

from audit_assets.cli.request import JSON, SCOPE, SECTIONS, Request, takes
from audit_assets.errors import AuditError

commands = Typer()


@commands.command()
@takes(*SCOPE, *SECTIONS)
def dossier(
    request: Request,
    name: Annotated[str | None, Argument(metavar="AGENT", help="Default: a line for each agent.")] = None,
) -> None:
    """An agent's standing, failure rates, breaches and contract."""
    from audit_assets.cli.views.dossier import show

    if name and request.agent not in (None, name):
        raise AuditError(f"Both {name} and {request.agent} are named. Choose one.")
    show(replace(request, agent=name or request.agent))


@commands.command()
@takes("by", *JSON)
def set_standing(
    request: Request,
    agent: Annotated[str, Argument(metavar="AGENT", help="The agent.")],
    standing: Annotated[str, Argument(metavar="STANDING", help="autonomous, supervised or read_only.")],
    note: Annotated[str, Option(metavar="TEXT", help="Why.")],
    task_kind: Annotated[str | None, Option(metavar="NAME", help="Only this kind of task.")] = None,
) -> None:
    """Restore or lower an agent's standing, and publish it."""
    from audit_assets.cli.views.dossier import show_decision

    show_decision(agent, standing, note, task_kind, request)
