"""The release gate, the evaluation sets that it reads, and the sandbox that rehearses them."""

from typing import Any

from click import FLOAT, BadParameter, Group, argument, option

from audit_assets.cli.request import JSON, QUESTION, SECTIONS, Request, WholeNumber, takes

commands = Group()

_SIDE = "A version, tag:KEY=VALUE, YYYY-MM-DD..YYYY-MM-DD or lake:DIR_OR_URL. Repeat it to combine them."
_MUST_PASS = "Make this case, session, task or kind of task a must-pass case. Repeat it for more."


def _share(text: str) -> float:
    # `FloatRange` would let NaN through.
    if not 0 <= (share := float(FLOAT(text))) <= 1:
        raise BadParameter(f"{text} is not from 0 to 1.")
    return share


def _seconds(text: str) -> float:
    if not (seconds := float(FLOAT(text))) > 0:
        raise BadParameter(f"{text} is not above 0.")
    return seconds


@commands.command()
@option("--baseline", metavar="SIDE", multiple=True, required=True, help=_SIDE)
@option("--candidate", metavar="SIDE", multiple=True, required=True, help="What is to be released, in the same way.")
@option("--cases", metavar="FILE", help="Hold it to this set from export-cases.")
@option("--markdown", metavar="FILE", help="Write Markdown here; - prints it.")
@option("--junit", metavar="FILE", help="Write JUnit XML here; - prints it.")
@option("--unpaired", is_flag=True, help="Use all sessions, not only shared tasks.")
@option("--strict", is_flag=True, help="Exit with 2 if a metric is unclear.")
@takes(*QUESTION, *SECTIONS)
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
@takes(*QUESTION, *JSON)
def export_cases(request: Request, out: str, must_pass: tuple[str, ...], held_out: float, adversarial: bool) -> None:
    """Turn failures and thumbs-downs into an evaluation set."""
    from audit_assets.cli.views.export_cases import show

    show(out, must_pass, held_out, adversarial, request)


@commands.command()
@argument("file", metavar="CASES", help="A set from export-cases.")
@option("--entry", metavar="MODULE:FUNCTION", help="The agent: it takes a case's messages and returns the answer.")
@option("--command", metavar="COMMAND", help="Or a program in any language, which gets the mocks over MCP.")
@option("--mcp", is_flag=True, help="Or only serve one case's mocks, as an MCP server over stdio.")
@option("--out", metavar="DIR", default="trial/logs", help="Where to write the trial's logs.")
@option("--case", metavar="ID", multiple=True, help="Only this case. Repeat it for more.")
@option("--check", metavar="MODULE:FUNCTION", help="Grades a case, given it, the answer and the calls.")
@option("--judge", is_flag=True, help="Have the judge grade what nothing else does.")
@option("--faults", is_flag=True, help="Run each case again with each fault, and with its adversarial variants.")
@option("--fault", metavar="KIND", multiple=True, help="Only with this fault, such as 503. Repeat it for more.")
@option("--seed", metavar="N", type=int, default=0, help="Chooses where the faults strike.")
@option("--repeats", metavar="K", type=WholeNumber(1), default=1, help="Attempts at each case, for pass^k.")
@option("--timeout", metavar="SECONDS", type=_seconds, default=60, help="The time limit of each attempt.")
@option("--jobs", metavar="N", type=WholeNumber(1), default=4, help="Cases to run at once.")
@option("--agent-version", metavar="NAME", help="The version to log. Default: the recorder's.")
@option("--allow-known-broken", is_flag=True, help="Let cases that are marked as known to be broken fail.")
@option("--strict", is_flag=True, help="Exit with 2 if a case is unknown or stale, or left its recording.")
@option("--markdown", metavar="FILE", help="Write Markdown here; - prints it.")
@option("--junit", metavar="FILE", help="Write JUnit XML here; - prints it.")
@takes("agent", *SECTIONS)
def sandbox(request: Request, **options: Any) -> None:
    """Rehearse an agent on cases with mocked tools. Exits with 1 if one fails, and 2 if no outcome is known.

    Only tools decorated with @recorder.tool, or reached over MCP, are mocked. All other code runs for real.
    """
    from audit_assets.cli.views.sandbox import Options, show

    show(Options(**options), request)
