"""The commands for people who review sessions."""

import typer

commands = typer.Typer()
