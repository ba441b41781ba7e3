"""The command that asks what would save money."""

from click import Group, option

from audit_assets.cli.request import QUESTION, SECTIONS, Request, takes

commands = Group()


@commands.command()
@option("--unattended", metavar="AGENT", multiple=True, help="Nobody waits on this agent, so price it at batch rates.")
@takes(*QUESTION, *SECTIONS)
def savings(request: Request, unattended: tuple[str, ...]) -> None:
    """What would save money, with its owner and its assumption."""
    from audit_assets.cli.opening import settings_of
    from audit_assets.cli.presenting import ask
    from audit_assets.findings.savings import savings

    ask(lambda scope: savings(scope, settings_of(request), scope.lake.today(), unattended), request)
