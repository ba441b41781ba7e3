"""The commands and their flags. Each imports its work only when it runs, so that `--help` is instant."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from audit_assets.cli.request import Request
from audit_assets.errors import AuditError, CheckFailedError

app = typer.Typer(
    name="agent-audit",
    help="Audit LLM agents from their logs: are they reliable, what do they cost, and do they help?",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Lake = Annotated[
    str | None,
    typer.Option(metavar="DIR_OR_URL", help="The lake. Default: AUDIT_LAKE, the settings file, then ./lake."),
]
Config = Annotated[
    str | None, typer.Option(metavar="FILE", help="The settings file. Default: AUDIT_CONFIG, then ./audit.toml.")
]
Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The first day.")]
Until = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The last day, included.")
]
Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print the main table, or the one named by --section, as CSV.")]
RowsAsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be removed, and change nothing.")]
Section = Annotated[str | None, typer.Option(metavar="NAME", help="Only this section, by its key in --json.")]
Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Rows for each table. Default: 25 on screen, all in JSON and CSV."),
]


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"agent-audit {version('agent-audit')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command()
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
@app.command()
def reliability(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Success rates, latency, MTBF and incidents."""
    from audit_assets.cli import reliability_view

    reliability_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@app.command()
def errors(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Failed calls by class and message, each with an example."""
    from audit_assets.cli import errors_view

    errors_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@app.command()
def cost(
    by: Annotated[list[str] | None, typer.Option(metavar="A[,B]", help=(
        "Break down by agent, agent_version, subagent, model, provider, user, intent, tool, hour, date or tag:KEY."
    ))] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """What was spent, on what, and why that changed."""
    from audit_assets.cli import cost_view

    dimensions = [name.strip() for names in by or [] for name in names.split(",")]
    cost_view.show(dimensions, Request(lake, config, since, until, agent, json, csv, section, limit))


@app.command()
def support(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Task success, handoffs, feedback, waiting times and pass^k."""
    from audit_assets.cli import support_view

    support_view.show(Request(lake, config, since, until, agent, json, csv, section, limit))


@app.command()
def sessions(
    sort: Annotated[str, typer.Option(metavar="ORDER", help="By time, cost, failures or duration.")] = "time",
    outcome: Annotated[str | None, typer.Option(metavar="NAME", help="Only success, failure or unknown.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's.")] = None,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False, limit: Limit = None,
) -> None:
    """List sessions."""
    from audit_assets.cli import sessions_view

    sessions_view.show(sort, outcome, user, Request(lake, config, since, until, agent, json, csv, limit=limit))


@app.command()
def session(
    session_id: Annotated[str, typer.Argument(metavar="ID", help="The session's id, or its start.")],
    full: Annotated[bool, typer.Option("--full", help="Show every event, and all of its text.")] = False,
    lake: Lake = None, config: Config = None, json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Show one session as a timeline."""
    from audit_assets.cli import timeline_view

    timeline_view.show(session_id, full, Request(lake, config, as_json=json, as_csv=csv))


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A SELECT in DuckDB's dialect. Try SHOW TABLES.")],
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Query the lake's tables."""
    from audit_assets.cli import sql_view

    sql_view.show(query, Request(lake, config, since, until, agent, json, csv))


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="One log file, local or s3://.")],
    lake: Annotated[str | None, typer.Option(hidden=True)] = None, config: Config = None, json: Json = False,
) -> None:
    """Say how one file would be read, or draft a mapping for it. Writes nothing."""
    from audit_assets.cli import inspect_view

    inspect_view.show(file, Request(lake, config, as_json=json))


@app.command()
def status(lake: Lake = None, config: Config = None, json: Json = False) -> None:
    """Freshness, the last run, stale days, failing checks and quarantine."""
    from audit_assets.cli import status_view

    status_view.show(Request(lake, config, as_json=json))


@app.command()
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


@app.command()
def prune(dry_run: DryRun = False, lake: Lake = None, config: Config = None, json: Json = False) -> None:
    """Expire old payloads and events, as [retention] says, and seal their days."""
    from audit_assets.cli import privacy_view

    privacy_view.show_prune(dry_run, Request(lake, config, as_json=json))


@app.command()
def forget(
    user: Annotated[str, typer.Option(metavar="ID", help="The user's id, as logged or as its pseudonym.")],
    dry_run: DryRun = False, lake: Lake = None, config: Config = None, json: Json = False,
) -> None:
    """Remove one user's text and id from the lake, for good. Totals stay as they are."""
    from audit_assets.cli import privacy_view

    privacy_view.show_forget(user, dry_run, Request(lake, config, as_json=json))
# fmt: on


def main() -> None:
    sys.exit(exit_code(sys.argv[1:]))


def exit_code(arguments: list[str]) -> int:
    """Run a command. 0: done. 1: a check failed. 2: the job could not be done, and one line says why."""
    try:
        return int(app(arguments, prog_name="agent-audit", standalone_mode=False) or 0)
    except AuditError as error:
        problem, code = str(error), 1 if isinstance(error, CheckFailedError) else 2
    except typer.TyperException as error:
        problem, code = f"{error.format_message()} See --help.", 2
    except Exception as error:
        if not type(error).__module__.startswith("polars"):
            raise
        problem = f"Cannot read the lake: {str(error).partition(chr(10))[0]}. `agent-audit check` finds damaged files."
        code = 2
    # Names from logs and paths end up in messages.
    typer.echo("agent-audit: " + "".join(char if char.isprintable() else " " for char in problem), err=True)
    return code
