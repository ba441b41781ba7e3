"""`agent-audit review label`, `import` and `labels`."""

from pathlib import Path

import polars as pl

from audit_assets.cli import output
from audit_assets.cli.answering import as_stored, lake_settings_of, scope_of, screen_for
from audit_assets.cli.request import Request
from audit_assets.cli.screen import Screen, cell
from audit_assets.errors import AuditError
from audit_assets.pipeline.labelling import record_label, record_labels
from audit_assets.queries.figures import count, counted
from audit_assets.queries.labels import labels
from audit_assets.queries.sessions import session
from audit_assets.review.sheet import decoded, read_sheet


def show_label(name: str, label: str, step: str | None, note: str | None, by: str | None, request: Request) -> None:
    lake = scope_of(request).lake
    session_id = session(lake, as_stored(name, request))["summary"]["session_id"].item()
    added = record_label(lake, lake_settings_of(request), session_id, label, step, note, by)
    said = "That label already stands."
    for row in added.to_dicts():
        subject = f"step {row['seq']} of {session_id}" if step else session_id
        said = f"{row['recorded_by']} labelled {subject}: {row['label']}."
    _confirm(said, added, lake.timezone, request)


def show_import(file: str, encoding: str | None, by: str | None, request: Request) -> None:
    lake = scope_of(request).lake
    try:
        content = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise AuditError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    try:
        given = read_sheet(decoded(content, file, encoding), file)
        if not given:
            raise AuditError(f"{file} has no labels. Fill in its `label` column with success, failure or unknown.")
        added = record_labels(lake, lake_settings_of(request), given, by)
    except AuditError as error:
        raise AuditError(f"{error} Nothing was imported.") from error
    repeats = f"; {count(len(given) - len(added))} already stood" if len(added) < len(given) else ""
    _confirm(f"Recorded {counted(len(added), 'label')}{repeats}.", added, lake.timezone, request)


def _confirm(said: str, added: pl.DataFrame, timezone: str, request: Request) -> None:
    screen = Screen(timezone)
    screen.line(said)
    output.write(output.as_json(output.records(added)) if request.as_json else screen.text())


def show_labels(with_replaced: bool, request: Request) -> None:
    scope = scope_of(request)
    rows = labels(scope, with_replaced)
    if request.as_json or request.as_csv:
        rows = rows.head(request.limit or len(rows))
        output.write(output.as_json(output.records(rows)) if request.as_json else output.as_csv(rows))
        return
    screen = screen_for(scope, request, "Labels")
    words = {
        "Session": cell("session_id"),
        "Step": cell("seq", count),
        "Label": cell("label"),
        "By": cell("recorded_by"),
        "When": cell("recorded_at", screen.time),
        "Note": cell("note", lambda note: note or ""),
    }
    if rows.is_empty():
        screen.line("\nThere are none. `agent-audit review` picks sessions to label.")
    else:
        screen.table("Latest first", rows, words, {}, spare=[["When"]])
    output.write(screen.text())
