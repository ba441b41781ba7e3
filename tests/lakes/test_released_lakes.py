"""A lake of each released format still opens, whole, and can be added to."""

import shutil
from pathlib import Path

import pytest

from audit_assets.lake.catalog import TABLES
from tests.logs import DAY, day, llm
from tests.privacy.world import files_with


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda archive: archive.stem)
def released(request, audit, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return audit.configure((tmp_path / "audit.toml").read_text())


def assert_whole(audit):
    sessions = audit.ask("sql", "SELECT session_id, cost_usd, failed_tool_calls FROM sessions ORDER BY session_id")
    assert [tuple(row.values()) for row in sessions] == [
        ("a" * 32, 0.02, 0),
        *((name, 0.02, 1) for name in ("erased", "hashed", "kept", "pruned")),
    ]
    assert audit.ask("cost")["summary"]["cost_usd"] == pytest.approx(0.1)
    assert "Words of kept" in audit.cli("session", "kept").out
    found = audit.ask("sql", "SELECT session_id FROM findings WHERE rule = 'masked_failure' ORDER BY 1")
    assert [row["session_id"] for row in found] == ["erased", "hashed", "kept", "pruned"]
    said = audit.ask("sql", "SELECT note FROM labels UNION ALL SELECT note FROM standing_decisions ORDER BY 1")
    assert [row["note"] for row in said] == ["On trial", "Wrong order"]
    assert "supervised" in audit.cli("dossier", "shop").out
    for gone in ("Words of pruned", "Words of hashed", "Words of erased", '"u-3"'):
        assert files_with(audit.lake, gone) == set()


def test_it_answers_as_it_stands(released):
    assert_whole(released)
    status = released.ask("status")
    assert (status["summary"]["sealed_through"], len(status["restatements"])) == (str(day(0)), 1)


def test_a_dry_run_of_prune_plans_the_same_before_and_after_the_migration(released, tmp_path):
    released.configure((tmp_path / "audit.toml").read_text() + "\n[retention]\npayloads_days = 1\nevents_days = 2\n")
    files = {path: path.read_bytes() for path in released.lake.rglob("*") if path.is_file()}
    planned = released.ask("prune", "--dry-run")
    assert files == {path: path.read_bytes() for path in files}
    released.cli("check")
    assert files != {path: path.read_bytes() for path in files if path.exists()}
    assert released.ask("prune", "--dry-run") == planned


def test_its_logs_read_again_add_nothing(released):
    assert_whole(released.run())
    assert {name: released.table(name).schema for name in TABLES} == {name: TABLES[name].schema for name in TABLES}
    assert released.cli("check").code == 0


def test_it_takes_new_logs(released):
    released.write([llm(DAY + 9, "kept", model="house-model"), llm(9, "pruned"), llm(9, "other")], "new")
    assert released.ask("run", released.logs)["run"]["records_too_late"] == 1
    assert released.rows("sessions", "cost_usd", session_id="kept") == [0.03]
    assert released.rows("sessions", "session_id", "cost_usd", date=day(0)) == [("pruned", 0.02), ("other", 0.03)]
    assert sorted(released.rows("restatements", "change_usd")) == [0.01, 0.03, 0.04]
