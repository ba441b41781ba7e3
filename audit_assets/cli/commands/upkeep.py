"""The commands that build the lake and look after it."""

from click import Group, argument, option

from audit_assets.cli.request import JSON, Request, WholeNumber, takes

commands = Group()

_dry_run = option("--dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
_SOURCES = "Files, folders, globs, or s3://, gs:// or az:// prefixes. Default: AUDIT_SOURCES, then the settings file."


@commands.command()
@argument("sources", metavar="[SOURCE]...", nargs=-1, help=_SOURCES)
@option(
    "--local",
    is_flag=True,
    help="Also read the logs of the coding agents on this computer. It looks in their usual folders, or where their"
    " own variables point, such as CLAUDE_CONFIG_DIR or CODEX_HOME.",
)
@option("--reread", is_flag=True, help="Also read again the files that were skipped or have bad records.")
@option("--accept-loss", is_flag=True, help="Go on without what a missing file held, if it cannot be built again.")
@option("--workers", metavar="N", type=WholeNumber(1), help="Units of work at a time. Default: one a core, up to 8.")
@option("--scheduler", metavar="ADDRESS", help="Run them on this Dask cluster. Default: AUDIT_SCHEDULER.")
@takes(*JSON)
def run(
    request: Request,
    sources: tuple[str, ...],
    local: bool,
    reread: bool,
    accept_loss: bool,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Read new logs, update the lake, and print the main answers."""
    from audit_assets.cli.views.run import local_sources, show

    if local:
        sources += local_sources(is_needed=not sources)
    show(sources, reread, accept_loss, workers, scheduler, request)


@commands.command()
@argument("file", help="One log file, local or in a bucket.")
@takes(*JSON)
def inspect(request: Request, file: str) -> None:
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
@option("--strict", is_flag=True, help="Fail on warnings too.")
@option("--docs", is_flag=True, help="Write Great Expectations' Data Docs to ./data_docs.")
@option("--docs-dir", metavar="DIR", help="Write them to this folder instead.")
@takes("since", "until", *JSON, "as_csv")
def check(request: Request, strict: bool, docs: bool, docs_dir: str | None) -> None:
    """Check every file, table and total of the lake. Exits with 1 if a check fails."""
    from audit_assets.cli.views.check import show

    show(docs_dir or ("data_docs" if docs else None), strict, request)


@commands.command()
@argument("files", metavar="FILE_OR_GLOB...", nargs=-1, required=True, help="Files, folders or globs, even if gone.")
@_dry_run
@option("--undo", is_flag=True, help="Let the next run read these files again.")
@takes(*JSON)
def withdraw(request: Request, files: tuple[str, ...], dry_run: bool, undo: bool) -> None:
    """Take back everything that some log files gave."""
    from audit_assets.cli.views.removal import show_withdraw

    show_withdraw(files, dry_run, undo, request)


@commands.command()
@_dry_run
@takes(*JSON)
def prune(request: Request, dry_run: bool) -> None:
    """Expire old payloads and events, as [retention] says. Their sessions are sealed."""
    from audit_assets.cli.views.removal import show_prune

    show_prune(dry_run, request)


@commands.command()
@option("--user", metavar="ID", required=True, help="The user's id, as logged or as its pseudonym.")
@_dry_run
@takes(*JSON)
def forget(request: Request, user: str, dry_run: bool) -> None:
    """Remove one user's text and id from the lake, for good. Totals stay as they are."""
    from audit_assets.cli.views.removal import show_forget

    show_forget(user, dry_run, request)
