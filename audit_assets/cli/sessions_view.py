"""`agent-audit sessions`."""

import polars as pl

from audit_assets.cli import output
from audit_assets.cli.answering import as_stored, scope_of, screen_for
from audit_assets.cli.request import Request
from audit_assets.cli.screen import cell
from audit_assets.queries.figures import Row, count, money
from audit_assets.queries.sessions import sessions


def show(order: str, outcome: str | None, user: str | None, request: Request) -> None:
    scope = scope_of(request)
    found = sessions(scope, order, outcome, user and as_stored(user, request))
    if request.as_json or request.as_csv:
        rows = (found.head(request.limit) if request.limit else found).collect()
        output.write(output.as_json(output.records(rows)) if request.as_json else output.as_csv(rows))
        return

    screen = screen_for(scope, request, "Sessions")
    rows = found.head(screen.limit).collect()
    # The time of day gives way to the year where the title leaves that in doubt.
    pattern = "%m-%d %H:%M" if len({day.year for day in scope.period() or ()}) == 1 else "%Y-%m-%d"
    numbers = {
        "Started": lambda row: screen.time(row["started_at"], pattern) if row["started_at"] else str(row["date"]),
        "Calls": lambda row: count(row["llm_calls"] + row["tool_calls"]),
        "Failed": lambda row: count(row["failed_llm_calls"] + row["failed_tool_calls"]),
        "Cost": _cost,
        "Outcome": cell("outcome"),
    }
    words = {"Session": cell("session_id"), "Agent": cell("agent")}
    screen.table(f"By {order}", rows, words, numbers, spare=[["Agent"], ["Calls"]])
    screen.note_rest(found.select(pl.len()).collect().item())
    if rows["unpriced_calls"].sum():
        screen.line("+ has unpriced calls as well", "dim")
    output.write(screen.text())


def _cost(row: Row) -> str:
    return money(row["cost_usd"]) + ("+" if row["unpriced_calls"] else "")
