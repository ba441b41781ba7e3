"""The program: its commands, and its exit codes."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from audit_assets.cli.commands import alerts, dossiers, exports, findings, gate, pages, questions, review, upkeep
from audit_assets.errors import AuditError, CheckFailedError

app = typer.Typer(
    name="agent-audit",
    help="Audit LLM agents from their logs: are they reliable, what do they cost, and do they help?",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for family in (upkeep, questions, findings, alerts, gate, dossiers, review, pages, exports):
    app.add_typer(family.commands)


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


def main() -> None:
    # The heap is mostly imported modules, which are not worth searching for cycles, least of all on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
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
