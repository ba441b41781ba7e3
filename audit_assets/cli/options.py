"""The flags that several commands have."""

from datetime import datetime
from typing import Annotated

import typer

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
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who is saying so. Default: your login name.")]
