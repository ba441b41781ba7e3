"""The rules about cost, and `savings`. Sums are worked out from Claude Sonnet 4.5's rates for a million tokens."""

import random

import polars as pl
import pytest

from audit_assets.findings.tables import COST_RULES
from tests.findings.traces import FAILURE, call, step, user
from tests.harness import Audit
from tests.logs import DAY, HOUR, at, event

PLAIN, READ, WRITE, LONG_WRITE, OUTPUT = 3, 0.3, 3.75, 6, 15
SONNET = "claude-sonnet-4-5"
SETTINGS = """
[agents.hashed]
payloads = "hashes"

[agents.unruled.rules.cache_rewrite]
enabled = false
"""
COMPACTION = step("COMPACTION", summary="So far")


def claude(read=0, write=0, plain=0, output=0, is_long=False, **more):
    lifetimes = {"ephemeral_1h_input_tokens": write * is_long, "ephemeral_5m_input_tokens": write * (not is_long)}
    usage = {"input_tokens": plain, "output_tokens": output, "cache_creation": lifetimes}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return step("LLM_CALL_END", **{"model": SONNET, "usage": usage} | more)


def gpt(size, cached=None, model="gpt-4o"):
    """It costs $2.50, and $1.25 from the cache."""
    details = {} if cached is None else {"prompt_tokens_details": {"cached_tokens": cached}}
    return step("LLM_CALL_END", model=model, usage={"prompt_tokens": size, "completion_tokens": 0, **details})


def lines(first, last):
    return "".join(f"{number:04}: {'word ' * 6}...\n" for number in range(first, last))


def read(first, last, path="a.py"):
    """A line is 40 bytes, which is 10 tokens."""
    return call("read_file", {"path": path, "from": first, "to": last}, lines(first, last))


def sed(first, last):
    return call("exec_command", {"cmd": f"sed -n '{first},{last}p' a.py"}, lines(first, last))


def session(name, steps, agent="coder", start=0, **envelope):
    """A number among the steps is a pause, in seconds."""
    for each in steps:
        start += each if isinstance(each, int) else 1
        if not isinstance(each, int):
            yield event(each[0], start, name, **{"agent": agent} | each[1] | envelope)


