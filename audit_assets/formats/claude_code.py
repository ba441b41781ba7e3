"""Claude Code transcripts: one line for each block of each message.

A response's lines all repeat its usage, and resumed sessions and side questions replay earlier lines, even
under another session id. So every record is identified by the API's own ids, and is a thread of its own.
Gateways and other models reuse ids, such as `call_0`: those are told apart by their message, line or time.
"""

import re
from functools import lru_cache
from operator import add, attrgetter, eq
from typing import Any, cast

from msgspec.structs import astuple

from audit_assets.formats import values
from audit_assets.formats.columns import apply, for_all, given_or, holds, only_alone, same, unzipped
from audit_assets.formats.fields import field_of
from audit_assets.formats.messages import Parts, ToolCall, parts_of
from audit_assets.formats.reader import SHAPE_ERRORS, Item, Reader
from audit_assets.formats.record import Phase, Record
from audit_assets.formats.usage import read_counts, set_usage
from audit_assets.formats.whole_runs import stated_cost
from audit_assets.tables.vocabulary import NAMING, IdKind, Kind, Status

_BOOKKEEPING_KEYS = {"summary": "leafUuid", "file-history-snapshot": "snapshot"}
_INJECTED_IF = ("isMeta", "isCompactSummary", "isSidechain")
PROMPT, LAST_ATTEMPT = "prompt in", "failure in"
"""With the session, they stand in for the id that a transcript and the telemetry do not share. Time does the rest."""
_is_anthropics_id = re.compile(r"msg_(bdrk_|vrtx_)?01\w{20,}$").match
_is_unique_tool_id = re.compile(r"toolu_\w{20}").match
_is_iflows_session = re.compile(r"session-[0-9a-f-]{36}").fullmatch
is_side_file = re.compile(
    r"/(subagents/(.+/)?agent-[^/]+\.meta\.json|[0-9a-f-]{36}/(tool-results|session-memory)/.+|sessions-index\.json)$"
    r"|/\.claude/(?!projects/.*\.jsonl)(projects|todos|tasks|plans|debug|cache|plugins|skills|agents|commands|statsig"
    r"|telemetry|ide|backups|file-history|shell-snapshots|session-env|paste-cache|history\.jsonl$|[^/]+\.(json|md)$)"
).search
"""Whether a path is one of those that it keeps beside its transcripts."""
_ABOUT_SUBAGENT = re.compile(r"/([^/]+)/subagents/(?:.+/)?agent-([^/]+)\.meta\.json$")
_NOT_TYPED_BY_THE_USER = re.compile(
    r"\s*(<(local-command-|bash-std|system-reminder|task-notification|teammate-message)|\[Request interrupted)"
)


def _split(line: Any) -> list[Item]:
    """A line is one item. Its shape is its type, and that of its message's first block."""
    try:
        first = line["message"]["content"][0]
        return [(_read_line, (str(line["type"]), type(first) is dict and str(first["type"])), line)]
    except SHAPE_ERRORS:
        return [(_read_line, None, line)]


def _read_line(line: dict[str, Any]) -> list[Record]:
    """It may be a column of lines."""
    match values.word(same(line.get("type"))):
        case "assistant":
            records = _from_assistant(line, line["message"])
        case "user":
            records = _from_user(line, apply(parts_of, line["message"]))
        case "system":
            records = _from_system(line)
        case "progress":
            return _from_progress(line)
        case "":
            raise ValueError("no type")
        case _:
            return []
    if records:
        _place(records, line)
    return records


def _record(kind: Kind, thread: str, part: str = "", phase: Phase | None = None) -> Record:
    record = Record(apply("claude\t{}\t{}\t{}{}".format, thread, kind.value, part, phase or ""), kind, phase)
    record.thread, record.producer_id = apply(add, "claude\t", thread), apply(add, thread, part)
    return record


def _from_system(line: dict[str, Any]) -> list[Record]:
    only_alone(line)
    match values.word(line.get("subtype")):
        case "compact_boundary":
            record = _record(Kind.COMPACTION, _original_id(line))
            record.context_tokens = field_of(values.object_at(line, "compactMetadata"), "preTokens", values.count)
            return [record]
        case "api_error":
            return [_refusal(_original_id(line), line.get("error"), None)]
    return []


