"""The release gate, and the evaluation sets that it reads."""

from typing import Annotated

from typer import Option, Typer

from audit_assets.cli.request import JSON, SCOPE, SECTIONS, Request, takes

commands = Typer()

_SIDE = "A version, tag:KEY=VALUE, YYYY-MM-DD..YYYY-MM-DD or lake:DIR_OR_URL. Repeat it to combine them."
_MUST_PASS = "Make this case, session, task or kind of task a must-pass case. Repeat it for more."


@commands.command()
@takes(*SCOPE, *SECTIONS)
def compare(
    request: Request,
    baseline: Annotated[list[str], Option(metavar="SIDE", help=_SIDE)],
    candidate: Annotated[list[str], Option(metavar="SIDE", help="What is to be released, in the same way.")],
    cases: Annotated[str | None, Option(metavar="FILE", help="Hold it to this set from export-cases.")] = None,
    markdown: Annotated[str | None, Option(metavar="FILE", help="Write Markdown here; - prints it.")] = None,
    junit: Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML here; - prints it.")] = None,
    unpaired: Annotated[bool, Option("--unpaired", help="Use all sessions, not only shared tasks.")] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 2 if a metric is unclear.")] = False,
) -> None:
    """Say whether a release is worse than a baseline. Exits with 1 if so, and 2 with too little data."""
    from audit_assets.cli.views.compare import Options, show

    show(Options(baseline, candidate, cases, unpaired, strict, markdown, junit), request)


@commands.command()
@takes(*SCOPE, *JSON)
def export_cases(
    request: Request,
    out: Annotated[str, Option(metavar="FILE", help="The set to write, or to add to.")] = "cases.jsonl",
    must_pass: Annotated[list[str] | None, Option(metavar="ID", help=_MUST_PASS)] = None,
    held_out: Annotated[float, Option(min=0, max=1, metavar="SHARE", help="Of new cases, to hold out.")] = 0.2,
    adversarial: Annotated[
        bool, Option("--adversarial", help="Add variants with injected instructions and boundary arguments.")
    ] = False,
) -> None:
    """Turn failures and thumbs-downs into an evaluation set."""
    from audit_assets.cli.views.export_cases import show

    show(out, must_pass or [], held_out, adversarial, request)
