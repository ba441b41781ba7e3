"""The commands about alerts."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, By, Config, Csv, Json, Lake, Limit, RowsAsCsv, Section, Since, Until
from audit_assets.cli.request import Request
from audit_assets.errors import AuditError

commands = typer.Typer()
alerting = typer.Typer(rich_markup_mode=None)
commands.add_typer(alerting, name="alerts")

Id = Annotated[str, typer.Argument(metavar="ID", help="The alert's id, or its start.")]
Rule = Annotated[str, typer.Argument(metavar="RULE", help="The rule's name.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, or what was done.")]


# fmt: off
@alerting.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    active: Annotated[bool, typer.Option("--active", help="Leave out those that ended or were closed.")] = False,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False, limit: Limit = None,
) -> None:
    """List alerts, answer them, and tune their rules."""
    request = Request(lake, config, since, until, agent, json, csv, limit=limit)
    if context.invoked_subcommand is None:
        from audit_assets.cli import alerts_view

        alerts_view.show_list(active, request)
    elif request != Request() or active:
        raise AuditError(f"Put the flags after `{context.invoked_subcommand}`.")


@alerting.command()
def show(
    alert_id: Id, lake: Lake = None, config: Config = None, json: Json = False, csv: Csv = False,
    section: Section = None, limit: Limit = None,
) -> None:
    """One alert, with the sessions that caused it, their inputs and their traces."""
    from audit_assets.cli import alerts_view

    alerts_view.show_one(alert_id, Request(lake, config, as_json=json, as_csv=csv, section=section, limit=limit))


@alerting.command()
def ack(
    alert_id: Id, note: Note = None, by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Acknowledge an alert: say that someone is on it."""
    from audit_assets.cli import alerts_view

    alerts_view.show_response(alert_id, None, note, by, Request(lake, config, as_json=json))


@alerting.command()
def close(
    alert_id: Id,
    conclusion: Annotated[str, typer.Argument(metavar="CONCLUSION", help=(
        "fixed; expected, if it was real but needed no action; or noise."
    ))],
    note: Note = None, by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Close an alert with a conclusion."""
    from audit_assets.cli import alerts_view

    alerts_view.show_response(alert_id, conclusion, note, by, Request(lake, config, as_json=json))


@alerting.command()
def mute(
    rule: Rule,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 30m, 2h or 7d. 0 ends a muting.")],
    note: Note = None, by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Send no notices of a rule's alerts for a time."""
    from audit_assets.cli import alerts_rules_view

    alerts_rules_view.show_muting(rule, duration, note, by, Request(lake, config, as_json=json))


@alerting.command()
def rules(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Each rule's record, and the rules to retire."""
    from audit_assets.cli import alerts_rules_view

    alerts_rules_view.show_record(Request(lake, config, since, until, agent, json, csv))


@alerting.command()
def propose(
    lake: Lake = None, config: Config = None, json: Json = False, csv: Csv = False, section: Section = None,
    limit: Limit = None,
) -> None:
    """Suggest rules and thresholds from history, each with what it would have fired on."""
    from audit_assets.cli import alerts_rules_view

    alerts_rules_view.show_proposals(Request(lake, config, as_json=json, as_csv=csv, section=section, limit=limit))


@alerting.command()
def accept(rule: Rule, lake: Lake = None, config: Config = None) -> None:
    """Add a proposed rule to the settings file."""
    from audit_assets.cli import alerts_rules_view

    alerts_rules_view.show_acceptance(rule, Request(lake, config))


@alerting.command("test")
def try_channels(lake: Lake = None, config: Config = None) -> None:
    """Send a test message to each channel."""
    from audit_assets.cli import alerts_view

    alerts_view.show_test(Request(lake, config))
# fmt: on
