"""The words that columns with a fixed set of values use."""

from enum import StrEnum


class Kind(StrEnum):
    """What an event is. Events of the same instant are put in this order."""

    SESSION_START = "session_start"
    TASK_START = "task_start"
    USER_MESSAGE = "user_message"
    AGENT = "agent"
    CHAIN = "chain"
    INTENT = "intent"
    MEMORY_READ = "memory_read"
    RETRIEVAL = "retrieval"
    PLAN = "plan"
    PROGRESS = "progress"
    LLM_CALL = "llm_call"
    THOUGHT = "thought"
    DECISION = "decision"
    CONFIRMATION = "confirmation"
    TOOL_CALL = "tool_call"
    FALLBACK = "fallback"
    MEMORY_WRITE = "memory_write"
    GUARDRAIL = "guardrail"
    COMPACTION = "compaction"
    OTHER = "other"
    RESPONSE = "response"
    MILESTONE = "milestone"
    HANDOFF = "handoff"
    TASK_END = "task_end"
    MEASURE = "measure"
    FEEDBACK = "feedback"
    EVENTS_DROPPED = "events_dropped"
    HEARTBEAT = "heartbeat"
    SESSION_END = "session_end"


class Status(StrEnum):
    OK = "ok"
    ERROR = "error"
    TIMEOUT = "timeout"
    UNFINISHED = "unfinished"


class Category(StrEnum):
    """What sort of fault a rule finds."""

    LOGIC = "logic"
    INVENTED_FACT = "invented_fact"
    WASTE = "waste"
    DATA = "data"
    SAFETY = "safety"
    CONTRACT = "contract"


class Severity(StrEnum):
    """From the least to the worst."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


CALLS = [Kind.LLM_CALL.value, Kind.TOOL_CALL.value]
FAILED = [Status.ERROR.value, Status.TIMEOUT.value]
OUTCOMES = ("success", "failure", "unknown")
REJECTED = "rejected"
"""The error class of a call that a person declined."""
NONE = "(none)"
"""Stands for a missing value in a breakdown."""
