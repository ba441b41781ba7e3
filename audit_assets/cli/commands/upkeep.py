"""The commands that build the lake and look after it."""

from typing import Annotated

import typer

from audit_assets.cli.options import Config, DryRun, Json, Lake, RowsAsCsv, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


@commands.command()
def run(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Files, folders, globs or s3:// prefixes. Default: AUDIT_SOURCES, then the settings file.",
        ),
    ] = None,
    lake: Lake = None,
    config: Config = None,
    reread: Annotated[
        bool, typer.Option("--reread", help="Also read again the files that were skipped or have bad records.")
    ] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Leave empty a missing file that cannot be built again.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Units of work at a time. Default: one a core, up to 8."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run them on this Dask cluster. Default: AUDIT_SCHEDULER.")
    ] = None,
    json: Json = False,
) -> None:
    """Read new logs, update the lake, and print the three answers."""
    from audit_assets.cli import run_view

    run_view.show(sources or [], reread, accept_loss, workers, scheduler, Request(lake, config, as_json=json))


# fmt: off
@commands.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="One log file, local or s3://.")],
    lake: Annotated[str | None, typer.Option(hidden=True)] = None, config: Config = None, json: Json = False,
) -> None:
    """Say how one file would be read, or draft a mapping for it. Writes nothing."""
    from audit_assets.cli import inspect_view

    inspect_view.show(file, Request(lake, config, as_json=json))


@commands.command()
def status(lake: Lake = None, config: Config = None, json: Json = False) -> None:
    """Freshness, the last run, stale days, failing checks and quarantine."""
    from audit_assets.cli import status_view

    status_view.show(Request(lake, config, as_json=json))


@commands.command()
def check(
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings about the feed too.")] = False,
    docs: Annotated[bool, typer.Option("--docs", help="Write Great Expectations' Data Docs to ./data_docs.")] = False,
    docs_dir: Annotated[str | None, typer.Option(metavar="DIR", help="Write them to this folder instead.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None,
    json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Check every file, table and total of the lake. Exits with 1 if a check fails."""
    from audit_assets.cli import check_view

    request = Request(lake, config, since, until, as_json=json, as_csv=csv)
    check_view.show(docs_dir or ("data_docs" if docs else None), strict, request)


@commands.command()
def prune(dry_run: DryRun = False, lake: Lake = None, config: Config = None, json: Json = False) -> None:
    """Expire old payloads and events, as [retention] says, and seal their days."""
    from audit_assets.cli import privacy_view

    privacy_view.show_prune(dry_run, Request(lake, config, as_json=json))


@commands.command()
def forget(
    user: Annotated[str, typer.Option(metavar="ID", help="The user's id, as logged or as its pseudonym.")],
    dry_run: DryRun = False, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Remove one user's text and id from the lake, for good. Totals stay as they are."""
    from audit_assets.cli import privacy_view

    privacy_view.show_forget(user, dry_run, Request(lake, config, as_json=json))
# fmt: on
