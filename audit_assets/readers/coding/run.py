"""What the readers of whole runs share."""

from dataclasses import dataclass
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.record import Phase, Record
from audit_assets.tables.vocabulary import Kind

LAST_POSITION = 2**62
"""For a run's totals. Copies take their lowest position, and an earlier copy of the file ended sooner."""


@dataclass
class Run:
    """Makes the records of one session, numbered in the order in which they are made."""

    session_id: str
    agent: str | None = None
    position: int = 0

    def record(self, kind: Kind, own_id: str, phase: Phase | None = None, **fields: Any) -> Record:
        """`own_id` is the same in every copy of the log. A call's start and end share one."""
        self.position += 1
        record = Record(f"{self.session_id}\t{kind}\t{own_id}\t{phase}", kind, phase, self.session_id, **fields)
        record.producer_id, record.position, record.agent = f"{kind}:{own_id}", self.position, self.agent
        return record


def marked_opening(steps: list[Any], mark: str) -> list[Any]:
    """The steps up to the first that has `mark`, a value no other run shares. They name a run however far it got."""
    is_marked = (isinstance(step, dict) and step.get(mark) for step in steps)
    return steps[: next((index + 1 for index, marked in enumerate(is_marked) if marked), None)]


def stated_cost(value: Any) -> float | None:
    """These agents write 0 for a model whose price they do not know."""
    return values.number(value) or None


def milliseconds(seconds: Any) -> float | None:
    stated = values.number(seconds)
    return stated * 1000 if stated and stated > 0 else None
