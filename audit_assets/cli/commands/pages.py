"""The commands that show the audit as pages."""

import typer

commands = typer.Typer()
