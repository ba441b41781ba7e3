from datetime import date

import polars as pl
import pytest

from audit_assets.config.cost import Owner
from audit_assets.errors import AuditError
from audit_assets.sessions.owners import read_lookup
from tests.harness import parquet_as_text
from tests.logs import DAY, event, llm

OWNERS = 'owners = [{source = "**/people/{user}/*"}, {table = "teams.csv"}]\n'
pytestmark = pytest.mark.builds("spend", "sessions")


@pytest.fixture
def people(audit):
    said = event("USER_MESSAGE", 0, "a", message="a private plan")
    audit.write([said, llm(1, "a", tags={"feature": "x"}), llm(DAY, "a2")], "people/ann/.claude/log.jsonl")
    audit.write([llm(2, "b"), llm(3, "c", user_id="cy@example.com", tags={"team": "own"})], "people/bob/log.jsonl")
    audit.write([llm(4, "d")], "nobody.jsonl")
    return audit


def teams(audit, text):
    audit.config.with_name("teams.csv").write_text(text)
    return audit


def owners_in(audit, table="sessions"):
    rows = audit.table(table).select("session_id", "user_id", team=pl.col("tags").str.json_path_match("$.team"))
    return {session: (user and user[:4], team) for session, user, team in rows.iter_rows()}


def all_text(audit):
    tables = (parquet_as_text(path) for path in audit.lake.rglob("*.parquet"))
    return "".join([*tables, (audit.lake / "_state/manifest.json").read_text()])


def test_owners_fill_only_blanks_of_history_and_follow_an_edit_without_the_logs(people):
    people.run()
    for log in people.logs.rglob("*.jsonl"):
        log.unlink()
    rows = "ann,ads,,\nann,search,2026-03-03,\nbob,ads,,boss@example.com\ncy@example.com,ads,,cy@example.com\n"
    teams(people, "user,team,since,manager\n" + rows).configure(OWNERS)
    assert people.cli("run").code == 0
    wanted = {
        "a": ("ann", "ads"),
        "a2": ("ann", "search"),
        "b": ("bob", "ads"),
        "c": ("anon", "own"),
        "d": (None, None),
    }
    assert owners_in(people) == owners_in(people, "llm_calls") == owners_in(people, "tasks") == wanted
    assert people.rows("sessions", "tags", session_id="a") == ['{"feature":"x","team":"ads"}']
    assert "manager" in people.rows("sessions", "tags", session_id="c")[0]
    assert "example.com" not in all_text(people)
    for condition in ("tag:manager=boss@example.com", "user=cy@example.com"):
        assert len(people.ask("sessions", "--where", condition)) == 1

    teams(people, "user,team\nbob,ops\n").cli("run")
    assert owners_in(people) == wanted | {"a": ("ann", None), "a2": ("ann", None), "b": ("bob", "ops")}
    assert people.rows("spend", "cost_usd", tags='{"team":"ops"}') == [0.03]


def test_pruned_days_take_other_owners_and_give_back_the_old(people):
    retention = "retention.events_days = 1\n"
    teams(people, "user,team\nann,ads\ncy@example.com,ads").configure(OWNERS + retention).run()
    assert people.cli("prune").code == 0
    assert people.table("events").is_empty()

    teams(people, "user,team\nann,search\nbob,ops\ncy@example.com,ads").run()
    wanted = {"a": ("ann", "search"), "a2": ("ann", "search"), "b": ("bob", "ops"), "c": ("anon", "own")}
    assert owners_in(people) == owners_in(people, "llm_calls") == wanted | {"d": (None, None)}
    assert people.rows("spend", "cost_usd", tags='{"team":"ops"}') == [0.03]

    people.configure(retention).run()
    assert owners_in(people) == dict.fromkeys(("a", "a2", "b", "d"), (None, None)) | {"c": ("anon", "own")}
    assert people.rows("llm_calls", "tags", session_id="a") == ['{"feature":"x"}']


def test_a_user_who_is_known_only_by_a_path_is_forgotten_and_the_team_still_pays(people):
    teams(people, "user,team,manager\nann,ads,\nbob,ops,ann").configure(OWNERS).run()
    assert "private plan" in all_text(people)
    assert people.cli("forget", "--user", "ann").code == 0
    people.write([event("USER_MESSAGE", 9, "e", message="a private note")], "people/ann/new.jsonl").run()
    assert [word for word in ("private", '"ann"', '\\"ann\\"', "/ann/") if word in all_text(people)] == []
    assert owners_in(people)["a"] == owners_in(people)["e"] == ("forg", "ads")


