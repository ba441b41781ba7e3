"""The commands for people who review sessions, and for the judge's verdicts."""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from audit_assets.cli.request import JSON, ROWS, SCOPE, SECTIONS, SIGNED, Request, refuse_flags_before, takes

commands = Typer()
reviewing = Typer(rich_markup_mode=None)
commands.add_typer(reviewing, name="review")


@reviewing.callback(invoke_without_command=True)
@takes(*SCOPE, *ROWS, "by")
def review(
    request: Request,
    context: Context,
    odd: Annotated[int, Option(min=0, metavar="N", help="How many successes by an odd path to pick.")] = 3,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Draw a random sample of this size, and record it in the lake.")
    ] = None,
    policy: Annotated[bool, Option("--policy", help="Add those with safety or contract findings.")] = False,
) -> None:
    """Pick sessions for people to read, and take their labels. With no dates, it picks from the last week."""
    if context.invoked_subcommand:
        refuse_flags_before(context.invoked_subcommand, request, sample, policy)
        return
    from audit_assets.cli.views.review import show

    show(odd, sample, policy, request)


@reviewing.command()
@takes(*SIGNED, *JSON)
def label(
    request: Request,
    session_id: Annotated[str, Argument(metavar="ID", help="The session's id, or its start.")],
    label: Annotated[str, Argument(metavar="LABEL", help="success, failure, or unknown if you cannot tell.")],
    step: Annotated[str | None, Option(metavar="SEQ", help="Label one step, by its number or event_id.")] = None,
) -> None:
    """Label a session, or one of its steps."""
    from audit_assets.cli.views.labels import show_label

    show_label(session_id, label, step, request)


@reviewing.command("import")
@takes("by", *JSON)
def import_labels(
    request: Request,
    file: Annotated[str, Argument(metavar="FILE", help="CSV with session_id and label; perhaps step, note, by.")],
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1252. Default: UTF-8 or 16.")] = None,
) -> None:
    """Record the labels in a CSV file, all or none."""
    from audit_assets.cli.views.labels import show_import

    show_import(file, encoding, request)


@reviewing.command()
@takes(*SCOPE, *ROWS)
def labels(
    request: Request,
    history: Annotated[bool, Option("--history", help="Include those that later ones replaced.")] = False,
) -> None:
    """List the labels."""
    from audit_assets.cli.views.labels import show_labels

    show_labels(history, request)


@reviewing.command()
@takes(*SCOPE, *SECTIONS)
def agreement(request: Request) -> None:
    """Correct the success rate, and test the judge, by the labels."""
    from audit_assets.cli.views.agreement import show

    show(request)


@commands.command()
@takes(*SCOPE, *SECTIONS)
def verdicts(
    request: Request,
    session: Annotated[str | None, Option(metavar="ID", help="List only this session's.")] = None,
    verdict: Annotated[str | None, Option(metavar="NAME", help="List only pass, fail or unknown.")] = None,
) -> None:
    """What the judge made of its sample, and what that cost."""
    from audit_assets.cli.views.verdicts import show

    show(session, verdict, request)
