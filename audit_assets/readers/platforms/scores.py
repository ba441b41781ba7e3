"""What a platform's named score says: an outcome, a user's feedback, or only a number."""

import re

from audit_assets.readers.record import Record
from audit_assets.tables.vocabulary import Kind

# A score has no direction of its own: 1 is good for `correctness` and bad for `toxicity`. Only these names are plain.
_OUTCOME = re.compile(r"(task_)?(success|succeeded|resolved|reward)")
_FEEDBACK = re.compile(r"user_(feedback|score|thumbs)|thumbs(_up)?")


def score_record(identity: str, name: str, value: float | None) -> Record:
    record = Record(identity, Kind.MEASURE, name=name, value=value)
    plain_name = re.sub(r"[ -]", "_", name.lower())
    if value is not None and _OUTCOME.fullmatch(plain_name):
        record.kind, record.reward, record.value = Kind.TASK_END, value, None
    elif value in (-1, 0, 1) and _FEEDBACK.fullmatch(plain_name):
        record.kind, record.value = Kind.FEEDBACK, 1.0 if value == 1 else -1.0
    return record


def join_trace(score: Record, trace_id: str, span_id: str | None) -> None:
    score.thread, score.trace_id = f"trace\t{trace_id}", trace_id
    # Only a span can have a span as its parent.
    score.instrumentor, score.producer_parent_id = "", span_id
