"""Every table of the lake, declared once."""

from audit_assets.tables.alerts import ALERT_ANNOTATIONS, ALERT_TABLES
from audit_assets.tables.declaration import Table
from audit_assets.tables.dossiers import DOSSIER_ANNOTATIONS, DOSSIER_TABLES
from audit_assets.tables.events import EVENTS, PAYLOADS
from audit_assets.tables.feed import FEED_HEALTH, FIELD_COUNTS
from audit_assets.tables.findings import DECISION_QUALITY, FACTS, FINDINGS, SESSION_AUDITS
from audit_assets.tables.inputs import QUARANTINE, RECORD_COUNTS, SOURCE_FILES
from audit_assets.tables.journal import JOURNAL
from audit_assets.tables.labels import LABEL_ANNOTATIONS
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
from audit_assets.tables.text_views import TEXT_VIEWS
from audit_assets.tables.verdicts import VERDICT_TABLES

__all__ = ["ANNOTATIONS", "EVENTS", "LLM_CALLS", "TABLES", "TOOL_CALLS", "Table"]

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        *(EVENTS, PAYLOADS),
        *(SESSIONS, TASKS, LLM_CALLS, TOOL_CALLS, ACTIVE_PERIODS),
        *(COST_ATTRIBUTION, ERROR_DISTRIBUTION, RELIABILITY, CALL_HEALTH, SUPPORT, FAILED_CALLS, INCIDENTS),
        *(FINDINGS, FACTS, SESSION_AUDITS, DECISION_QUALITY),
        *(*VERDICT_TABLES, *ALERT_TABLES, *DOSSIER_TABLES),
        *(SOURCE_FILES, QUARANTINE, RECORD_COUNTS),
        *(FEED_HEALTH, FIELD_COUNTS),
        *JOURNAL,
    )
}

ANNOTATIONS: dict[str, Table] = {
    table.name: table for table in (*LABEL_ANNOTATIONS, *ALERT_ANNOTATIONS, *DOSSIER_ANNOTATIONS, TEXT_VIEWS)
}
"""The tables that people add to. No stage builds them."""
