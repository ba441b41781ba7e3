"""Text is stored once, in `payloads`, and no later build may lose any."""

import shutil
from contextlib import suppress
from unittest.mock import patch

import pytest
from polars.testing import assert_frame_equal

from audit_assets.sessions import conversations, texts
from tests.harness import Audit, KilledError, assert_same_tables, build_only, dying_after
from tests.logs import DAY, MIDNIGHT, agent, chat, day, event, llm, request, span
from tests.privacy.world import conversation, files_with, keep

SPARE = "_state/records/texts"
OTHER_SETTINGS = "sessions.max_days = 9\n"


@pytest.fixture(autouse=True)
def _only_events(monkeypatch):
    build_only(["events"], monkeypatch)


def said(text, t, session="s", **fields):
    return event("USER_MESSAGE", t, session, text=text, **fields)


def kill(*_):
    raise KilledError


def inputs(audit):
    return sorted(audit.table("payloads")["input"].drop_nulls())


def run_without_logs(audit):
    shutil.rmtree(audit.logs)
    audit.logs.mkdir()
    return audit.write([llm(9 * DAY, "later")], "later").run()


def payloads_of(audit, number=0):
    return audit.lake / "payloads" / f"{day(number)}.parquet"


def test_a_day_is_built_again_from_its_payloads_alone(audit, monkeypatch):
    monkeypatch.setattr(texts, "_STRETCH_ROWS", 3)
    monkeypatch.setattr(conversations, "UNIT_RECORDS", 20)
    audit.run(*(line for number in range(12) for line in conversation(f"c{number}", number * 10)))
    before = audit.table("payloads")
    assert files_with(audit.lake, "said-c7") - {"events"} == {"payloads"}

    run_without_logs(audit.configure(OTHER_SETTINGS))
    assert day(0) in audit.days_built
    assert_frame_equal(audit.table("payloads"), before)
    assert files_with(audit.lake, "said-c7") - {"events"} == {"payloads"}


def test_what_only_a_dropped_copy_said_is_there_when_the_other_is_withdrawn(audit):
    audit.write([said("the short one", 0, event_id="e")], "short")
    audit.write([said("the one that is the most complete", 0, event_id="e")], "long").run()
    assert (inputs(audit), files_with(audit.lake, "the short one")) == (["the one that is the most complete"], {SPARE})

    shutil.rmtree(audit.logs)
    audit.ask("withdraw", audit.logs / "long")
    assert (inputs(audit), files_with(audit.lake, "the short one")) == (["the short one"], {"payloads"})
    assert files_with(audit.lake, "most complete") == set()


def test_a_trace_keeps_its_text_when_a_later_span_names_its_session(audit):
    call = span("call", 1, 2, chat(10) | {"output.value": "said before it had a name"}, parent="root")
    audit.run(request(call))
    audit.write([request(span("root", 0, 3, agent() | {"session.id": "named"}))], "root").run()
    assert audit.rows("payloads", "session_id", "output") == [("named", "said before it had a name")]


def test_days_before_the_first_keep_their_text_for_when_it_is_moved(audit):
    audit.run(said("early", 0, "a"), said("late", DAY, "b"))
    assert inputs(audit.configure(f"first_day = {day(1)}").run()) == ["late"]
    assert inputs(run_without_logs(audit.configure(f"first_day = {day(0)}"))) == ["early", "late"]


def test_a_run_killed_while_a_session_moves_to_the_day_before_loses_no_text(tmp_path):
    def with_late_start(folder):
        audit = Audit(tmp_path / folder).run(said("after midnight", MIDNIGHT + 1), said("stays", MIDNIGHT + 2, "other"))
        (audit.logs / "log.jsonl").unlink()
        return audit.write([said("before midnight", MIDNIGHT - 1)], "late")

    clean, kills = with_late_start("clean").run(), 0
    assert inputs(clean) == ["after midnight", "before midnight", "stays"]
    while True:
        audit = with_late_start(str(kills))
        with suppress(KilledError), dying_after(kills):
            audit.run()
            break
        assert_frame_equal(audit.run().table("payloads"), clean.table("payloads"))
        assert inputs(audit.configure(OTHER_SETTINGS).run()) == inputs(clean)
        kills += 1
    assert kills > 10


def test_a_live_session_of_a_sealed_day_keeps_its_text_though_prune_is_killed_and_masking_changes(audit):
    audit.run(*conversation("cal", agent="clinic")).write([said("order A-77 please", 0, agent="shop")], "shop").run()
    with patch("audit_assets.privacy.prune._expire", kill), pytest.raises(KilledError):
        audit.configure(keep("payloads", 5, "agents.clinic")).cli("prune")

    run_without_logs(audit.configure("masking.patterns = ['A-\\d+']"))
    [text] = audit.rows("payloads", "input", session_id="s")
    assert (text.startswith("order "), files_with(audit.lake, "A-77")) == (True, set())


