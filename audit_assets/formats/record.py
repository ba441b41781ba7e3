"""The normalized record that every reader produces."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from audit_assets.tables.columns import TOKEN_NAMES
from audit_assets.tables.vocabulary import IdKind, Kind, Status

READERS_REVISION = 2
"""Raise it when the readers take more from a log, so that the files which are still there are read again."""

Phase = Literal["start", "end"]


class Record(Struct, omit_defaults=True, gc=False):
    """One event, or half of one. Fields named like a column of `events` or `payloads` mean the same.

    Token counts are the exception: they are as the producer stated them, by its `convention`.
    """

    identity: str
    """Equal for all copies of this record, in any file, and for no other record."""
    kind: Kind
    phase: Phase | None = None
    session_id: str | None = None
    thread: str | None = None
    """Records of one thread, such as a trace, end up in one session whichever each names. Default: the session."""
    id_kind: IdKind | None = None
    response_id: str | None = None
    """The provider's id, like `request_id`. Any log that has it tells of the same call."""
    request_id: str | None = None
    tie: str | None = None
    """A `Tie`, a colon, and the key."""
    position: int | None = None
    """Order in the file. Only for records whose time and id cannot order them: it differs between copies."""
    ts: int | None = None
    """Microseconds since the epoch, like `ended_at`."""
    ended_at: int | None = None
    duration_ms: float | None = None
    time_to_first_token_ms: float | None = None
    clock_skew_ms: float | None = None
    instrumentor: str | None = None
    """The library that wrote a span; empty if it is not named. None for what is not a span."""
    service: str | None = None
    """Stands in for the agent's name if no record of the session has one."""
    session_tags: str | None = None
    sample_rate: float | None = None

    name: str | None = None
    status: Status | None = None
    error_type: str | None = None
    layer: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    subagent: str | None = None
    user_id: str | None = None
    intent: str | None = None
    tags: str | None = None
    model: str | None = None
    requested_model: str | None = None
    """Only from a field that a reply does not overwrite. A start's `model` is taken as it."""
    provider: str | None = None
    operation: str | None = None
    endpoint: str | None = None
    """The host that the request went to."""
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    convention: int | None = None
    """Flags of `Convention`."""
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_5m_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    extra_input_tokens: int | None = None
    """Input of other kinds that is stated beside `input_tokens`. Output likewise."""
    extra_output_tokens: int | None = None
    total_tokens: int | None = None
    units: str | None = None
    """A JSON object of all other counts, known or not."""
    iterations: str | None = None
    """A JSON array of the counts of each inference within the call."""
    charged_cost_usd: float | None = None
    """A cost that the reply itself stated."""
    reported_cost_usd: float | None = None
    requested_tools: list[str] | None = None
    prompt_version: str | None = None
    context_tokens: int | None = None
    context_hash: str | None = None
    confidence: float | None = None
    retry_count: int | None = None
    is_fallback: bool | None = None
    is_cache_hit: bool | None = None
    is_result_json: bool | None = None
    business_impact: str | None = None
    task_id: str | None = None
    case_hash: str | None = None
    reward: float | None = None
    value: float | None = None
    producer_id: str | None = None
    producer_parent_id: str | None = None
    call_id: str | None = None
    trace_id: str | None = None
    trace_url: str | None = None
    source_index: int | None = None
    source_format: str | None = None
    """Only where it is not the file's."""

    input: str | None = None
    output: str | None = None
    thought: str | None = None
    error: str | None = None
    goal: str | None = None
    plan: str | None = None
    alternatives: str | None = None
    context: str | None = None
    tool_definitions: str | None = None
    reference_actions: str | None = None
    attributes: str | None = None


Columns = dict[str, list[Any]]
"""By key or by field, the values of many events or records."""

COUNT_FIELDS = (*TOKEN_NAMES, "cache_write_5m_tokens", "extra_input_tokens", "extra_output_tokens", "total_tokens")
USAGE_FIELDS = (
    *COUNT_FIELDS,
    *("units", "iterations", "convention", "charged_cost_usd", "endpoint", "service_tier", "speed", "region"),
)


class BadRecord(Struct):
    """A record for the quarantine. `reason` is for the user."""

    reason: str
    excerpt: str


def as_columns(structs: Sequence[Struct], names: Sequence[str]) -> Columns:
    """`names` are those of all their fields, in order."""
    cells: list[Any] = []
    for each in structs:
        cells += astuple(each)
    return {name: cells[place :: len(names)] for place, name in enumerate(names)}
