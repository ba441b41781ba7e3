"""The commands about an agent's contract and standing."""

import typer

commands = typer.Typer()