def test_a_folder_named_by_an_address_is_the_user_who_logs_that_address(audit):
    audit.write([llm(1, "a")], "people/cy@example.com/log.jsonl").write([llm(2, "b", user_id="cy@example.com")])
    teams(audit, "user,team\ncy@example.com,ads").configure(OWNERS).run()
    assert owners_in(audit) == {"a": ("anon", "ads"), "b": ("anon", "ads")}
    assert len(set(audit.rows("sessions", "user_id"))) == 1
    assert "example.com" not in all_text(audit)
    assert audit.cli("forget", "--user", "cy@example.com").code == 0
    assert owners_in(audit) == {"a": ("forg", "ads"), "b": ("forg", "ads")}
    assert "anon-" not in all_text(audit)


def test_a_folder_whose_name_is_masked_has_an_owner_and_is_withdrawn_alone(audit):
    files = ("EMP-000001/log", "EMP-000001/cy@example.com", "EMP-000002/log", "pc EMP-000003/log", "pc EMP-000004/log")
    for number, name in enumerate(files):
        audit.write([llm(number, f"s{number}")], f"people/{name}.jsonl")
    teams(audit, "user,team\nEMP-000001,ads").configure(OWNERS + "masking.patterns = ['EMP-\\d{6}']").run()
    assert [owners_in(audit)[name] for name in ("s0", "s2", "s3")] == [("anon", "ads"), ("anon", None), (None, None)]
    people = audit.logs / "people"
    shown = audit.ask("inspect", str(people / "EMP-000002/log.jsonl"))["file"]
    assert [shown] == audit.rows("events", "source_file", session_id="s2")
    assert audit.cli("withdraw", str(people / "EMP-000001"), str(people / "pc EMP-000003/*.jsonl")).code == 0
    assert set(owners_in(audit)) == {"s2", "s4"}


@pytest.mark.parametrize(
    ("source", "path", "parts"),
    [
        ("**/people/{user}/*", "/srv/people/ann/.claude/projects/x/1.jsonl", ("ann",)),
        ("people/{user}", "s3://logs/people/ann/people/bob/1.jsonl", ("ann",)),
        ("**/people/{user}/*", "/srv/salespeople/ann/1.jsonl", None),
        ("**/people/{user}/*", "/srv/people/1.jsonl", None),
        ("/home/{user}/.claude/", "/home/ann/.claude/1.jsonl", ("ann",)),
        ("team={team}/**/{user}.jsonl", "/l/team=ads/2026/03/ann.lee.jsonl", ("ads", "ann.lee")),
    ],
)
def test_a_pattern_names_whole_parts_of_a_path(source, path, parts):
    match = Owner(source).pattern.search(path)
    assert (match and match.groups()) == parts


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffUser,team,Since,\r\nzoé,ads,3/14/2026,\r\n,,,\r\n".encode(),
        "user;team;since\r\nzoé;ads;14.03.2026\r\n".encode("cp1252"),
        "user\tteam\tsince\r\nzoé\tads\t2026/3/14\r\n".encode("utf-16"),
        'sep=,\nuser, team, since\n"zoé", ads , 14/03/26\n'.encode(),
    ],
)
def test_a_table_is_read_as_excel_saves_it(tmp_path, content):
    (path := tmp_path / "teams.csv").write_bytes(content)
    dimension, entries = read_lookup(str(path))
    assert (dimension, entries.rows()) == ("user", [("zoé", date(2026, 3, 14), date.max, '{"team":"ads"}')])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"user,team\nann,ads\nann,ops", "teams.csv:3 contradicts"),
        (b"user,team,since\nann,ads,3/4/2026", "either of two days"),
        (b"user,team\nann,ads,ops", "more cells"),
        (b"user\nann", "needs a header"),
        (b"PK\x03\x04\0\0", "not text"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(tmp_path, content, said):
    (path := tmp_path / "teams.csv").write_bytes(content)
    with pytest.raises(AuditError, match=said):
        read_lookup(str(path))
