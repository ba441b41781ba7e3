"""The commands that feed other tools."""

import typer

commands = typer.Typer()