@pytest.mark.parametrize("settings", ["", 'agents.other.payloads = "full"'])
def test_deleted_payloads_come_back_from_the_logs(audit, tmp_path, settings):
    audit.configure(settings).run(*conversation("ann"), *conversation("bob", DAY))
    clean = shutil.copytree(audit.lake, tmp_path / "clean")
    shutil.rmtree(audit.lake / "payloads")
    audit.ask("run")
    assert_same_tables(audit.lake, clean)
    assert not list((audit.lake / SPARE).iterdir())


def test_they_come_back_from_a_rotated_log_and_under_other_masking(audit):
    audit.run(said("order A-77", 0), *(said("ok", t) for t in (1, 2)))
    (audit.logs / "log.jsonl").rename(audit.logs / "log.jsonl.1")
    payloads_of(audit).unlink()
    assert inputs(audit.configure("masking.patterns = ['A-\\d+']").run()) == ["ok", "ok", "order [MASKED]"]
    assert files_with(audit.lake, "A-77") == set()


def test_forget_reaches_the_spare_text_of_a_day_that_is_never_built(audit):
    audit.write([said("hello", MIDNIGHT - 1, user_id="ann-77"), said("secret", MIDNIGHT + 1), said("hi", 5 * DAY, "b")])
    with patch("audit_assets.sessions.stages._days_reached", kill), pytest.raises(KilledError):
        audit.run()
    assert list((audit.lake / SPARE).glob(f"{day(1)}.*"))

    audit.configure(f"first_day = {day(3)}").run().ask("forget", "--user", "ann-77")
    assert files_with(audit.lake, "secret") == set()


def test_forget_removes_spare_text_though_a_check_fails(audit):
    audit.run(said("hello", MIDNIGHT - 1, user_id="ann-77"), said("secret", MIDNIGHT + 1))
    assert files_with(audit.lake, "secret") == {"payloads", SPARE}
    with patch("audit_assets.sessions.stages.daily", lambda *_: {}):
        assert (audit.cli("forget", "--user", "ann-77").code, files_with(audit.lake, "secret")) == (1, set())


def test_a_unit_reads_only_the_spare_files_that_have_its_texts(audit, monkeypatch):
    monkeypatch.setattr(conversations, "UNIT_RECORDS", 3)
    nights = [(f"s{number}", MIDNIGHT - 99 + number) for number in range(15)]
    audit.run(*(said(text, t + late, name) for name, t in nights for text, late in (("hi", 0), (name, 99), ("ok", 99))))
    assert len(list((audit.lake / SPARE).iterdir())) > 10
    before, having, read = audit.table("payloads"), texts._having, []
    monkeypatch.setattr(texts, "_having", lambda *given: read.append(having(*given)) or read[-1])
    assert_frame_equal(audit.configure(OTHER_SETTINGS).run().table("payloads"), before)
    assert max(map(len, read)) == 2


def test_a_changed_file_of_payloads_gives_what_it_still_has_and_the_logs_the_rest(audit):
    audit.write([said("in a log that is gone", 0)], "gone").run(said("in a log that is there", 1))
    (audit.logs / "gone").unlink()
    audit.table("payloads").head(1).write_parquet(payloads_of(audit))
    assert "Run again" in audit.write([said("new", 2)], "new").cli("run", audit.logs).err
    assert inputs(audit.run()) == ["in a log that is gone", "in a log that is there", "new"]


def test_a_changed_file_that_is_met_while_records_are_edited_leaves_no_half_of_the_edit(audit):
    start, *rest = conversation("cal", agent="clinic")
    audit.configure('agents.clinic.payloads = "hashes"').run(*rest)
    audit.table("payloads").head(1).write_parquet(payloads_of(audit))
    assert "Run again" in audit.write([start], "late").cli("run", audit.logs).err
    assert (sum(audit.run().rows("record_counts", "duplicates")), files_with(audit.lake, "said-cal")) == (0, set())


def test_text_that_is_nowhere_stops_runs_until_its_loss_is_accepted(audit):
    audit.write([said("lost", 0), llm(1)], "gone").run(said("found", 2))
    (audit.logs / "gone").unlink()
    backup = payloads_of(audit).read_bytes()
    payloads_of(audit).unlink()
    printed = audit.cli("run", audit.logs)
    assert (printed.code, f"payloads/{day(0)}.parquet" in printed.err, "--accept-loss" in printed.err) == (
        2,
        True,
        True,
    )

    payloads_of(audit).write_bytes(backup)
    assert inputs(audit.configure(OTHER_SETTINGS).run()) == ["found", "lost"]

    payloads_of(audit).unlink()
    audit.cli("run", "--accept-loss")
    assert (inputs(audit), len(audit.table("events"))) == (["found"], 3)
    assert inputs(audit.configure("").run()) == ["found"]
