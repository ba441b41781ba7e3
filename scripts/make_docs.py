"""Writes the pages of `docs/` that come from the code. A test fails when they are out of date."""

from collections.abc import Iterator
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

from audit_assets.cli.main import app
from audit_assets.config import Settings
from audit_assets.rules.catalog import catalog
from audit_assets.rules.manual import described
from audit_assets.tables import ANNOTATIONS, TABLES, Table

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written by `make docs`. -->"

_TABLES_INTRO = """\
Each table is a folder of the lake with one Parquet file a day: `LAKE/<table>/YYYY-MM-DD.parquet`.
Timestamps are UTC, and days follow the lake's time zone. Unknown is null, never zero.
In the metric tables, from `cost_attribution` to `incidents`, counts are floats because they are weighted by
sampling; the `observed_*` counts beside them are not. [Metrics](metrics.md) has the definitions."""

_RULES_INTRO = "[Findings](findings.md) says how to tune these, add your own, and how often each is right."

_COMMANDS_INTRO = """\
Results go to standard output, and progress and warnings to standard error.

| Exit code | Meaning |
|---|---|
| 0 | Done. Quarantined records only warn. |
| 1 | One of the lake's own checks failed. |
| 2 | The job could not be done. One line says why and what to do. |

With no dates, a command covers the whole lake. Calls count on the day they happened, tasks on the day they
ended, and sessions on the day they started. A rate is followed by its 95% interval, and `-` means unknown.

`--json` gives an object of sections, or for `sessions` and `sql` a list of rows. In CSV, text that a spreadsheet
would run as a formula gets a leading apostrophe. `sql` reads the lake's tables and nothing else."""


def _table_section(table: Table) -> str:
    key = ", ".join(f"`{name}`" for name in table.key)
    rows = "\n".join(f"| `{column.name}` | {column.type_name} | {column.meaning} |" for column in table.columns)
    about = f"{table.row} Filed under {table.filed_under}. Key: {key}."
    return f"## {table.name}\n\n{about}\n\n| Column | Type | Meaning |\n|---|---|---|\n{rows}"


def _command_names(group: object, *above: str) -> Iterator[str]:
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join((*above, name))
        yield from _command_names(command, *above, name)


def _command_section(name: str) -> str:
    usage = CliRunner().invoke(app, [*name.split(), "--help"], prog_name="agent-audit", terminal_width=100).output
    return f"## {name}\n\n```text\n{usage}```"


def _rule_section(rule: dict[str, str]) -> str:
    facts = {
        "Default": "{state}; category `{category}`, severity `{severity}`, layer `{layer}`".format(**rule),
        "Needs": rule["needs"],
        "Settings": rule["settings"] and f"`{rule['settings']}`",
        "What to change": rule["advice"],
    }
    listed = "\n".join(f"- **{label}:** {text}" for label, text in facts.items() if text)
    return f"## {rule['rule']}\n\n{rule['finds']} {rule['details']}\n\n{listed}"


def pages() -> dict[str, str]:
    commands = _command_names(get_command(app))
    contents = " · ".join(f"[{name}](#{name})" for name in TABLES | ANNOTATIONS)
    parts = {
        "tables.md": [
            "# Tables",
            _NOTICE,
            _TABLES_INTRO,
            contents,
            *map(_table_section, (TABLES | ANNOTATIONS).values()),
        ],
        "rules.md": ["# Rules", _NOTICE, _RULES_INTRO, *map(_rule_section, described(catalog(Settings())).to_dicts())],
        "cli.md": ["# Commands", _NOTICE, _COMMANDS_INTRO, *map(_command_section, commands)],
    }
    return {name: "\n\n".join(sections) + "\n" for name, sections in parts.items()}


if __name__ == "__main__":
    for name, page in pages().items():
        (DOCS / name).write_text(page, encoding="utf-8")
