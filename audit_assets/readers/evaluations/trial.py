"""One attempt at one task of a benchmark, which is one session."""

from dataclasses import dataclass
from typing import Any

from audit_assets.readers.record import Record
from audit_assets.tables.vocabulary import Kind


@dataclass(frozen=True)
class Trial:
    session_id: str
    agent: str
    model: str | None
    """The model under test. As the agent's version, it keeps two models' trials of a task apart."""

    def record(self, kind: Kind, own_id: str, **fields: Any) -> Record:
        """`own_id` is the same in every copy of the log, and for no other record of the trial."""
        record = Record(f"{self.session_id}\t{kind}\t{own_id}", kind, None, self.session_id, **fields)
        record.producer_id, record.agent, record.agent_version = own_id, self.agent, self.model
        return record
