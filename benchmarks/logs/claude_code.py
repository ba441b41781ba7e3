"""Claude Code transcripts: a line for each block of a message, each of which repeats the message's usage."""

from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from benchmarks.logs import timeline
from benchmarks.logs.story import LARGEST_CONTEXT_TOKENS
from benchmarks.logs.text import Writer

_MODELS = ("claude-sonnet-4-5-20250929", "claude-opus-4-5-20251101", "claude-haiku-4-5-20251001")
_TOOLS = ("Read", "Read", "Bash", "Bash", "Edit", "Edit", "Grep", "Write")

Step = tuple[int, dict[str, Any]]
"""Milliseconds since the line before, and what the line says."""


def transcript(writer: Writer, project: str, session_id: str, now_ms: int) -> Iterator[bytes]:
    """An endless session: the caller takes as many lines as it wants."""
    envelope = {
        "isSidechain": False,
        "userType": "external",
        "cwd": f"/home/dev/{project}",
        "sessionId": session_id,
        "version": writer.choice(("2.0.76", "2.1.12")),
        "gitBranch": writer.choice(("main", f"fix/{writer.word()}")),
    }
    parent_id = None
    for elapsed_ms, said in _steps(writer, project):
        now_ms += elapsed_ms
        line_id = writer.uuid()
        timestamp = timeline.moment(now_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        yield encode({"parentUuid": parent_id, **envelope, **said, "uuid": line_id, "timestamp": timestamp})
        parent_id = line_id


def _steps(writer: Writer, project: str) -> Iterator[Step]:
    model, context_tokens = writer.choice(_MODELS), 14_000
    while True:
        yield writer.around(60_000), {"type": "user", "message": {"role": "user", "content": writer.prose(140)}}
        for rounds_left in reversed(range(writer.around(5))):
            tool = _tool_use(writer, project) if rounds_left else None
            new_tokens = writer.around(700)
            yield from _response(writer, model, _usage(writer, context_tokens, new_tokens), tool)
            context_tokens = context_tokens + new_tokens if context_tokens < LARGEST_CONTEXT_TOKENS else 20_000
            if tool:
                yield writer.around(400), _tool_result(writer, tool)


def _usage(writer: Writer, context_tokens: int, new_tokens: int) -> dict[str, Any]:
    return {
        "input_tokens": writer.around(4),
        "cache_creation_input_tokens": new_tokens,
        "cache_read_input_tokens": context_tokens,
        "cache_creation": {"ephemeral_5m_input_tokens": new_tokens, "ephemeral_1h_input_tokens": 0},
        "output_tokens": writer.around(180),
        "service_tier": "standard",
    }


def _response(writer: Writer, model: str, usage: dict[str, Any], tool: dict[str, Any] | None) -> Iterator[Step]:
    blocks: list[dict[str, Any]] = []
    if writer.chance(0.3):
        blocks.append({"type": "thinking", "thinking": writer.prose(300), "signature": writer.hex(200)})
    if tool is None or writer.chance(0.5):
        blocks.append({"type": "text", "text": writer.prose(90 if tool else 450)})
    if tool:
        blocks.append(tool)
    message = {"model": model, "id": f"msg_{writer.hex(24)}", "type": "message", "role": "assistant"}
    request_id = f"req_{writer.hex(24)}"
    for block in blocks:
        said = message | {"content": [block], "stop_reason": None, "usage": usage}
        yield writer.around(1_800), {"message": said, "requestId": request_id, "type": "assistant"}


def _tool_use(writer: Writer, project: str) -> dict[str, Any]:
    path = f"/home/dev/{project}/src/{writer.word()}.py"
    match name := writer.choice(_TOOLS):
        case "Bash":
            arguments = {"command": writer.code(60), "description": writer.prose(30)}
        case "Edit":
            arguments = {"file_path": path, "old_string": writer.code(150), "new_string": writer.code(220)}
        case "Write":
            arguments = {"file_path": path, "content": writer.code(900)}
        case "Grep":
            arguments = {"pattern": writer.word(), "output_mode": "content"}
        case _:
            arguments = {"file_path": path}
    return {"type": "tool_use", "id": f"toolu_{writer.hex(24)}", "name": name, "input": arguments}


def _tool_result(writer: Writer, tool: dict[str, Any]) -> dict[str, Any]:
    is_error = writer.chance(0.06)
    output = writer.failure()[1] if is_error else writer.code({"Read": 1_200, "Bash": 350}.get(tool["name"], 150))
    block = {"tool_use_id": tool["id"], "type": "tool_result", "content": output, "is_error": is_error}
    # Claude Code writes each result twice: as the model saw it, and for its own screen.
    shown = f"Error: {output}" if is_error else {"stdout": output, "stderr": "", "interrupted": False}
    return {"type": "user", "message": {"role": "user", "content": [block]}, "toolUseResult": shown}
