"""The commands for people who review sessions, and for the judge's verdicts."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, By, Config, Csv, Json, Lake, Limit, RowsAsCsv, Section, Since, Until
from audit_assets.cli.request import Request
from audit_assets.errors import AuditError

commands = typer.Typer()
reviewing = typer.Typer(rich_markup_mode=None)
commands.add_typer(reviewing, name="review")


# fmt: off
@reviewing.callback(invoke_without_command=True)
def review(
    context: typer.Context,
    odd: Annotated[int, typer.Option(min=0, metavar="N", help="How many successes by an odd path to pick.")] = 3,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help=(
        "Draw a random sample of this size, and record it in the lake."
    ))] = None,
    policy: Annotated[bool, typer.Option("--policy", help="Add those with safety or contract findings.")] = False,
    by: By = None, lake: Lake = None, config: Config = None, since: Since = None, until: Until = None,
    agent: Agent = None, json: Json = False, csv: RowsAsCsv = False, limit: Limit = None,
) -> None:
    """Pick sessions for people to read, by default from the last week, and take their labels."""
    request = Request(lake, config, since, until, agent, json, csv, limit=limit)
    if context.invoked_subcommand is None:
        from audit_assets.cli import review_view

        review_view.show(odd, sample, policy, by, request)
    elif request != Request() or by or sample:
        raise AuditError(f"Put the flags after `{context.invoked_subcommand}`.")


@reviewing.command()
def label(
    session_id: Annotated[str, typer.Argument(metavar="ID", help="The session's id, or its start.")],
    label: Annotated[str, typer.Argument(metavar="LABEL", help="success, failure, or unknown if you cannot tell.")],
    step: Annotated[str | None, typer.Option(metavar="SEQ", help="Label one step, by its seq or event_id.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
    by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Label a session, or one of its steps."""
    from audit_assets.cli import labels_view

    labels_view.show_label(session_id, label, step, note, by, Request(lake, config, as_json=json))


@reviewing.command("import")
def import_labels(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV with session_id and label; perhaps step, note, by.")],
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252. Default: UTF-8 or 16.")] = None,
    by: By = None, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Record the labels in a CSV file, all or none."""
    from audit_assets.cli import labels_view

    labels_view.show_import(file, encoding, by, Request(lake, config, as_json=json))


@reviewing.command()
def labels(
    history: Annotated[bool, typer.Option("--history", help="Include those that later ones replaced.")] = False,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False, limit: Limit = None,
) -> None:
    """List the labels."""
    from audit_assets.cli import labels_view

    labels_view.show_labels(history, Request(lake, config, since, until, agent, json, csv, limit=limit))


@reviewing.command()
def agreement(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None,
) -> None:
    """Correct the success rate, and test the judge, by the labels."""
    from audit_assets.cli import agreement_view

    agreement_view.show(Request(lake, config, since, until, agent, json, csv, section))


@commands.command()
def verdicts(
    session: Annotated[str | None, typer.Option(metavar="ID", help="List only this session's.")] = None,
    verdict: Annotated[str | None, typer.Option(metavar="NAME", help="List only pass, fail or unknown.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """What the judge made of its sample, and what that cost."""
    from audit_assets.cli import verdicts_view

    verdicts_view.show(session, verdict, Request(lake, config, since, until, agent, json, csv, section, limit))
# fmt: on
