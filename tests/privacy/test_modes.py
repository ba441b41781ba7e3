import shutil
from functools import cache

import pytest
from polars.testing import assert_frame_equal

from audit_assets.config import Settings
from audit_assets.ingest import batching
from audit_assets.lake.catalog import TABLES
from audit_assets.masking.masker import Masker
from audit_assets.pipeline import stages
from audit_assets.privacy import enforcement
from tests.conftest import ROOT
from tests.harness import ABOUT_THE_PIPELINE, Audit, cli
from tests.logs import agent, chat, claude_reply, event, llm, request, span, tool
from tests.privacy.world import conversation, files_with, keep, pruned

TEXT = {"payloads"}


def test_masked_is_the_default(audit):
    audit.run(*conversation("ann"))
    assert files_with(audit.lake, "said-ann") >= TEXT
    assert not any(folder.startswith("_state") for folder in files_with(audit.lake, "said-ann"))
    assert files_with(audit.lake, "ann@example.com") == files_with(audit.lake, "hunter2") == set()


def test_full_keeps_personal_data_in_the_text_alone_and_never_a_credential(audit):
    audit.configure('payloads = "full"').run(*conversation("ann", user="ann@example.com"), "bad ann@example.com")
    assert files_with(audit.lake, "ann@example.com") == TEXT
    assert files_with(audit.lake, "hunter2") == set()
    assert set(audit.rows("payloads", "kept_as")) == {"full"}


def test_hashes_keeps_an_errors_code_but_not_prose_in_its_place(audit):
    audit.configure('payloads = "hashes"').run(
        *(tool("t", t, status="FAILED", error_type=code) for t, code in enumerate(["E_42", "Jane is ill"]))
    )
    assert ("E_42" in audit.rows("events", "error_type"), files_with(audit.lake, "Jane is ill")) == (True, set())


def test_hashes_stores_no_text(audit):
    audit.configure('payloads = "hashes"').run(*conversation("ann"), '{"cut": "said-ann')
    assert files_with(audit.lake, "said-ann") == set()
    assert (len(audit.table("payloads")), audit.rows("quarantine", "source_line", "excerpt")) == (0, [(7, None)])
    assert audit.rows("tool_calls", "error_class", "is_retry") == [("not_found", False), (None, True)]
    assert "find" in audit.cli("session", "ann").out


@pytest.fixture(scope="module")
def in_mode(tmp_path_factory):
    """Audits the sample's first nine days, and some text that the modes treat differently. Once for each mode."""
    later = shutil.ignore_patterns("*2026-03-1[1-9]*", "*2026-03-[23]*")
    logs = shutil.copytree(ROOT / "data" / "logs", tmp_path_factory.mktemp("modes") / "logs", ignore=later)
    copies = [claude_reply(1, "m", {"type": "text", "text": text}) for text in ("a@example.com", "ten chars.")]
    Audit(logs.parent).write(conversation("ann"), "native").write(copies, "copies")
    settings = 'hash_key = "k"\n' + (ROOT / "data" / "audit.toml").read_text()
    settings += '\n[errors]\nfailure_patterns = ["^NO STOCK"]\nclasses.stock = ["NO STOCK"]\n'
    return cache(
        lambda mode: Audit(tmp_path_factory.mktemp(mode), logs).configure(f'payloads = "{mode}"\n{settings}').run()
    )


def built_from(table):
    tables = {table}
    for stage in stages(Settings(), "UTC"):
        if any(source.table in tables for source in stage.inputs):
            tables.update(stage.outputs)
    return tables


@pytest.mark.parametrize("mode", ["full", "hashes"])
def test_every_mode_gives_the_same_metrics(in_mode, mode):
    lakes = [in_mode("masked"), in_mode(mode)]
    assert "stock" in lakes[1].rows("error_distribution", "error_class")
    differing = built_from("payloads") if mode == "hashes" else {"payloads", "field_counts"}
    assert not differing & {"sessions", "cost_attribution", "reliability", "support", "error_distribution"}
    for name in TABLES.keys() - ABOUT_THE_PIPELINE - differing:
        left, right = (audit.table(name) for audit in lakes)
        if mode == "hashes" and "template" in left.columns:
            assert left["template"].n_unique() == right["template"].n_unique()
            left, right = (rows.drop("template", "error_type", strict=False) for rows in (left, right))
        assert_frame_equal(left, right, check_row_order=False)


@pytest.fixture
def by_agent(audit):
    return audit.configure('agents.clinic.payloads = "hashes"\nagents.lab.payloads = "full"')


def assert_kept_by_agent(audit):
    assert files_with(audit.lake, "said-cal") == set()
    assert files_with(audit.lake, "said-ann") >= TEXT
    assert files_with(audit.lake, "ann@example.com") == set()
    assert files_with(audit.lake, "lou@example.com") == TEXT


def three_agents():
    return [*conversation("ann"), *conversation("cal", agent="clinic"), *conversation("lou", agent="lab")]


@pytest.mark.parametrize("batch_records", [1000, 2])
def test_each_agent_has_its_own_mode_however_its_records_are_batched(by_agent, monkeypatch, batch_records):
    monkeypatch.setattr(batching, "BATCH_RECORDS", batch_records)
    assert_kept_by_agent(by_agent.run(*reversed(three_agents())))


