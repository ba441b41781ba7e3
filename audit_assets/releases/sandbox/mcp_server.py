"""The mocks as an MCP server over stdio, for an agent in any language."""

import json
import sys
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from audit_assets.common.sandbox_link import ask_at


def serve(folder: str) -> None:
    """Until the client closes its end."""

    async def list_tools(_context: Any, _request: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name, description=own.get("description"), input_schema=own["parameters"] | {"type": "object"}
            )
            for name, own in ask_at(folder, "tools").items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        return _as_result(ask_at(folder, "call", tool=request.name, arguments=request.arguments or {}))

    async def run() -> None:
        server = Server("agent-audit sandbox", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (received, sent):
            await server.run(received, sent, server.create_initialization_options())

    anyio.run(run)


def _as_result(reply: dict[str, Any]) -> types.CallToolResult:
    result = reply["result"] if reply["error"] is None else reply["error"]
    is_error = reply["is_error"] or reply["error"] is not None
    # What was recorded from an MCP tool is a whole result already.
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        try:
            whole = types.CallToolResult.model_validate(result)
        except ValueError:
            pass
        else:
            # An injected or oversized `notice` would otherwise be dropped.
            added = [types.TextContent(text=result["notice"])] if isinstance(result.get("notice"), str) else []
            changed = {"content": [*whole.content, *added], "is_error": is_error or whole.is_error}
            return whole.model_copy(update=changed)
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return types.CallToolResult(
        content=[] if result is None else [types.TextContent(text=text)],
        structured_content=result if isinstance(result, dict) else None,
        is_error=is_error,
    )


if __name__ == "__main__":
    serve(sys.argv[1])
