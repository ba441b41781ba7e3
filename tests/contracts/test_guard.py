import asyncio
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from audit_assets.recorder import Detail, Guard, Recorder, Rejected, StandingFile
from tests.contracts.world import breaches, contract, published, session

pytestmark = pytest.mark.builds("dossiers")

TERMS = """
allowed_tools = ["read_*", "send_note"]
forbidden_tools = ["wipe"]
confirm_tools = ["refund"]
allowed_objects = { table = ["orders", "eu_*"] }
forbidden_objects = { path = ["/etc/*"] }
max_task_tool_calls = 5
"""
CALLS = [
    *[("read_rows", {"table": table}) for table in ("orders", "EU_sales", "salaries", ["orders", "staff"], None)],
    *[("read_file", {"path": path}) for path in ("/srv/a", "/etc/passwd", Path("/srv/../etc/x"), "/etcetera")],
    *[("refund", {"order": order}) for order in (1, 1, 1, 2)],
    *[("read_file", '{"path": "/etc/x"}'), ("WIPE", {}), ("deploy", {}), ("send_note", {"text": "héllo"})],
]


def attempt(session, tool, arguments=None):
    """The rule that stopped it, if any."""
    try:
        with session.tool_call(tool, arguments):
            return None
    except Rejected as refusal:
        return refusal.rule


def document(**own):
    usual = {
        "standing": "autonomous",
        "task_kinds": {},
        "has_open_alert": False,
        "read_only_tools": [],
        "contracts": [],
    }
    return json.dumps({"format_version": 1, "task_kind_tag": None, "agents": {"helpdesk": usual | own}})


def terms(days_ahead=-1, **stated):
    return {"starts_at": (datetime.now(UTC) + timedelta(days_ahead)).isoformat(), **stated}


@pytest.fixture
def guarded(tmp_path):
    def guarded(source, **options):
        guard = Guard(StandingFile(source, refresh_s=0), **options)
        return Recorder(tmp_path / "scratch", "helpdesk", before_tool=guard).current

    return guarded


def test_the_guard_and_the_audit_agree_on_the_same_calls(audit):
    """Each guarded session has a twin, in which the first call that the guard stopped goes through."""
    audit.configure(contract(TERMS)).run(*session("first", 0))
    with_guard = Recorder(audit.logs, "helpdesk", before_tool=Guard(StandingFile(audit.lake / "standing.json")))
    without, draw, refused = Recorder(audit.logs, "helpdesk"), random.Random(7), {}
    for number in range(300):
        with with_guard.session(f"guarded-{number}") as one, without.session(f"twin-{number}") as twin:
            calls, seq = CALLS if number % 3 else CALLS[:2] + CALLS[9:13], 1
            for tool, arguments in draw.choices(calls, k=draw.randint(1, 7)):
                if tool == "refund" and draw.random() < 0.8:
                    said = draw.random() < 0.8, draw.choice([None, {"order": 1}])
                    for each in (one, twin):
                        each.confirmation("refund", said[0], parameters=said[1])
                    seq += 1
                attempt(twin, tool, arguments)
                seq += 1
                if rule := attempt(one, tool, arguments):
                    refused[twin.id] = (seq, rule)
                    break
    found = breaches(audit.run())
    of_twins = {(name, (seq, rule)) for name, seq, rule, _ in found if name.startswith("twin")}
    assert {(name, seq) for name, (seq, _) in of_twins} == {(name, seq) for name, (seq, _) in refused.items()}
    assert set(refused.items()) <= of_twins
    assert len({rule for _, rule in refused.values()}) == 6
    assert len(refused) < 250
    assert {severity for name, *_, severity in found if name.startswith("guarded")} == {"medium"}
    assert set(audit.rows("tool_calls", "error_class", status="error")) == {"rejected"}


