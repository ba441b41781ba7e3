"""The commands about an agent's contract and standing."""

from dataclasses import replace

from click import Group, argument, option

from audit_assets.cli.request import JSON, SCOPE, SECTIONS, Request, takes
from audit_assets.errors import AuditError

commands = Group()


@commands.command()
@argument("name", metavar="[AGENT]", required=False, help="Default: a line for each agent.")
@takes(*SCOPE, *SECTIONS)
def dossier(request: Request, name: str | None) -> None:
    """An agent's standing, failure rates, breaches and contract."""
    from audit_assets.cli.views.dossier import show

    if name and request.agent not in (None, name):
        raise AuditError(f"Both {name} and {request.agent} are named. Choose one.")
    show(replace(request, agent=name or request.agent))


@commands.command()
@argument("agent", help="The agent.")
@argument("standing", help="autonomous, supervised or read_only.")
@option("--note", metavar="TEXT", required=True, help="Why.")
@option("--task-kind", metavar="NAME", help="Only this kind of task.")
@takes("by", *JSON)
def set_standing(request: Request, agent: str, standing: str, note: str, task_kind: str | None) -> None:
    """Restore or lower an agent's standing, and publish it."""
    from audit_assets.cli.views.dossier import show_decision

    show_decision(agent, standing, note, task_kind, request)
