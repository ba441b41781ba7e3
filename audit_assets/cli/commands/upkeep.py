"""The commands that build the lake and look after it."""

from typing import Annotated

from typer import Argument, Option, Typer

from audit_assets.cli.request import JSON, Request, takes

commands = Typer()

DryRun = Annotated[bool, Option("--dry-run", help="Say what would be removed, and change nothing.")]
_SOURCES = "Files, folders, globs or s3:// prefixes. Default: AUDIT_SOURCES, then the settings file."


@commands.command()
@takes(*JSON)
def run(
    request: Request,
    sources: Annotated[list[str] | None, Argument(metavar="SOURCE", help=_SOURCES)] = None,
    reread: Annotated[
        bool, Option("--reread", help="Also read again the files that were skipped or have bad records.")
    ] = False,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Leave empty a missing file that cannot be built again.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Units of work at a time. Default: one a core, up to 8.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run them on this Dask cluster. Default: AUDIT_SCHEDULER.")
    ] = None,
) -> None:
    """Read new logs, update the lake, and print the main answers."""
    from audit_assets.cli.views.run import show

    show(sources or [], reread, accept_loss, workers, scheduler, request)


@commands.command()
@takes(*JSON)
def inspect(
    request: Request, file: Annotated[str, Argument(metavar="FILE", help="One log file, local or s3://.")]
) -> None:
    """Say how one file would be read, or draft a mapping for it. Writes nothing."""
    from audit_assets.cli.views.inspect import show

    show(file, request)


@commands.command()
@takes(*JSON)
def status(request: Request) -> None:
    """Freshness, the last run, failing checks and quarantine."""
    from audit_assets.cli.views.status import show

    show(request)


@commands.command()
@takes("since", "until", *JSON, "as_csv")
def check(
    request: Request,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings about the feed too.")] = False,
    docs: Annotated[bool, Option("--docs", help="Write Great Expectations' Data Docs to ./data_docs.")] = False,
    docs_dir: Annotated[str | None, Option(metavar="DIR", help="Write them to this folder instead.")] = None,
) -> None:
    """Check every file, table and total of the lake. Exits with 1 if a check fails."""
    from audit_assets.cli.views.check import show

    show(docs_dir or ("data_docs" if docs else None), strict, request)


@commands.command()
@takes(*JSON)
def prune(request: Request, dry_run: DryRun = False) -> None:
    """Expire old payloads and events, as [retention] says. Their days are sealed."""
    from audit_assets.cli.views.privacy import show_prune

    show_prune(dry_run, request)


@commands.command()
@takes(*JSON)
def forget(
    request: Request,
    user: Annotated[str, Option(metavar="ID", help="The user's id, as logged or as its pseudonym.")],
    dry_run: DryRun = False,
) -> None:
    """Remove one user's text and id from the lake, for good. Totals stay as they are."""
    from audit_assets.cli.views.privacy import show_forget

    show_forget(user, dry_run, request)
