"""`agent-audit sql`."""

import os
from datetime import datetime
from typing import Any

from audit_assets.cli import output
from audit_assets.cli.answering import scope_of
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen
from audit_assets.errors import AuditError
from audit_assets.queries.ddl import ddl
from audit_assets.queries.figures import counted
from audit_assets.queries.sql import sql

_ROWS_ON_SCREEN = 1000


def show(query: str | None, request: Request) -> None:
    if query is None:
        raise AuditError('Give a query, such as "SELECT * FROM sessions LIMIT 5", or --ddl.')
    scope = scope_of(request)
    rows = sql(scope, query)
    if request.as_json or request.as_csv:
        output.write(output.as_json(output.records(rows)) if request.as_json else output.as_csv(rows))
        return
    screen = Screen(scope.lake.timezone)
    cells = [[_text(value) for value in row] for row in rows.head(_ROWS_ON_SCREEN).iter_rows()]
    screen.grid(rows.columns, cells, [dtype.is_numeric() or dtype.is_temporal() for dtype in rows.dtypes])
    if len(rows) != len(cells) or not cells:
        screen.line(f"{counted(len(rows), 'row')}{'. --csv and --json print all.' if cells else ''}", "dim")
    output.write(screen.text())


def show_ddl(engine: str | None, request: Request) -> None:
    if request != Request(request.lake, request.config):
        raise AuditError("--ddl defines whole tables, in SQL. Leave out --since, --until, --agent, --json and --csv.")
    s3_endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    output.write(ddl(scope_of(request).lake, engine or "duckdb", s3_endpoint))


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.12g}"))
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "NULL" if value is None else str(value)
