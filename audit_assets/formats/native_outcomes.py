"""How a native event went, from its words, flags and errors."""

from typing import Any

from msgspec import UNSET

from audit_assets.formats.columns import apply, apply_distinct, unzipped
from audit_assets.formats.failures import as_status, has_error_flag, status_of
from audit_assets.formats.record import Phase, Record
from audit_assets.tables.vocabulary import Status

_VERDICTS = ("approved", "success", "status")
_ONLY_ENDED = ("none", "complete", "completed", "done", "finished")


def read_outcome(record: Record, event_type: str, rest: dict[str, Any]) -> None:
    """A `status` that we know is taken out of the rest."""
    verdict = unzipped(apply_distinct(_verdict, *map(rest.get, _VERDICTS)))
    stated = record.error, record.error_type, record.reward, record.output, rest.get("status"), *verdict
    record.status, record.error_type, word = unzipped(apply(_outcome, event_type, record.phase, *stated))
    if word is UNSET:
        rest.pop("status", None)
    elif "status" in rest:
        rest["status"] = word


def _outcome(
    event_type: str,
    phase: Phase | None,
    error: str | None,
    error_type: str | None,
    reward: float | None,
    output: str | None,
    written: Any,
    word: Any,
    by_word: Status | None,
) -> tuple[Status | None, str | None, Any]:
    """The status, the error's type, and the `status` as it was written unless we know that word."""
    status = by_word
    if event_type in ("TASK_COMPLETED", "TASK_FAILED"):
        status = Status.ERROR if event_type == "TASK_FAILED" else status or Status.OK
        # To have completed a task is not to have earned its reward.
        if reward is not None and status is Status.OK and word_of(word) in _ONLY_ENDED:
            status = None
    elif phase == "end":
        if has_error_flag(output) or (status is None and (error or error_type)):
            status = Status.ERROR
        elif word is None:
            status = Status.OK
    if by_word is None:
        return status, error_type, written
    return status, error_type or (None if by_word is Status.OK else str(word)), UNSET


def _verdict(*stated: Any) -> tuple[Any, Status | None]:
    """The word that counts, and its meaning."""
    word = None
    for key, value in zip(_VERDICTS, stated, strict=True):
        if value not in (None, UNSET, ""):
            word = as_status(key, value)
    return word, None if word is None else status_of(word) or status_of(word_of(word))


def word_of(value: Any) -> str:
    """A status or a kind as text that is the same however it was stored: `200`, `200.0` and `"200.0"` are one code."""
    word = str(value).strip().casefold()
    return word[:-2] if word.endswith(".0") and word[:-2].lstrip("-").isdigit() else word
