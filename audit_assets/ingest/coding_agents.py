"""Where coding agents keep their logs on a user's computer. Only the logs are named: credentials lie beside them."""

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
_PROJECTS = "projects/**/*.jsonl projects/**/agent-*.meta.json"
_TASKS = "tasks/*/ui_messages.json"


class Found(NamedTuple):
    agent: str
    folder: Path
    sources: list[str]
    """The globs that match something there."""
    files: int


def find_local(home: Path, environment: Mapping[str, str]) -> list[Found]:
    found = []
    for agent, folders, patterns in _places(home, environment):
        for folder in dict.fromkeys(folders):
            sources = (f"{glob.escape(str(folder))}/{pattern}" for pattern in patterns.split())
            counts = {source: count for source in sources if (count := len(glob.glob(source, recursive=True)))}
            found += [Found(agent, folder, list(counts), sum(counts.values()))] if counts else []
    return found


def _places(home: Path, environment: Mapping[str, str]) -> Iterator[tuple[str, list[Path], str]]:
    def named(variable: str, *usual: str) -> list[Path]:
        stated = environment.get(variable)
        return [Path(stated).expanduser()] if stated else [home / folder for folder in usual]

    settings = [*named("XDG_CONFIG_HOME", ".config"), *named("APPDATA"), home / "Library/Application Support"]
    editors = [*(folder / editor for folder in settings for editor in _EDITORS), home / ".vscode-server/data"]

    def of_extension(name: str) -> list[Path]:
        return [editor / "User/globalStorage" / name for editor in editors]

    yield "Claude Code", named("CLAUDE_CONFIG_DIR", ".claude", ".config/claude"), _PROJECTS
    yield "Codex", named("CODEX_HOME", ".codex"), "sessions/**/*.jsonl archived_sessions/**/*.jsonl"
    yield "Gemini CLI", [folder / ".gemini" for folder in named("GEMINI_CLI_HOME", "")], "tmp/*/chats/**/*.json*"
    yield "Qwen Code", named("QWEN_RUNTIME_DIR") or named("QWEN_HOME", ".qwen"), "projects/*/*/**/*.jsonl"
    yield "OpenCode", [folder / "opencode" for folder in named("XDG_DATA_HOME", ".local/share")], "opencode*.db"
    yield "Copilot CLI", named("COPILOT_HOME", ".copilot"), "session-state/*/events.jsonl session-state/*.jsonl"
    yield "Cline", [*named("CLINE_DATA_DIR", ".cline/data"), *of_extension("saoudrizwan.claude-dev")], _TASKS
    yield "Roo Code", of_extension("rooveterinaryinc.roo-cline"), _TASKS
    yield "pi", named("PI_CODING_AGENT_DIR", ".pi/agent"), "sessions/**/*.jsonl"
    yield "OpenClaw", named("OPENCLAW_STATE_DIR", ".openclaw", ".clawdbot"), "agents/*/sessions/*.jsonl*"