def tangle(seed):
    """Loops, rereads, large results, misses and trimming, all in the same few calls."""
    chance, size = random.Random(seed), 5000
    for _ in range(25):
        cached = chance.choice([0, size // 3, size])
        size = int(size * chance.choice([1, 1, 0.6])) + 9000
        yield claude(min(cached, size - 9000), size - min(cached, size - 9000))
        yield from (read(0, chance.choice([800, 900])) for _ in range(chance.randint(1, 3)))


FIRST = claude(write=10_000)
REWRITE = 10_000 * (WRITE - READ)
BIG = [FIRST, read(0, 800), claude(10_000, 8000), claude(18_000, 100)]
TWICE = [FIRST, read(0, 100), claude(10_000, 1000)]
UNCACHED = [claude(plain=size) for size in (10_000, 11_000, 12_000)]
SAME = [read(0, 100), claude(10_000, 1000), read(0, 100), claude(11_000, 1000), claude(12_000, 0)]
EDITS = {
    "edit": lambda path: {"file_path": path, "new": "# as in a.py"},
    "apply_patch": lambda path: {"input": f"*** Update File: {path}\n+x"},
    "bash": lambda path: {"cmd": f"sed -i s/x/y/ {path}"},
}

# The steps, and what each rule that fires is charged.
CASES = {
    "healthy": ([FIRST, claude(10_000, 500), 200, claude(10_500, 500)], {}),
    "idle": ([FIRST, 400, claude(write=11_000)], {"cache_rewrite": REWRITE}),
    "changed prefix": ([FIRST, claude(2000, 9000), FAILURE], {"cache_rewrite": 8000 * (WRITE - READ)}),
    "changed model": (
        [claude(write=10_000, model="claude-haiku-4-5"), claude(write=11_000)],
        {"cache_rewrite": REWRITE},
    ),
    "within the hour": (
        [claude(write=10_000, is_long=True), claude(10_000), 900, claude(write=11_000, is_long=True)],
        {"cache_rewrite": 10_000 * (LONG_WRITE - READ)},
    ),
    "outlived": ([FIRST, claude(10_000, 9000), 400, claude(12_000, 8000)], {"cache_rewrite": 7000 * (WRITE - READ)}),
    "at batch rates": ([FIRST, claude(write=11_000, service_tier="batch")], {"cache_rewrite": REWRITE / 2}),
    "long context": ([claude(write=250_000), claude(write=250_000)], {"cache_rewrite": 250_000 * 2 * (WRITE - READ)}),
    "no price": ([claude(write=10_000, model="ours"), claude(write=11_000, model="ours")], {"cache_rewrite": None}),
    "writes not billed": ([gpt(9000, 0), gpt(10_000, 8000), gpt(11_000, 0)], {"cache_rewrite": 8000 * 1.25}),
    "a little rewritten": ([FIRST, claude(9000, 2000)], {}),
    "compacted": ([FIRST, COMPACTION, claude(write=9000)], {}),
    "compacted without a word": ([FIRST, claude(write=4500)], {}),
    "another agent": ([FIRST, claude(write=9000, agent="scout"), claude(10_000, 500)], {}),
    "documents after a cached prompt": ([claude(5000, plain=size) for size in (9000, 8000, 9500, 7000, 9000)], {}),
    "uncached": (UNCACHED, {"uncached_prefix": 21_000 * (PLAIN - READ) - 12_000 * (WRITE - PLAIN)}),
    "uncached after the system prompt": (
        [claude(5000, plain=size) for size in (10_000, 11_000, 12_000)],
        {"uncached_prefix": 21_000 * (PLAIN - READ) - 12_000 * (WRITE - PLAIN)},
    ),
    "uncached, and free to write": ([gpt(10_000, 0)] * 3, {"uncached_prefix": 20_000 * 1.25}),
    "too far apart to cache": ([UNCACHED[0], 400, UNCACHED[1], 400, UNCACHED[2]], {}),
    "too short to cache": ([claude(plain=900)] * 5, {}),
    "a model with no cache": ([gpt(6000, 0, "gpt-4")] * 3, {}),
    "the cache is not logged": ([gpt(10_000)] * 3, {}),
    "oversized": (BIG, {"oversized_result": 3000 * (WRITE + READ)}),
    "oversized, until a compaction": (
        [*BIG, COMPACTION, claude(write=15_000)],
        {"oversized_result": 3000 * (WRITE + READ)},
    ),
    "oversized, and then trimmed": ([*BIG[:3], claude(13_500)], {"oversized_result": 3000 * (WRITE + READ * 0.75)}),
    "oversized and rewritten": (
        [*BIG[:3], claude(write=18_000)],
        {"oversized_result": 3000 * (WRITE + READ), "cache_rewrite": 18_000 * (WRITE - READ)},
    ),
    "cut before the model saw it": ([FIRST, read(0, 800), claude(10_000, 2000)], {}),
    "a long reply": ([claude(write=10_000, output=7000), read(0, 100), claude(10_000, 8000)], {}),
    "a long message": ([FIRST, read(0, 100), user(lines(0, 700)), claude(10_000, 8000)], {}),
    "reread": ([*TWICE, read(25, 125), claude(11_000, 1000), claude(12_000)], {"reread": 750 * (WRITE + READ)}),
    "reread in a shell": (
        [FIRST, sed(0, 100), claude(10_000, 1000), sed(25, 125), claude(11_000, 1000)],
        {"reread": 750 * WRITE},
    ),
    "reread and oversized": (
        [*BIG[:3], read(700, 800), read(600, 1400, "b.py"), claude(18_000, 9000), read(0, 900), claude(27_000, 9000)],
        {"reread": 1000 * (WRITE + READ) + 8000 * WRITE, "oversized_result": 3000 * (2 * WRITE + 3 * READ)},
    ),
    **{
        f"read after {name} of {path}": (
            [*TWICE, call(name, arguments(path), "ok"), claude(11_000), read(25, 125), claude(11_000, 1000)],
            charges,
        )
        for name, arguments in EDITS.items()
        for path, charges in (("/src/a.py", {}), ("data.py", {"reread": 750 * WRITE}))
    },
    "read after a search": (
        [*TWICE, call("bash", {"cmd": "grep x a.py 2>&1"}, "x"), claude(11_000), read(25, 125), claude(11_000, 1000)],
        {"reread": 750 * WRITE},
    ),
    "other lines": ([*TWICE, read(90, 190), claude(11_000, 1000)], {}),
    "another file": ([*TWICE, read(0, 100, "b.py"), claude(11_000, 1000)], {}),
    "read after a compaction": ([*TWICE, COMPACTION, claude(write=9000), read(5, 100), claude(9000, 1000)], {}),
    "read after results were cleared": ([*TWICE, claude(8000), read(5, 100), claude(8000, 1000)], {}),
    # The call that asked for it, and then the result itself.
    "redundant": ([FIRST, *SAME], {"redundant_call": 10_000 * READ + 1000 * WRITE + 1000 * (WRITE + READ)}),
    "redundant and rewritten": (
        [FIRST, SAME[0], claude(write=11_000), *SAME[2:4]],
        {"redundant_call": 12_000 * WRITE, "cache_rewrite": 0},
    ),
}
WRITTEN = [FIRST, call("write_file", {"text": lines(0, 800)}), claude(10_000, 8000)]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    logs = [
        *(session(name, steps) for name, (steps, _) in CASES.items()),
        *(session(f"hashed {name}", CASES[name][0], "hashed") for name in ("idle", "uncached", "oversized", "reread")),
        session("hashed write", WRITTEN, "hashed"),
        session("hashed pair", [FIRST, read(0, 10), read(0, 1390, "b.py"), claude(10_000, 14_000)], "hashed"),
        session("unruled", CASES["oversized and rewritten"][0], "unruled"),
        *(session(f"tangle {seed}", tangle(seed), "tangled") for seed in range(10)),
    ]
    return Audit(tmp_path_factory.mktemp("cost")).configure(SETTINGS).run(*(line for log in logs for line in log))


def charged(audited, name):
    found = audited.table("findings").filter(session_id=name)
    totals = found.group_by("rule").agg(pl.col("wasted_usd").sum() * 1e6, is_known=pl.col("wasted_usd").count() > 0)
    return {rule: usd if is_known else None for rule, usd, is_known in totals.rows()}


@pytest.mark.parametrize("name", CASES)
def test_each_rule_is_charged_what_it_wasted(audited, name):
    steps, charges = CASES[name]
    # A call's arguments take a few of the tokens that the prompt grew by.
    tolerance = 0.02 if "TOOL_CALL_END" in str(steps) else 1e-6
    assert charged(audited, name) == {rule: usd and pytest.approx(usd, rel=tolerance) for rule, usd in charges.items()}


def test_every_rule_about_cost_fires():
    assert set(COST_RULES) <= {rule for _, charges in CASES.values() for rule in charges}


@pytest.mark.builds("cache_rewrites")
def test_a_subagent_has_its_own_cache(audit):
    def reply(t, write, **more):
        _, details = claude(write=write)
        line = {
            "type": "assistant",
            "sessionId": "s",
            "uuid": f"u{t}",
            "parentUuid": None,
            "timestamp": at(t).isoformat(),
        }
        return line | {"message": {"id": f"m{t}", "content": [], **details}, **more}

    scouts = (reply(t, 9000, isSidechain=True, agentId=f"scout {t}") for t in (1, 2))
    audit.run(reply(0, 10_000), *scouts, reply(3, 11_000))
    assert audit.rows("cache_rewrites", "rewritten_tokens", "idle_s") == [(10_000, 3)]


def test_a_rewrite_has_its_cause(audited):
    causes = dict(audited.rows("cache_rewrites", "session_id", "cause"))
    names = ("idle", "changed prefix", "changed model", "within the hour", "outlived")
    assert [causes[name] for name in names] == ["idle", "changed_prefix", "changed_model", *["changed_prefix"] * 2]


def test_token_counts_are_enough_for_all_but_reread(audited):
    for name in ("idle", "uncached", "oversized"):
        assert charged(audited, f"hashed {name}") == pytest.approx(CASES[name][1])
    assert charged(audited, "hashed reread") == charged(audited, "hashed write") == {}
    assert "reread" in audited.rows("session_audits", "unchecked_rules", session_id="hashed reread")[0]


def test_without_text_calls_that_ran_together_are_named_together(audited):
    assert charged(audited, "hashed pair") == pytest.approx({"oversized_result": 4000 * WRITE})
    [(evidence, tool)] = audited.rows("findings", "evidence", "tool", session_id="hashed pair")
    assert (evidence, tool) == ("2 calls that ran together added about 14.0k tokens to the prompt", None)


def test_a_log_that_says_nothing_of_the_cache_is_not_checked(audited):
    [unchecked] = audited.rows("session_audits", "unchecked_rules", session_id="the cache is not logged")
    assert {"cache_rewrite", "uncached_prefix"} <= set(unchecked)


def test_a_result_bears_a_rewrite_that_no_other_rule_is_charged(audited):
    assert charged(audited, "unruled") == pytest.approx({"oversized_result": 3000 * 2 * WRITE}, rel=0.02)


def test_findings_that_overlap_never_add_up_to_more_than_the_bill(audited):
    sessions = audited.table("sessions").filter(agent="tangled").join(audited.table("session_audits"), on="session_id")
    shares = sessions["wasted_usd"] / sessions["cost_usd"]
    assert 0.5 < shares.min() < shares.max() <= 1
    assert len(set(audited.rows("findings", "rule", agent="tangled"))) >= 4


def test_cost_is_no_first_fault_and_is_listed_after_the_faults(audited):
    assert audited.rows("session_audits", "first_fault_cause", session_id="changed prefix") == ["no_clear_sign"]
    answer = audited.ask("findings")
    for section in ("by_rule", "by_tool", "findings"):
        is_cost = [row["rule"] in COST_RULES for row in answer[section]]
        assert is_cost == sorted(is_cost)
        assert set(is_cost) == {True, False}


PAUSES = [FIRST, 600, claude(write=11_000), 600, claude(write=12_000), 2 * HOUR, claude(write=13_000)]
ONE_PAUSE = [FIRST, 600, claude(write=11_000), claude(11_000, 60_000)]
JOB = [claude(plain=1000, output=100)]
JOB_COST = 1000 * PLAIN + 100 * OUTPUT


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    def of_day(n):
        who = {"user_id": "ann" if n else "bob", "tags": {"team": "ads" if n else "search"}}
        yield from session(f"p{n}", PAUSES, "pauser", n * DAY, **who)
        yield from session(f"b{n}", ONE_PAUSE, "busy", n * DAY, user_id="cy", sample_rate=0.5)
        yield from session(f"n{n}", UNCACHED, "nightly-digest", n * DAY + n * HOUR)
        yield from session(f"t{n}", JOB, "timetabled", n * DAY)
        yield from session(f"f{n}", [claude(plain=1000, service_tier="batch")], "batched", n * DAY)
        yield from session(f"c{n}", JOB, "chat", n * DAY + n * HOUR)

    return Audit(tmp_path_factory.mktemp("weeks")).run(*(line for n in range(8) for line in of_day(n)))


def changes(audit, *flags):
    return {(row["agent"], row["change"]): row for row in audit.ask("savings", *flags)["changes"]}


def test_each_change_is_worth_what_it_would_have_saved_and_no_dollar_is_in_two(weeks):
    uncached = CASES["uncached"][1]["uncached_prefix"]
    a_day = {
        # As billed, less the bill with the longer lifetime.
        ("pauser", "longer_cache_lifetime"): 46_000 * WRITE - (25_000 * LONG_WRITE + 21_000 * READ),
        ("pauser", "cache_rewrite"): 12_000 * (WRITE - READ),
        ("busy", "cache_rewrite"): 2 * REWRITE,
        ("nightly-digest", "uncached_prefix"): uncached,
        ("nightly-digest", "batch_rates"): (33_000 * PLAIN - uncached) / 2,
        ("timetabled", "batch_rates"): JOB_COST / 2,
    }
    found = changes(weeks)
    assert list(found) == sorted(a_day, key=a_day.get, reverse=True)
    for key, usd in a_day.items():
        assert (found[key]["saving_usd"], found[key]["monthly_usd"]) == pytest.approx((usd * 8e-6, usd * 30e-6))


def test_a_change_has_an_owner_examples_and_an_assumption(weeks):
    row = changes(weeks)["pauser", "cache_rewrite"]
    assert (row["cause"], row["team"], row["user_id"], row["user_share"]) == ("idle", "ads", "ann", 7 / 8)
    assert row["example_session_ids"] == ["p0", "p1", "p2"]
    assert "Owner: pauser; team ads 88%; user ann 88%" in weeks.cli("savings").out
    assert all(row["advice"] and row["assumption"] for row in changes(weeks).values())
    assert len(weeks.cli("savings", "--csv").out.splitlines()) == 7


def test_what_caching_saved_is_net_of_its_writes(weeks):
    summary = weeks.ask("savings", "--agent", "busy")["summary"]
    assert summary["cache_saved_usd"] == pytest.approx(16e-6 * (11_000 * (PLAIN - READ) - 81_000 * (WRITE - PLAIN)))
    assert weeks.ask("savings", "--agent", "chat")["summary"]["cache_saved_usd"] is None


def test_a_few_days_give_no_figure_for_a_month(weeks):
    assert {row["monthly_usd"] for row in changes(weeks, "--until", "2026-03-07").values()} == {None}
    assert {row["monthly_usd"] for row in changes(weeks, "--where", "user=bob").values()} == {None}


def test_it_is_narrowed_like_any_question(weeks):
    assert {row["sessions"] for row in changes(weeks, "--where", "tag:team=ads", "--month", "2026-03").values()} == {7}
    assert changes(weeks, "--month", "2026-04") == {}
    assert weeks.ask("findings", "--where", "user=bob")["summary"]["cost_findings"] == 3


def test_an_agent_can_be_named_as_unattended(weeks):
    assert changes(weeks, "--unattended", "chat")["chat", "batch_rates"]["saving_usd"] == pytest.approx(JOB_COST * 4e-6)
    assert weeks.cli("savings", "--unattended", "caht").code == 2


def test_a_run_ends_with_the_top_three(weeks):
    printed = weeks.cli("run", weeks.logs).out
    assert printed.count(" a month: ") == 3
    assert "To save       $2.07 a month: cache_rewrite (idle) in busy" in printed


def test_a_long_prompts_rates_are_not_spread_over_the_sessions_other_calls(audit):
    summary = audit.run(*session("s", [claude(write=50_000, plain=10), claude(300_000, plain=10)])).ask("savings")[
        "summary"
    ]
    assert summary["cache_saved_usd"] * 1e6 == pytest.approx(300_000 * 2 * (PLAIN - READ) - 50_000 * (WRITE - PLAIN))
