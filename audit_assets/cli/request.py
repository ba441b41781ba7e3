"""The flags that commands share."""

from dataclasses import dataclass
from datetime import datetime

from audit_assets.errors import AuditError


@dataclass(frozen=True)
class Request:
    lake: str | None = None
    config: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    as_json: bool = False
    as_csv: bool = False
    section: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise AuditError("--json and --csv cannot be used together. Choose one.")
