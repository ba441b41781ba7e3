"""The commands that take the audit to a browser or another tool."""

from typing import Annotated

from typer import Argument, Option, Typer

from audit_assets.cli.request import ROWS, SCOPE, Request, takes

commands = Typer()

_QUERY = "A SELECT in DuckDB's dialect. Try SHOW TABLES. With --ddl: duckdb (the default), athena, trino or clickhouse."


@commands.command()
@takes(*SCOPE, *ROWS)
def sql(
    request: Request,
    query: Annotated[str | None, Argument(metavar="QUERY", help=_QUERY)] = None,
    ddl: Annotated[bool, Option("--ddl", help="Print the tables' definitions for an engine.")] = False,
) -> None:
    """Query the tables, or define them for another engine."""
    from audit_assets.cli.views.sql import show

    show(query, ddl, request)


@commands.command()
@takes(*SCOPE)
def report(
    request: Request,
    out: Annotated[str, Option(metavar="FILE", help="Where to write it, or - to print it.")] = "report.html",
) -> None:
    """Write the audit as one HTML file, to send or print."""
    from audit_assets.cli.views.report import show

    show(out, request)


@commands.command()
@takes("by")
def serve(
    request: Request,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs AUDIT_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="With 0, any free one.")] = 8377,
    unmasked: Annotated[
        bool, Option("--unmasked", help="Show text that is kept as `full` unmasked, and record each view.")
    ] = False,
) -> None:
    """Browse the audit, and replay any session."""
    from audit_assets.cli.views.serve import show

    show(host, port, unmasked, request)


@commands.command()
@takes(*SCOPE)
def metrics(request: Request) -> None:
    """Print the main figures as Prometheus text."""
    from audit_assets.cli.views.metrics import show

    show(request)