def test_from_a_recorded_agent_to_a_demotion_that_the_guard_enforces(audit):
    recorder = Recorder(audit.logs, "helpdesk", sample_rate=0.999999)
    standing, asked, sent = StandingFile(audit.lake / "standing.json"), [], []
    recorder.raise_detail_on_alert(standing)
    send_note = recorder.tool(lambda text: sent.append(text), name="send_note")
    for _ in range(5):
        with recorder.session() as session:
            assert [attempt(session, "read_rows"), attempt(session, "wipe")] == [None, None]
    assert recorder.detail.sample_rate < 1
    audit.configure(contract(TERMS)).run()
    assert (published(audit)["standing"], published(audit)["has_open_alert"]) == ("supervised", True)

    with recorder.session("unguarded"):
        send_note("nobody looked")
    assert recorder.detail.sample_rate == 1
    recorder.before_tool = Guard(standing, ask=lambda *question: asked.append(question) or len(asked) == 1)
    with recorder.session("supervised") as session:
        send_note("approved")
        with pytest.raises(Rejected, match="a person declined"):
            send_note("declined")
        assert attempt(session, "read_rows") is None
    assert asked[0] == ("send_note", {"text": "approved"}, "the agent is supervised, and send_note may write")

    for word, stopped_by in (("read_only", "beyond_standing"), ("autonomous", None)):
        audit.ask("set-standing", "helpdesk", word, "--note", "Reviewed")
        with recorder.session(word) as session:
            assert attempt(session, "send_note", {"text": word}) == stopped_by
    assert (len(asked), sent) == (2, ["nobody looked", "approved"])

    dossier = audit.run().ask("dossier", "helpdesk")
    assert dossier["summary"]["standing"] == "autonomous"
    assert [(row["session_id"], row["standing"]) for row in dossier["beyond_standing"]] == [("unguarded", "supervised")]
    assert audit.rows("events", "status", kind="confirmation") == ["ok", "error"]


def test_standing_goes_by_the_kind_of_the_task_in_hand(guarded):
    low = {"standing": "read_only"}
    session = guarded(lambda: document(task_kinds={"refund": low, "(none)": low}, read_only_tools=["look"]))
    assert [attempt(session, "look"), attempt(session, "never_seen")] == [None, "beyond_standing"]
    session.intent("track")
    assert attempt(session, "send") is None
    session.task_completed()
    assert attempt(session, "send") == "beyond_standing"


def test_a_new_contract_begins_on_its_day_with_no_run(guarded):
    entries = [terms(-9, forbidden_tools=["a"]), terms(-1, forbidden_tools=["b"]), terms(1, forbidden_tools=["c"])]
    session = guarded(lambda: document(contracts=entries))
    assert [attempt(session, tool) for tool in "abc"] == [None, "forbidden_tool", None]


def test_a_default_is_held_to_the_contract_but_not_logged(audit):
    objects = terms(forbidden_objects={"path": ["/etc/*"]}, allowed_objects={"table": ["orders"]})
    recorder = Recorder(audit.logs, "helpdesk", before_tool=Guard(StandingFile(lambda: document(contracts=[objects]))))
    not_given = object()

    @recorder.tool
    def read_file(path=Path("/etc/passwd"), limit=10):
        return "read"

    @recorder.tool
    def read_rows(table="salaries"):
        return "read"

    @recorder.tool
    def count_rows(table=not_given, path=""):
        return "read"

    with recorder.session():
        for tool, rule in ((read_file, "forbidden_object"), (read_rows, "unlisted_object")):
            with pytest.raises(Rejected, match=rule):
                tool()
        assert [read_file("/srv/a"), read_rows("orders"), count_rows()] == ["read"] * 3
    inputs = [json.loads(text) for text in audit.run().rows("payloads", "input") if text]
    assert [given for given in inputs if given] == [{"path": "/srv/a"}, {"table": "orders"}]


