"""The commands about rules and what they found."""

import typer

commands = typer.Typer()