def test_text_goes_when_a_later_file_names_its_agent(by_agent):
    start, *rest = conversation("cal", agent="clinic")
    assert files_with(by_agent.run(*rest).lake, "said-cal")
    assert files_with(by_agent.write([start], "late").run().lake, "said-cal") == set()


def test_a_later_record_takes_the_mode_of_its_session(by_agent):
    start, *rest = conversation("cal", agent="clinic")
    assert files_with(by_agent.run(start).write(rest, "late").run().lake, "said-cal") == set()


def test_a_session_takes_the_strictest_mode_of_its_agents(by_agent):
    by_agent.run(*conversation("lou", agent="lab"), event("PLAN", 2, "lou", agent="clinic"))
    assert files_with(by_agent.lake, "said-lou") == set()


@pytest.mark.parametrize("root", [agent("planner"), {}])
def test_a_service_stands_for_its_agent(by_agent, root):
    call = chat(5) | {"gen_ai.input.messages": "said-cal"}
    by_agent.run(
        request(span("root", 0, 3, root), span("call", 1, 2, call, "root"), resource={"service.name": "clinic"})
    )
    assert files_with(by_agent.lake, "said-cal") == set()


def test_a_stricter_mode_applies_to_what_is_already_stored(audit, by_agent):
    settings = by_agent.config.read_text()
    audit.configure('payloads = "full"').run(*three_agents(), '{"cut": "said-cal')
    shutil.rmtree(audit.logs)
    assert audit.configure(settings).cli("run").code == 0
    assert_kept_by_agent(audit)


@pytest.mark.parametrize("settings", ['payloads = "hashes"', 'masking.patterns = ["said-ann"]'])
def test_a_run_that_has_lost_its_settings_does_not_keep_more(audit, settings):
    audit.configure(settings).run().write(conversation("ann"))
    assert cli("run", audit.logs, "--lake", audit.lake).code == 0
    assert (audit.rows("sessions", "session_id"), files_with(audit.lake, "said-ann")) == (["ann"], set())


@pytest.mark.builds("sessions")
def test_a_new_pattern_reaches_stored_text_and_leaves_pseudonyms_alone(audit):
    lines = [
        event("USER_MESSAGE", t, text="I am EMP-7", user_id="a@example.org", tags={"api_key": "x"}) for t in (0, 1)
    ]
    before = audit.run(lines[0]).rows("sessions", "user_id", "tags")
    audit.configure("masking.patterns = ['EMP-\\d', '[0-9a-f]{16}']").run(*lines)
    assert (audit.rows("payloads", "input"), files_with(audit.lake, "EMP-")) == (["I am [MASKED]"] * 2, set())
    assert audit.rows("sessions", "user_id", "tags") == before
    next(audit.lake.rglob("*.patterns")).unlink()
    assert "--config" in cli("run", audit.logs, "--lake", audit.lake).err


def test_a_tag_in_a_list_and_a_folders_name_are_masked(audit):
    audit.write([llm(0, tags=["note:Cookie: sid=swordfish99", "url=a:b?c=d"])], "+14155552671/log").run()
    assert files_with(audit.lake, "swordfish99") == files_with(audit.lake, "4155552671") == set()
    assert '"url":"a:b?c=d"' in audit.only("sessions")["tags"]


@pytest.mark.parametrize("is_sealed", [False, True])
def test_better_masking_reaches_what_is_already_stored(audit, monkeypatch, is_sealed):
    secret = "sk-proj-" + "Zx81Qw7Lm2" * 4
    failed = tool("find", 1, "a", "FAILED", error=f"bad key {secret}", user_id="ann@example.org", tags={"key": secret})
    with monkeypatch.context() as patch:
        patch.setattr(Masker, "mask", lambda _, texts: texts)
        patch.setattr(enforcement, "MASKING_REVISION", 0)
        audit.run(failed, f"no record {secret}", *conversation("old", agent="other"))
        if is_sealed:
            pruned(audit, keep("events", 1, "agents.other"))
    assert files_with(audit.lake, secret)
    (audit.logs / "log.jsonl").unlink()
    audit.run()
    assert files_with(audit.lake, secret) == files_with(audit.lake, "ann@example.org") == set()
    assert audit.rows("sessions", "failed_tool_calls", session_id="a") == [1]


@pytest.mark.builds("sessions")
@pytest.mark.parametrize("settings", ["", 'hash_key = "shared"'])
def test_only_a_shared_key_gives_two_lakes_the_same_pseudonyms(audit, tmp_path, settings):
    lines = [llm(0, "plain"), event("USER_MESSAGE", 1, "ann@example.org", text="Hello")]
    lakes = [each.configure(settings).run(*lines) for each in (audit, Audit(tmp_path / "other"))]
    (plain, hidden), (plain_too, hidden_too) = (
        each.rows("events", "session_id", "event_id", "input_hash") for each in lakes
    )
    assert plain == plain_too
    assert [ours == theirs for ours, theirs in zip(hidden, hidden_too, strict=True)] == [bool(settings)] * 3
    assert audit.ask("session", "ann@example.org")["summary"]["session_id"] == hidden[0]
