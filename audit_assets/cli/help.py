"""The list of commands in `--help`."""

from typing import Any

from typer.core import TyperGroup

HEADINGS = {
    "Read logs": ("run", "inspect"),
    "Ask": ("reliability", "errors", "cost", "support", "findings", "rules", "sessions", "session", "sql"),
    "Show": ("report", "serve", "metrics"),
    "Act": ("alerts", "compare", "export-cases", "dossier", "set-standing", "review", "verdicts"),
    "Look after the lake": ("status", "check", "prune", "forget"),
}


class Commands(TyperGroup):
    """Typer groups commands only through Rich, which takes longer to load than all the rest."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in HEADINGS.items():
            with formatter.section(heading):
                room = formatter.width - width - 4
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(room)) for name in names]
                )
