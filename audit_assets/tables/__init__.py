"""Every table of the lake, declared once."""

from audit_assets.tables.declaration import Table
from audit_assets.tables.events import EVENTS, PAYLOADS
from audit_assets.tables.feed import FEED_HEALTH, FIELD_COUNTS
from audit_assets.tables.inputs import QUARANTINE, RECORD_COUNTS, SOURCE_FILES
from audit_assets.tables.journal import JOURNAL
from audit_assets.tables.metrics import (
    CALL_HEALTH,
    COST_ATTRIBUTION,
    ERROR_DISTRIBUTION,
    FAILED_CALLS,
    INCIDENTS,
    RELIABILITY,
    SUPPORT,
)
from audit_assets.tables.sessions import ACTIVE_PERIODS, LLM_CALLS, SESSIONS, TASKS, TOOL_CALLS

__all__ = ["EVENTS", "LLM_CALLS", "TABLES", "TOOL_CALLS", "Table"]

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        *(EVENTS, PAYLOADS),
        *(SESSIONS, TASKS, LLM_CALLS, TOOL_CALLS, ACTIVE_PERIODS),
        *(COST_ATTRIBUTION, ERROR_DISTRIBUTION, RELIABILITY, CALL_HEALTH, SUPPORT, FAILED_CALLS, INCIDENTS),
        *(SOURCE_FILES, QUARANTINE, RECORD_COUNTS),
        *(FEED_HEALTH, FIELD_COUNTS),
        *JOURNAL,
    )
}
