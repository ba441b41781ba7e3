"""Has the audit's judge grade the attempts that nothing else could."""

import tempfile
from contextlib import ExitStack

import polars as pl
from msgspec.structs import replace

from audit_assets.config import Masking, Settings
from audit_assets.config.judge import Judge, Rubric
from audit_assets.errors import AuditError
from audit_assets.findings.judge.requests import JudgeLedger, Requests
from audit_assets.findings.judge.rubric import messages, transcript
from audit_assets.lake.store import Store
from audit_assets.masking.masker import Masker
from audit_assets.pricing.rates import PriceList
from audit_assets.releases.sandbox.attempts import Attempt
from audit_assets.releases.sandbox.grading import Grade
from audit_assets.releases.sandbox.logs import as_text
from audit_assets.tables.vocabulary import Kind

_STEP = dict.fromkeys(("kind", "name", "status", "input", "output", "error"), pl.String)


class Judging:
    """Each trial has the judge's whole budget to itself, since it may run where there is no lake."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        if settings.judge is None:
            raise AuditError("--judge needs a [judge] in the settings file.")
        self._judge: Judge = replace(settings.judge, paused=False)
        ledger = JudgeLedger(Store(closing.enter_context(tempfile.TemporaryDirectory()), is_writer=True))
        self._requests = Requests(self._judge, PriceList(settings.prices, settings.aliases), ledger, closing)
        self._masker = Masker(Masking(True, settings.masking.patterns))

    def grade(self, attempt: Attempt) -> Grade:
        rubric: Rubric = self._judge.rubric
        lines = transcript(_steps(attempt), self._masker, self._judge.max_input_chars)
        rulings = self._requests.send(messages(rubric, lines), {}) if lines else []
        if isinstance(rulings, str):
            return Grade(reason=f"the judge waits for {rulings}")
        for name, (verdict, reason) in zip(rubric.criteria, rulings, strict=False):
            if verdict == "fail":
                return Grade("failure", "judge", f"{name} (model-labelled): {reason}")
        return Grade("success", "judge") if {ruling.verdict for ruling in rulings} == {"pass"} else Grade()


def _steps(attempt: Attempt) -> pl.DataFrame:
    rows = [{"kind": Kind.USER_MESSAGE.value, "input": text} for text in attempt.mocks.case.messages]
    for served in attempt.mocks.served:
        call = served.call
        texts = {"input": as_text(call.arguments), "output": as_text(call.result), "error": call.error or ""}
        status = "error" if served.has_failed else "ok"
        rows.append({"kind": Kind.TOOL_CALL.value, "name": call.tool, "status": status, **texts})
    rows.append({"kind": Kind.RESPONSE.value, "output": as_text(attempt.answer)})
    return pl.DataFrame(rows, _STEP).with_row_index("seq", 1)