def _from_assistant(line: dict[str, Any], message: dict[str, Any]) -> list[Record]:
    message_id: Any = apply(values.label, given_or(message.get("id"), line.get("requestId")))
    message_id = message_id if for_all(message_id) else given_or(message_id, line["uuid"])
    thought, text, calls = unzipped(apply(_said, message))
    if holds(eq, message.get("model"), "<synthetic>"):
        only_alone(line)
        return [_written_locally(message_id, line, text)]

    call = _record(Kind.LLM_CALL, message_id)
    call.name = call.model = apply(values.label, message.get("model"))
    call.status, call.operation = Status.OK, "chat"
    read_counts(set_usage, call, apply(values.object_at, message.get("usage")))
    call.reported_cost_usd = field_of(line, "costUSD", stated_cost)
    call.response_id = apply(values.label, message.get("id"))
    call.request_id = apply(values.label, line.get("requestId"))
    blocks = []
    if holds(bool, thought):
        blocks.append(_record(Kind.THOUGHT, message_id, apply(_part_for, thought)))
        blocks[-1].thought = thought
    if holds(bool, text):
        blocks.append(_record(Kind.RESPONSE, message_id, apply(_part_for, text)))
        blocks[-1].output = text
    for place in range(same(apply(len, calls))):
        call_id, name, arguments = unzipped(apply(astuple, calls[place]))
        start = _tool_record(call_id, "start", line, message_id, name, arguments)
        start.name, start.input, start.plan = name, arguments, apply(_plan_in, name, arguments)
        blocks.append(start)
    for block in blocks:
        block.producer_parent_id = message_id
    if not holds(_is_anthropics_id, message_id):
        for record in (call, *blocks):
            if record.call_id is None or not holds(_is_unique_tool_id, record.call_id):
                record.id_kind = IdKind.PRODUCER
                record.thread = apply("{}\t{}\t{}".format, record.thread, line.get("timestamp"), call.input_tokens)
    return [call, *blocks]


def _said(message: dict[str, Any]) -> tuple[str | None, str | None, list[ToolCall]]:
    parts = parts_of(message)
    return parts.thought, parts.text, parts.calls


def _part_for(text: str) -> str:
    return f":{values.content_hash(text)}"


def _plan_in(tool: str | None, arguments: str | None) -> str | None:
    return arguments if tool in ("TodoWrite", "ExitPlanMode") else None


def _written_locally(message_id: str, line: dict[str, Any], text: str | None) -> Record:
    """It was never billed. For an API error, it stands for the last attempt."""
    if values.flag(line.get("isApiErrorMessage")):
        return _refusal(message_id, {"status": line.get("apiErrorStatus"), "type": line.get("error")}, text)
    notice = _record(Kind.OTHER, message_id)
    notice.name, notice.output = "notice", text
    return notice


def _refusal(own_id: str, error: Any, said: str | None) -> Record:
    """A request that the provider did not answer. Each retry has a line of its own."""
    call, stated = _record(Kind.LLM_CALL, own_id), values.object_at(error)
    cause = values.object_at(stated, "error", "error") or values.object_at(stated, "cause") or stated
    call.status, call.operation = Status.ERROR, "chat"
    call.error = said or values.text(cause.get("message") or stated.get("message"))
    call.error_type = values.text(stated.get("status") or cause.get("type") or cause.get("code"))
    call.request_id = LAST_ATTEMPT if said else None
    return call


def _from_progress(line: dict[str, Any]) -> list[Record]:
    """A subagent's line, as its parent saw it. The subagent's own file has the same ids, if there is one."""
    only_alone(line)
    progress = values.object_at(line, "data")
    inner = values.object_at(progress, "message")
    if inner.get("type") not in ("assistant", "user") or not values.object_at(inner, "message"):
        return []
    own = {key: inner[key] for key in ("type", "message", "uuid", "timestamp", "requestId") if inner.get(key)}
    return _read_line(line | own | {"isSidechain": True, "agentId": progress.get("agentId")})


def _from_user(line: dict[str, Any], parts: Parts) -> list[Record]:
    # `toolUseResult` repeats a subagent's usage, which its own file has already given: it is not read.
    records, own_id = [], _original_id(line)
    text, results = unzipped(apply(attrgetter("text", "results"), parts))
    for place in range(same(apply(len, results))):
        call_id, output, is_error, _ = unzipped(apply(astuple, results[place]))
        end = _tool_record(call_id, "end", line, own_id, place)
        end.status, end.output = apply(_status_if, is_error), output
        records.append(end)
    if holds(bool, text) or not records:
        is_turn = not records and holds(_is_typed, text, *map(line.get, _INJECTED_IF))
        said = _record(Kind.USER_MESSAGE if is_turn else Kind.OTHER, own_id)
        said.name, said.input = None if is_turn else "injected_message", text
        said.request_id = PROMPT if is_turn else None
        records.append(said)
    return records


def _status_if(is_error: bool | None) -> Status:
    return Status.ERROR if is_error else Status.OK


def _is_typed(text: str | None, *is_injected: Any) -> bool:
    return not any(map(values.flag, is_injected)) and not _NOT_TYPED_BY_THE_USER.match(text or "")


def _original_id(line: dict[str, Any]) -> str:
    """A replayed line keeps its `uuid`, or names the one that it had."""
    own_id = given_or(given_or(line.get("forkedFrom"), {}).get("messageUuid"), line.get("uuid"))
    return cast(str, own_id if for_all(own_id) else given_or(own_id, apply(values.content_hash, line)))


