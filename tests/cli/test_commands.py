import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from rich.cells import cell_len

from audit_assets import wording
from audit_assets.cli import main
from audit_assets.reliability import questions
from tests.harness import Audit, cli
from tests.logs import chat, event, llm, request, span, tool

COMMAND = str(Path(sys.executable).with_name("agent-audit"))
QUESTIONS = [["reliability"], ["errors"], ["cost"], ["cost", "--by", "model,tool"], ["support"], ["sessions"]]
QUESTIONS += [["sql", "SELECT *, ended_at - started_at AS took FROM sessions LIMIT 2"]]


def test_a_run_ends_with_one_screen_of_answers_and_omissions(sample):
    printed = sample.cli("run", sample.logs)
    assert printed.code == 0
    assert len(printed.out.splitlines()) <= 32
    for expected in ("Is it reliable?", "What does it cost?", "Does it help?", "NOTES.txt", "3 records", "ledger-7b"):
        assert expected in printed.out


@pytest.mark.parametrize("question", [*QUESTIONS, ["session", "hd-0311-032"]], ids=" ".join)
def test_each_question_prints_a_screen_json_and_csv(sample, question):
    screen = sample.cli(*question)
    assert (screen.code, screen.err) == (0, "")
    assert max(map(cell_len, screen.out.splitlines())) <= 80
    assert sample.ask(*question)
    assert len(list(csv.DictReader(io.StringIO(sample.cli(*question, "--csv").out)))) > 1


@pytest.mark.parametrize("question", QUESTIONS, ids=" ".join)
def test_an_empty_lake_or_period_is_no_error(prepared, sample, question):
    empty = prepared(Audit.run)
    for lake, dates in ((empty, []), (sample, ["--since", "2031-01-01"]), (sample, ["--until", "2001-01-01"])):
        assert [lake.cli(*question, *dates, *form).code for form in ([], ["--json"], ["--csv"])] == [0, 0, 0]


def test_long_names_wrap_and_large_numbers_stay_whole(audit):
    name = "很长的名字" * 12
    audit.run(llm(0, agent=name, tokens=(987_654_321_000, 0), sample_rate=0.001), tool(name, 1, status="FAILED"))
    for question in QUESTIONS:
        printed = audit.cli(*question).out
        assert max(map(cell_len, printed.splitlines())) <= 80
        assert "…" not in printed
    assert "$29,629,629,630.00" in audit.cli("cost", "--section", "breakdown").out


def test_totals_are_printed_without_the_noise_of_adding_floats(audit):
    """As floats, 0.03 + 0.27 is 0.30000000000000004."""
    audit.run(llm(0, "a", agent="one"), llm(0, "b", agent="two", tokens=(9000, 0)))
    assert audit.ask("cost")["summary"]["cost_usd"] == 0.3
    assert audit.ask("run", audit.logs)["cost"]["cost_usd"] == 0.3
    (row,) = csv.DictReader(io.StringIO(audit.cli("cost", "--section", "summary", "--csv").out))
    assert row["cost_usd"] == "0.3"


def test_log_text_stays_text(audit):
    hostile = "=cmd()[bold]\x1b[2J\x07'; DROP"
    audit.run(
        event("SESSION_START", 0, agent=hostile, user_input=hostile), tool(hostile, 1, status="FAILED", error=hostile)
    )
    for question in (["errors"], ["reliability"], ["session", "s"], ["sql", "FROM sessions", "--agent", hostile]):
        printed = audit.cli(*question).out
        assert "[bold]" in printed
        assert not {"\x1b", "\x07"} & set(printed)
    assert next(csv.DictReader(io.StringIO(audit.cli("errors", "--csv").out)))["name"] == f"'{hostile}"


def test_the_lines_offered_for_an_unpriced_model_price_it(audit):
    printed = audit.run(llm(0, model='own "[v2]"')).cli("cost").out
    assert "unknown, with 1 call unpriced" in printed
    audit.configure(printed[printed.index("[[prices]]") :].replace("...", "2"))
    assert audit.ask("run")["cost"]["cost_usd"] == 0.002


def test_the_timeline_shows_what_was_said_and_what_failed(sample):
    printed = sample.cli("session", "hd-0311-032").out
    for expected in (
        "Turn 1",
        "\n#1 ",
        "tool order_lookup, FAILED (upstream)",
        "! 503 Service Unavailable",
        "task end, failure",
    ):
        assert expected in printed


