"""The commands that show the audit as pages."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, By, Config, Lake, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def report(
    out: Annotated[str, typer.Option(metavar="FILE", help="Where to write it, or - to print it.")] = "report.html",
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
) -> None:
    """Write the audit as one HTML file, to send or print."""
    from audit_assets.cli import pages_view

    pages_view.write(out, Request(lake, config, since, until, agent))


@commands.command()
def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help=(
        "Where to listen. Any but loopback needs a token in AUDIT_SERVE_TOKEN."
    ))] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="With 0, any free one.")] = 8377,
    unmasked: Annotated[bool, typer.Option("--unmasked", help=(
        "Show text that is kept as `full` without masking it, and record each view."
    ))] = False,
    by: By = None, lake: Lake = None, config: Config = None,
) -> None:
    """Browse the audit, and replay any session."""
    from audit_assets.cli import pages_view

    pages_view.listen(host, port, unmasked, by, Request(lake, config))
# fmt: on
