"""The release gate, and the evaluation sets that it reads."""

from typing import Annotated

import typer

from audit_assets.cli.options import Agent, Config, Csv, Json, Lake, Limit, Section, Since, Until
from audit_assets.cli.request import Request

commands = typer.Typer()


# fmt: off
@commands.command()
def compare(
    baseline: Annotated[list[str], typer.Option(metavar="SIDE", help=(
        "A version, tag:KEY=VALUE, YYYY-MM-DD..YYYY-MM-DD or lake:DIR_OR_URL. Repeat it to combine them."
    ))],
    candidate: Annotated[list[str], typer.Option(metavar="SIDE", help="What is to be released, in the same way.")],
    cases: Annotated[str | None, typer.Option(metavar="FILE", help="Hold it to this set from export-cases.")] = None,
    markdown: Annotated[str | None, typer.Option(metavar="FILE", help="Write Markdown here; - prints it.")] = None,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write JUnit XML here; - prints it.")] = None,
    unpaired: Annotated[bool, typer.Option("--unpaired", help="Use all sessions, not only shared tasks.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 2 if a metric is unclear.")] = False,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False, csv: Csv = False, section: Section = None, limit: Limit = None,
) -> None:
    """Gate a release. Exits with 1 if the candidate is worse, and 2 with too little data."""
    from audit_assets.cli import compare_view

    options = compare_view.Options(baseline, candidate, cases, unpaired, strict, markdown, junit)
    compare_view.show(options, Request(lake, config, since, until, agent, json, csv, section, limit))


@commands.command()
def export_cases(
    out: Annotated[str, typer.Option(metavar="FILE", help="The set to write, or to add to.")] = "cases.jsonl",
    must_pass: Annotated[list[str] | None, typer.Option(metavar="ID", help=(
        "Make this case, session, task or kind of task a must-pass case. Repeat it for more."
    ))] = None,
    held_out: Annotated[float, typer.Option(min=0, max=1, metavar="SHARE", help="Of new cases, to hold out.")] = 0.2,
    adversarial: Annotated[
        bool, typer.Option("--adversarial", help="Add variants with injected instructions and boundary arguments.")
    ] = False,
    lake: Lake = None, config: Config = None, since: Since = None, until: Until = None, agent: Agent = None,
    json: Json = False,
) -> None:
    """Turn failures and thumbs-downs into a versioned evaluation set."""
    from audit_assets.cli import cases_view

    cases_view.show(out, must_pass or [], held_out, adversarial, Request(lake, config, since, until, agent, json))
# fmt: on
