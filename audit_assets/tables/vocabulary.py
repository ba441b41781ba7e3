"""The words that columns with a fixed set of values use."""

from enum import IntFlag, StrEnum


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


class IdKind(StrEnum):
    """What a record's identity rests on, where that is not an id which is unique by its nature."""

    PRODUCER = "producer"
    """An id of the producer's choosing, which it may use again."""
    CONTENT = "content"


class Tie(StrEnum):
    """How a key ties a record's thread to the others that have it."""

    SAME = "same"
    """They are one session, unless each has a name."""
    WITHIN = "within"
    """A span with no parent is part of the outer span that was running."""
    HISTORY = "history"
    """It stands for a whole run up to this step. A run that ends where another goes on is its earlier version."""
    GROWING = "growing"
    """The same, and a run that ends where another ends is a copy."""


class Convention(IntFlag):
    """How a producer's token counts depart from ours, in which each total includes its parts. These are stored."""

    CACHE_APART = 1
    REASONING_APART = 2
    TOTAL_IS_A_SUM = 4
    """It is only the stated input plus the stated output, and so proves nothing."""
    NO_CACHE_LIFETIME = 8
    """Its silence on one-hour cache writes does not mean that there were none."""
    AS_THE_PROVIDER = 16
    """The counts are the provider's under other names, so the model tells whether the cache is apart."""


class Sign(StrEnum):
    """What only some formats can log. In the others, seeing none proves nothing."""

    FAILED_MODEL_CALL = "failed_model_call"
    HANDOFF = "handoff"
    FALLBACK = "fallback"
    UNKNOWN_INTENT = "unknown_intent"


class UsageGap(StrEnum):
    """What a log leaves open about a call's tokens."""

    CACHE_LIFETIME = "cache_lifetime"
    ONLY_IN_TOTAL = "only_in_total"
    SEVERAL_REQUESTS = "several_requests"


class CostBasis(StrEnum):
    CONTRACT = "contract"
    LIST = "list"
    STATED = "stated"
    ESTIMATE = "estimate"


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
COMMAND_FAILED = "command_failed"
"""That of a tool which worked, and ran a command that did not."""
SKIPPED = "skipped"
"""That of a call which was not run, as one beside it had failed."""
SET_APART = (COMMAND_FAILED, REJECTED, SKIPPED)
"""The classes of failed calls that say nothing of how reliable a tool is, and so are no failures."""
FETCH = "fetch"
"""The operation that reads back an earlier response. It is no call."""
NAMING = "naming"
"""The operation of a record that only gives its `subagent` a `name`. It is no event."""
REMOVED_CALLS = "removed_calls"
"""The operation of a sum that has taken the place, in a log, of the calls between its start and its end."""
REMOVED_CALLS_AND_SUMS = "removed_calls_and_sums"
"""The same, if it also includes the sums that were among them."""
FILE_SESSION = "file-"
"""Begins the name of a session that is named for its file's first record."""
NONE = "(none)"
"""Stands for a missing value in a breakdown."""
