"""`run --local` finds the coding agents' logs, and nothing that lies beside them."""

import os

import pytest

from audit_assets.ingest.coding_agents import find_local
from tests.harness import jsonl
from tests.logs import llm

CLINE = ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks/1/ui_messages.json"
LOGS = (".claude/projects/p/s.jsonl", ".codex/sessions/2026/r.jsonl", "own/sessions/r.jsonl", CLINE)


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home [1]"
    for name in (*LOGS, ".claude/.credentials.json", ".codex/auth.json"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(jsonl([llm(0, name)]))
    monkeypatch.setenv("HOME", str(home))
    for name in [name for name in os.environ if name.endswith(("_HOME", "_DIR", "APPDATA"))]:
        monkeypatch.delenv(name)
    return home


def test_an_agents_own_variable_takes_the_place_of_its_usual_folder(home):
    found = find_local(home, {"CODEX_HOME": str(home / "own")})
    assert {each.agent: each.folder.name for each in found} == {
        "Claude Code": ".claude",
        "Codex": "own",
        "Cline": "saoudrizwan.claude-dev",
    }


@pytest.mark.builds("events")
def test_the_run_says_what_it_found_and_reads_only_that(home, audit, monkeypatch):
    printed = audit.cli("run", "--local")
    assert f"Found Codex: 1 file in {home / '.codex'}" in printed.err
    assert sorted(audit.rows("source_files", "source_file")) == sorted(str(home / LOGS[n]) for n in (0, 1, 3))
    monkeypatch.setenv("HOME", str(home / "own"))
    assert "No coding agent" in audit.cli("run", "--local").err
