"""The commands about alerts."""

import typer

commands = typer.Typer()
