"""The commands about alerts."""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from audit_assets.cli.request import JSON, ROWS, SCOPE, SECTIONS, SIGNED, Request, refuse_flags_before, takes

commands = Typer()
alerting = Typer(rich_markup_mode=None)
commands.add_typer(alerting, name="alerts")

Id = Annotated[str, Argument(metavar="ID", help="The alert's id, or its start.")]
Rule = Annotated[str, Argument(metavar="RULE", help="The rule's name.")]


@alerting.callback(invoke_without_command=True)
@takes(*SCOPE, *ROWS)
def alerts(
    request: Request,
    context: Context,
    active: Annotated[bool, Option("--active", help="Leave out those that ended or were closed.")] = False,
) -> None:
    """List alerts, answer them, and tune their rules."""
    if context.invoked_subcommand:
        refuse_flags_before(context.invoked_subcommand, request, active)
        return
    from audit_assets.cli.views.alerts import show_list

    show_list(active, request)


@alerting.command()
@takes(*SECTIONS)
def show(request: Request, alert_id: Id) -> None:
    """One alert, with the sessions that caused it."""
    from audit_assets.cli.views.alerts import show_one

    show_one(alert_id, request)


@alerting.command()
@takes(*SIGNED, *JSON)
def ack(request: Request, alert_id: Id) -> None:
    """Acknowledge an alert: say that someone is on it."""
    from audit_assets.cli.views.alerts import show_response

    show_response(alert_id, None, request)


@alerting.command()
@takes(*SIGNED, *JSON)
def close(
    request: Request,
    alert_id: Id,
    conclusion: Annotated[
        str, Argument(metavar="CONCLUSION", help="fixed; expected, if it was real but needed no action; or noise.")
    ],
) -> None:
    """Close an alert with a conclusion."""
    from audit_assets.cli.views.alerts import show_response

    show_response(alert_id, conclusion, request)


@alerting.command()
@takes(*SIGNED, *JSON)
def mute(
    request: Request,
    rule: Rule,
    duration: Annotated[str, Option("--for", metavar="TIME", help="Such as 30m, 2h or 7d. 0 ends a muting.")],
) -> None:
    """Send no notices of a rule's alerts for a time."""
    from audit_assets.cli.views.alert_rules import show_muting

    show_muting(rule, duration, request)


@alerting.command()
@takes(*SCOPE, *JSON, "as_csv")
def rules(request: Request) -> None:
    """Each rule's record, and the rules to retire."""
    from audit_assets.cli.views.alert_rules import show_record

    show_record(request)


@alerting.command()
@takes(*SECTIONS)
def propose(request: Request) -> None:
    """Suggest rules from history, with what each would have fired on."""
    from audit_assets.cli.views.alert_rules import show_proposals

    show_proposals(request)


@alerting.command()
@takes()
def accept(request: Request, rule: Rule) -> None:
    """Add a proposed rule to the settings file."""
    from audit_assets.cli.views.alert_rules import show_acceptance

    show_acceptance(rule, request)


@alerting.command("test")
@takes()
def try_channels(request: Request) -> None:
    """Send a test message to each channel."""
    from audit_assets.cli.views.alerts import show_test

    show_test(request)
