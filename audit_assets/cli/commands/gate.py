"""The release gate, and the evaluation sets that it reads."""

from click import FLOAT, BadParameter, Group, option

from audit_assets.cli.request import JSON, SCOPE, SECTIONS, Request, takes

commands = Group()

_SIDE = "A version, tag:KEY=VALUE, YYYY-MM-DD..YYYY-MM-DD or lake:DIR_OR_URL. Repeat it to combine them."
_MUST_PASS = "Make this case, session, task or kind of task a must-pass case. Repeat it for more."


def _share(text: str) -> float:
    # `FloatRange` would let NaN through.
    if not 0 <= (share := float(FLOAT(text))) <= 1:
        raise BadParameter(f"{text} is not from 0 to 1.")
    return share


@commands.command()
@option("--baseline", metavar="SIDE", multiple=True, required=True, help=_SIDE)
@option("--candidate", metavar="SIDE", multiple=True, required=True, help="What is to be released, in the same way.")
@option("--cases", metavar="FILE", help="Hold it to this set from export-cases.")
@option("--markdown", metavar="FILE", help="Write Markdown here; - prints it.")
@option("--junit", metavar="FILE", help="Write JUnit XML here; - prints it.")
@option("--unpaired", is_flag=True, help="Use all sessions, not only shared tasks.")
@option("--strict", is_flag=True, help="Exit with 2 if a metric is unclear.")
@takes(*SCOPE, *SECTIONS)
def compare(
    request: Request,
    baseline: tuple[str, ...],
    candidate: tuple[str, ...],
    cases: str | None,
    markdown: str | None,
    junit: str | None,
    unpaired: bool,
    strict: bool,
) -> None:
    """Say whether a release is worse than a baseline. Exits with 1 if so, and 2 with too little data."""
    from audit_assets.cli.views.compare import Options, show

    show(Options(baseline, candidate, cases, unpaired, strict, markdown, junit), request)


@commands.command()
@option("--out", metavar="FILE", default="cases.jsonl", help="The set to write, or to add to.")
@option("--must-pass", metavar="ID", multiple=True, help=_MUST_PASS)
@option("--held-out", metavar="SHARE", type=_share, default=0.2, help="Of new cases, to hold out: 0 to 1.")
@option("--adversarial", is_flag=True, help="Add variants with injected instructions and boundary arguments.")
@takes(*SCOPE, *JSON)
def export_cases(request: Request, out: str, must_pass: tuple[str, ...], held_out: float, adversarial: bool) -> None:
    """Turn failures and thumbs-downs into an evaluation set."""
    from audit_assets.cli.views.export_cases import show

    show(out, must_pass, held_out, adversarial, request)
