"""The release gate."""

import typer

commands = typer.Typer()
