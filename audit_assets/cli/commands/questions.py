"""The commands that ask about the agents."""

from click import Group, argument, option

from audit_assets.cli.request import JSON, QUESTION, ROWS, SECTIONS, Request, takes

commands = Group()

_DIMENSIONS = (
    "Break down by agent, agent_version, subagent, model, provider, service_tier, user, intent, tool, hour, date,"
    " week, month or tag:KEY."
)


@commands.command()
@takes(*QUESTION, *SECTIONS)
def reliability(request: Request) -> None:
    """Success rates, latency, MTBF and incidents."""
    from audit_assets.cli.presenting import ask
    from audit_assets.reliability.questions import reliability

    ask(reliability, request)


@commands.command()
@takes(*QUESTION, *SECTIONS)
def errors(request: Request) -> None:
    """Failed calls by class and message, each with an example."""
    from audit_assets.cli.presenting import ask
    from audit_assets.reliability.questions import errors

    ask(errors, request)


@commands.command()
@option("--by", metavar="A[,B]", multiple=True, help=_DIMENSIONS)
@takes(*QUESTION, *SECTIONS)
def cost(request: Request, by: tuple[str, ...]) -> None:
    """What was spent, on what, and why that changed."""
    from audit_assets.cli.presenting import ask
    from audit_assets.cost.questions import cost

    ask(lambda scope: cost(scope, by, scope.lake.today()), request)


@commands.command()
@takes(*QUESTION, *SECTIONS)
def support(request: Request) -> None:
    """Task success, handoffs, feedback, waiting times and pass^k."""
    from audit_assets.cli.presenting import ask
    from audit_assets.support.questions import support

    ask(support, request)


@commands.command()
@option("--rule", metavar="NAME", help="List every finding of this rule.")
@takes(*QUESTION, *SECTIONS)
def findings(request: Request, rule: str | None) -> None:
    """Loops, waste, invented facts and hidden failures. It says what to change."""
    from audit_assets.cli.opening import settings_of
    from audit_assets.cli.presenting import ask
    from audit_assets.findings.catalog import catalog
    from audit_assets.findings.questions import findings

    ask(lambda scope: findings(scope, catalog(settings_of(request)), rule), request)


@commands.command()
@argument("rule", required=False, help="Only this rule.")
@takes(*JSON, "as_csv")
def rules(request: Request, rule: str | None) -> None:
    """Explain the rules behind findings, and how each is set."""
    from audit_assets.cli.views.rules import show

    show(rule, request)


@commands.command()
@option("--sort", metavar="ORDER", default="time", help="By time, cost, failures or duration.")
@option("--outcome", metavar="NAME", help="Only success, failure or unknown.")
@option("--user", metavar="ID", help="Only this user's.")
@takes(*QUESTION, *ROWS)
def sessions(request: Request, sort: str, outcome: str | None, user: str | None) -> None:
    """List sessions."""
    from audit_assets.cli.views.sessions import show

    show(sort, outcome, user, request)


@commands.command()
@argument("session_id", metavar="ID", help="The session's id, or its start.")
@option("--full", is_flag=True, help="Show every event, and all of its text.")
@takes(*JSON, "as_csv")
def session(request: Request, session_id: str, full: bool) -> None:
    """Show one session as a timeline."""
    from audit_assets.cli.views.session import show

    show(session_id, full, request)