def _tool_record(call_id: Any, phase: Phase, line: dict[str, Any], *scope: Any) -> Record:
    if not for_all(call_id):
        raise ValueError("a tool block has no id")
    if holds(_is_unique_tool_id, call_id):
        record = _record(Kind.TOOL_CALL, call_id, phase=phase)
    else:
        record = _record(Kind.TOOL_CALL, apply(_within, call_id, *scope), phase=phase)
        # Halves of one id pair in order of time, which holds only within one agent.
        if holds(bool, line.get("agentId")):
            call_id = apply("{}:{}".format, line["agentId"], call_id)
    record.call_id = call_id
    return record


def _within(call_id: str, *scope: Any) -> str:
    return f"{call_id}:{values.content_hash(scope)}"


def _place(records: list[Record], line: dict[str, Any]) -> None:
    session_id = apply(values.label, given_or(line.get("forkedFrom"), line).get("sessionId"))
    try:
        ts = apply(values.timestamp, line.get("timestamp"))
    except ValueError as error:
        raise ValueError(f"timestamp {error}") from None
    if not (for_all(session_id) and for_all(ts)):
        raise ValueError("no timestamp" if for_all(session_id) else "no sessionId")
    is_subagent = holds(values.flag, line.get("isSidechain"))
    own_id = apply(values.label, line.get("agentId")) if is_subagent else None
    version, project, tags = unzipped(apply(_context, *map(line.get, ("version", "cwd", "gitBranch")), own_id))
    subagent = given_or(own_id, "sidechain") if is_subagent else None
    for record in records:
        record.session_id, record.ts = session_id, ts
        if isinstance(record.request_id, str) and record.request_id in (PROMPT, LAST_ATTEMPT):
            record.request_id = apply("{} {}".format, record.request_id, session_id)
        record.agent, record.agent_version = "claude-code", version
        record.subagent, record.session_tags, record.tags = subagent, project, tags


@lru_cache(maxsize=256, typed=True)
def _context(version: Any, folder: str | None, branch: Any, subagent_id: str | None) -> tuple[str | None, ...]:
    """The version, the session's tags and the line's, which seldom change from one line to the next."""
    project = re.split(r"[/\\]", folder or "")[-1]
    tags = values.tags({"git_branch": branch, "subagent_id": subagent_id})
    return values.label(version), values.tags({"project": project}), tags


def readers_of_side_file(path: str) -> list[Reader]:
    """For the one that names a subagent. Only its path says which, and of what session."""
    if not (place := _ABOUT_SUBAGENT.search(path)):
        return []

    def read(about: dict[str, Any]) -> list[Record]:
        naming = _record(Kind.OTHER, f"{place[1]}\t{place[2]}")
        naming.session_id, naming.subagent = place.groups()
        naming.name, naming.operation, naming.agent = values.label(about["agentType"]), NAMING, "claude-code"
        return [naming]

    return [Reader(READER.name, lambda about: isinstance(about, dict) and "agentType" in about, lambda _: read)]


def _recognises(line: Any) -> bool:
    if not isinstance(line, dict) or not isinstance(line.get("type"), str):
        return False
    # Other programs log a `sessionId` and a `uuid` too, and all their lines would be ignored as bookkeeping.
    message = values.object_at(line, "message")
    is_ours = "content" in message or (not message and ("parentUuid" in line or "isSidechain" in line))
    return (is_ours and "sessionId" in line and "uuid" in line) or _BOOKKEEPING_KEYS.get(line["type"].lower()) in line


def _near_miss(line: Any) -> str | None:
    if not isinstance(line, dict) or not isinstance(line.get("message"), dict):
        return None
    if "parentUuid" in line and _is_iflows_session(str(line.get("sessionId"))):
        return "it resembles a Claude Code transcript, but is iFlow's, which repeats tool calls and has no token counts"
    missing = [key for key in ("type", "uuid", "sessionId") if key not in line]
    if len(missing) in (1, 2) and line.keys() & {"uuid", "sessionId"} and "costUSD" in line:
        return f"it resembles a Claude Code transcript, but its lines have no {' and no '.join(missing)}"
    return None


READER = Reader(
    "claude_code", _recognises, lambda _: _read_line, reads_in_ranges=True, near_miss=_near_miss, split=lambda _: _split
)
"""Claude Code's transcripts, in `~/.claude/projects`. A session is `sessionId`, with its subagents.

Transcripts have no outcome, no durations of model calls, and none of the side requests such as those behind
`WebSearch`. Some lack the final count of output tokens, so their cost can be below the bill. A tool's duration
includes any wait for permission. The tags are `project` and `git_branch`. A subagent is named by its file
`SESSION/subagents/agent-ID.meta.json`, else by its id, and the tag `subagent_id` tells apart those of one name.

Its telemetry adds the durations, the side requests and its own cost. Set `CLAUDE_CODE_ENABLE_TELEMETRY=1` and
`OTEL_LOGS_EXPORTER=otlp`, and read the Collector's files, with or without the transcripts. Prompts need
`OTEL_LOG_USER_PROMPTS=1` and tools' arguments need `OTEL_LOG_TOOL_DETAILS=1`. The user is `user.account_uuid`, else
`user.id`.
"""