def test_filters_narrow_every_answer(sample):
    scope = ["--agent", "helpdesk", "--since", "2026-03-11", "--until", "2026-03-11"]
    listed = sample.ask("sessions", *scope, "--sort", "cost")
    assert len(listed) == sample.ask("sql", "SELECT count(*) AS n FROM sessions", *scope)[0]["n"] == 70
    assert listed[0]["cost_usd"] == max(row["cost_usd"] for row in listed)
    assert sample.ask("cost", *scope)["summary"]["cost_usd"] == pytest.approx(sum(row["cost_usd"] for row in listed))
    assert sample.ask("reliability", "--agent", "trip-planner")["incidents"] == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["cots"], "cost"),
        (["cost", "--agnet", "x"], "--agent"),
        (["cost", "--agent", "helpdsk"], "'helpdesk'"),
        (["cost", "--by", "modle"], "'model'"),
        (["cost", "--by", "project"], "'tag:project'"),
        (["cost", "--since", "March"], "YYYY-MM-DD"),
        (["cost", "--limit", "x"], "not a valid whole number."),
        (["check", "--jsno"], "?) See --help."),
        (["export-cases", "--held-out", "nan"], "from 0 to 1"),
        (["cost", "--json", "--csv"], "Choose one"),
        (["dossier", "helpdesk", "--agent", "trip-planner"], "Choose one"),
        (["alerts", "--active", "rules"], "after `rules`"),
        (["report", "--out", "s3://bucket/report.html"], "not a local file"),
        (["errors", "--section", "by_clas"], "'by_class'"),
        (["session", "hd-0311-O32"], "Did you mean"),
        (["session", "hd-"], "Give more of the id"),
        (["sql", "FROM sesions"], "sessions"),
        (["sql", "SELECT 'infinity'::DATE AS due"], "due has a time outside"),
        (["sql", "SELECT [MAP {'at': '-infinity'::TIMESTAMPTZ}] AS due"], "due has a time outside"),
        (["sql", "COPY sessions TO 'out.csv'"], "one query that reads"),
        (["sql", f"FROM read_text('{__file__}')"], "disabled"),
        (["run", "no/such/logs"], "Check the path"),
        (["run", "ftp://bucket"], "s3://"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_mistake_gets_one_line_and_exit_2(audit, sample, arguments, advice):
    # A run that fails leaves an alert, which other tests must not find in the sample.
    printed = (audit if arguments[0] == "run" else sample).cli(*arguments)
    assert (printed.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert advice in printed.err


def test_asking_before_running_says_what_to_do(audit):
    assert "agent-audit run" in cli("cost").err
    assert "agent-audit run" in cli("run").err
    assert not Path("lake").exists()


def test_a_closed_pipe_is_no_error(sample):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([COMMAND, "sessions", "--csv", "--lake", sample.lake], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["polars"]),
        (["run", "logs"], ["dagster", "great_expectations", "fsspec", "numpy"]),
        (["cost"], ["duckdb", "filelock", "fsspec", "pydantic", "numpy"]),
    ],
)
def test_a_command_imports_only_what_it_needs(audit, arguments, unwanted):
    audit.write([llm(0)])
    if arguments == ["cost"]:
        assert audit.cli("run", "logs").code == 0
    script = f"import sys, json; from audit_assets.cli.main import exit_code; assert not exit_code({arguments})"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; print(json.dumps(list(sys.modules)))"], capture_output=True, check=True
    )
    assert set(json.loads(done.stdout.splitlines()[-1])).isdisjoint(unwanted)


def test_rounding_never_turns_something_into_nothing():
    assert [wording.money(value) for value in (None, 0, 0.00002, 1234.5)] == ["-", "$0.00", "$0.000020", "$1,234.50"]
    assert [wording.percent(value) for value in (1, 0.9999999, 0.0002)] == ["100.0%", "99.999%", "0.020%"]


@pytest.mark.builds("sessions")
def test_the_timeline_shows_a_spans_messages_as_messages(audit):
    said = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.type": "text",
        "llm.input_messages.0.message.contents.0.message_content.text": "Any vans?",
        "llm.output_messages.0.message.content": "Six.",
        "session.id": "s",
    }
    printed = audit.run(request(span("call", 0, 1, chat(10) | said))).cli("session", "s").out
    assert [line.strip() for line in printed.splitlines()[-2:]] == ["> Any vans?", "< Six."]


def test_a_run_tells_of_dropped_events_and_of_settings_that_miss(audit):
    audit.configure("tools.serach.cost_usd = 1").write([tool("search", 0), event("EVENTS_DROPPED", 1, count=5000)])
    printed = audit.cli("run", audit.logs).out
    assert "5,000 events" in printed
    assert "'serach', but the logs have 'search'" in printed


def test_help_lists_every_command_with_a_whole_sentence():
    listed = dict(line.split(None, 1) for line in cli("-h").out.splitlines() if line.startswith("  "))
    for name in main.app.commands:
        assert (name, listed[name].count(".")) == (name, 1)


def test_the_busiest_agents_come_first_with_their_versions_together(sample):
    for question in ("reliability", "support"):
        agents = [row["agent"] for row in sample.ask(question, "--section", "by_agent")["by_agent"]]
        assert agents == ["helpdesk", "helpdesk", "trip-planner", "invoice-checker"]


def test_an_id_is_looked_up_by_the_lakes_own_masking(audit):
    audit.configure("masking.personal_data = false").run(llm(0, "ann@example.com"))
    assert "Session ann@example.com" in cli("session", "ann@example.com").out


def garble(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 500 + content[504:])


def retype(path):
    pl.read_parquet(path.read_bytes()).with_columns(cost_usd=pl.lit("free")).write_parquet(path)


@pytest.mark.parametrize("damage", [garble, retype])
def test_a_damaged_file_is_called_so(audit, sample, damage):
    damage(shutil.copytree(sample.lake, audit.lake) / "sessions" / "2026-03-10.parquet")
    printed = audit.cli("sessions", "--json")
    assert (printed.code, printed.err.count("\n"), "is damaged" in printed.err) == (2, 1, True)


def test_a_fault_of_ours_is_neither_damage_nor_a_failed_gate(sample, monkeypatch, capsys):
    monkeypatch.setattr(questions, "errors", lambda _: pl.DataFrame().select("absent"))
    monkeypatch.setattr(sys, "argv", ["agent-audit", "errors", "--lake", str(sample.lake)])
    for tuning in ("tune_interpreter", "allow_many_open_files"):
        monkeypatch.setattr(main, tuning, lambda: None)
    with pytest.raises(SystemExit, match="2"):
        main.main()
    said = capsys.readouterr().err
    assert ("ColumnNotFoundError" in said, "damaged" in said) == (True, False)
