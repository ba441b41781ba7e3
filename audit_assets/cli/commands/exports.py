"""The commands that feed other tools."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, Config, Json, Lake, RowsAsCsv, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def sql(
    query: Annotated[str | None, typer.Argument(metavar="QUERY", help=(
        "A SELECT in DuckDB's dialect. Try SHOW TABLES. With --ddl: duckdb (the default), athena, trino or clickhouse."
    ))] = None,
    ddl: Annotated[bool, typer.Option("--ddl", help="Print the tables' definitions for an engine.")] = False,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: RowsAsCsv = False,
) -> None:
    """Query the lake's tables, or define them for another engine."""
    from audit_assets.cli import sql_view

    show = sql_view.show_ddl if ddl else sql_view.show
    show(query, Request(lake, config, since, until, agent, json, csv))


@commands.command()
def metrics(
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
) -> None:
    """Print the main figures, and how fresh they are, as Prometheus text."""
    from audit_assets.cli import metrics_view

    metrics_view.show(Request(lake, config, since, until, agent))
# fmt: on