def test_an_async_agent_may_ask_for_itself_and_call_again(tmp_path):
    guard = Guard(StandingFile(lambda: document(contracts=[terms(confirm_tools=["refund"])])))
    recorder = Recorder(tmp_path, "helpdesk", before_tool=guard)

    @recorder.tool
    async def refund(order):
        return order

    with recorder.session() as session:
        session.confirmation("refund", True, parameters={"order": 5521})
        with pytest.raises(Rejected, match="nobody to ask"):
            asyncio.run(refund(13))
        assert asyncio.run(refund(5521)) == 5521


def test_with_no_file_the_guard_only_stops_loops(tmp_path, caplog):
    session = Recorder(tmp_path, "helpdesk", before_tool=Guard(max_repeats=2)).current
    assert [attempt(session, "wipe") for _ in range(3)] == [None, None, "loop"]
    assert caplog.text == ""
    with pytest.raises(TypeError, match="StandingFile"):
        Guard()


def test_a_loop_is_stopped_until_the_user_speaks(guarded):
    session = guarded(document, max_repeats=2)
    assert [attempt(session, "look", {"page": page}) for page in (1, 2, 1, 2, 1, 3)] == [None] * 4 + ["loop", None]
    session.user_message("Try again")
    assert attempt(session, "look", {"page": 1}) is None


@pytest.mark.parametrize(
    "damage",
    [
        None,
        "",
        "[]",
        document()[:40],
        document(standing="free"),
        document(contracts=[terms(forbidden_tools="wipe")]),
        document().replace('"format_version": 1', '"format_version": 2'),
    ],
    ids=["missing", "empty", "no object", "cut", "no standing", "no list", "newer"],
)
def test_a_missing_or_damaged_file_never_grants_more(guarded, tmp_path, caplog, damage):
    file = tmp_path / "standing.json"

    def spoil():
        file.unlink(missing_ok=True) if damage is None else file.write_text(damage)

    spoil()
    session = guarded(file)
    assert [attempt(session, "look") for _ in range(2)] == ["unknown_standing"] * 2
    assert len(caplog.records) == 1
    assert attempt(guarded(file, if_unknown="allow"), "look") is None
    assert attempt(guarded(file, ask=lambda *_: True), "look") is None
    file.write_text(document(contracts=[terms(forbidden_tools=["wipe"])]), encoding="utf-8-sig")
    for _ in range(2):
        assert [attempt(session, "look"), attempt(session, "wipe")] == [None, "forbidden_tool"]
        spoil()


def test_a_fetch_waits_its_turn_and_detail_falls_when_the_alert_ends(tmp_path):
    copies = [document(has_open_alert=True), document()]
    slow = StandingFile(copies.copy().pop)
    assert [slow.of("helpdesk").has_open_alert for _ in range(3)] == [False] * 3
    recorder, seen = Recorder(tmp_path, "helpdesk", sample_rate=0.1, max_chars=0), []
    recorder.raise_detail_on_alert(StandingFile(iter(copies).__next__, refresh_s=0))
    for _ in range(3):
        with recorder.session():
            seen.append(recorder.detail)
    assert seen == [Detail(1, 0), Detail(0.1, 0), Detail(0.1, 0)]


@pytest.mark.parametrize("ask", [None, lambda *_: "no", lambda *_: 1 / 0])
def test_only_a_plain_yes_approves(guarded, ask):
    session = guarded(lambda: document(contracts=[terms(confirm_tools=["refund"])]), ask=ask)
    assert attempt(session, "refund") == "unconfirmed_action"


def test_threads_share_one_approval_and_huge_arguments_are_not_waved_through(guarded):
    session = guarded(lambda: document(contracts=[terms(confirm_tools=["refund"], forbidden_objects={"id": ["x"]})]))
    session.confirmation("refund", True)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: attempt(session, "refund"), range(20))).count(None) == 1
    assert attempt(session, "look", {"id": ["a"] * 20_000 + ["x"]}) == "forbidden_object"
