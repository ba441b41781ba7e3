"""Reading by columns gives the records that reading each line does."""

import io
import random
from functools import partial
from threading import Event

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from audit_assets.config import Settings
from audit_assets.formats import columnar, fields, native
from audit_assets.formats.detection import detect
from audit_assets.formats.json_text import lines as text_lines
from audit_assets.formats.native_columns import NativeColumns
from audit_assets.formats.reader import LogFile, read_entries
from audit_assets.formats.record import BadRecord
from audit_assets.formats.staging import as_block, block_of, staged_frame
from tests.harness import Audit, assert_same_tables, jsonl
from tests.logs import at, event, llm, tool

MOST_TAGS = 3
# For each key, what logs usually have, and then what they may.
NAMES = (["a", "b"], ["", None, 7, 7.0, True, ["a"]])
COUNTS = ([0, 5, 900], [None, "12", "1,500", -1, 2.5, True, 10**30])
TEXTS = (
    ["Hi.", "a message", {"b": 1, "a": [2.0]}],
    ["", None, 3, '{"isError": true}', '{"usage": {"input_tokens": 4}, "object": "x"}'],
)
WORDS = (
    ["SUCCESS", "FAILED"],
    ["", None, "timeout", "none", "odd", 200, 500, 500.0, True, False, 1, {"code": "error"}],
)
VALUES = {
    "timestamp": (
        [at(t).isoformat() for t in range(9)],
        [None, "", "soon", 1772445600, "2026-03-02 10:00", "02/03/26"],
    ),
    **dict.fromkeys(
        ("session_id", "event_id", "agent", "call_id", "function", "tool", "model", "intent", "key"), NAMES
    ),
    **dict.fromkeys(("prompt_tokens", "input_tokens", "cached_tokens", "total_tokens", "retry_count", "count"), COUNTS),
    **dict.fromkeys(("duration_ms", "latency_ms", "reward", "stars", "value", "sample_rate"), ([1, 1.0], COUNTS[1])),
    **dict.fromkeys(
        ("result", "response", "output", "text", "prompt", "arguments", "error", "unknown", "ünknown", "un\nknown", ""),
        TEXTS,
    ),
    **dict.fromkeys(("status", "success", "approved", "error_type", "rating", "fallback", "speed"), WORDS),
    "tags": ([{"team": "p"}, ["beta"]], [None, {}, "x", dict.fromkeys("abcd", "y")]),
    "kwargs": ([{"q": 1}, {"q": 2}], [None, {}, '{"b": 1, "a": 2}', ""]),
    "args": ([[1], []], [None, "x"]),
    "usage": ([{"input_tokens": 3, "cache_read_input_tokens": 9}], [None]),
    "details": ([{}], [None, "{", '{"model": "m"}', 4]),
}
ESSENTIAL = ("timestamp", "session_id", "event_id")
DAMAGED = [
    "{",
    "",
    "null",
    '{"event_type": "PLAN"} {"event_type": "PLAN"}',
    "[1]",
    "text",
    '{"event_id": 1}',
    '{"event_type": 4, "event_id": 1}',
    '{"event_type": "PLAN", "a": NaN}',
]


def alike_events(chance, oddness):
    """They have the same type, and keys from the same few. Some of those now and then have an odd value."""
    event_type = chance.choice([*native.EVENT_TYPES, *["LLM_CALL_END", "TOOL_CALL_END"] * 8, " plan", "Own", 'a "b"'])
    outer = [key for key in ESSENTIAL if chance.random() > 0.03] + chance.sample(sorted(VALUES), chance.randrange(3))
    inner = chance.sample(sorted(VALUES), chance.randrange(7))
    odd = {key: chance.choice(VALUES[key][1]) for key in sorted(VALUES) if chance.random() < oddness}
    optional = chance.sample(sorted(VALUES), len(VALUES) // 4)

    def stated(keys):
        return {
            key: odd[key] if key in odd and chance.random() < 0.5 else chance.choice(VALUES[key][0])
            for key in keys
            if key not in optional or chance.random() < 0.8
        }

    def one():
        details = stated(inner)
        return {"event_type": event_type, **({"details": details} if details else {}), **stated(outer)}

    return [one() for _ in range(24)]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(text_lines, "CHUNK_BYTES", 500)
    monkeypatch.setattr(columnar, "_CHUNK_BYTES", 2000)
    monkeypatch.setattr(columnar, "_FEWEST_ALIKE", 2)


def read(content, by_columns):
    """The records by line, the quarantine, what was noted as unreadable, and how many were read by columns."""
    wants_lines, noted = Event(), {}
    entries = detect("log", io.BytesIO(content), Settings(), wants_lines.is_set).entries
    read_all = partial(columnar.read_by_columns, NativeColumns(), wants_lines.set) if by_columns else read_entries
    with fields.counted_in(noted):
        found = list(read_all(native.READER.start(LogFile("")), entries, MOST_TAGS))
    together, alone = ([each for each in found if isinstance(each, columnar.Block) == side] for side in (True, False))
    blocks, lines = [block_of([each.records]) for each in together], [line for each in together for line in each.lines]
    taken, bad = len(lines), [(line, each) for line, [each] in alone if isinstance(each, BadRecord)]
    good = [(line, each) for line, [each] in alone if not isinstance(each, BadRecord)]
    records = staged_frame([*blocks, as_block([each for _, each in good])] if good else blocks)
    return records.with_columns(line=pl.Series([*lines, *(line for line, _ in good)])).sort("line"), bad, noted, taken


@pytest.mark.parametrize(("oddness", "damaged"), [(0, 0), (0.1, 0), (0.3, 0), (0.1, 10)])
def test_ordinary_odd_and_damaged_logs_give_the_same_records(oddness, damaged):
    chance = random.Random(f"{oddness} {damaged}")
    taken = total = 0
    for _ in range(60):
        lines = [each for _ in range(10) for each in alike_events(chance, oddness)]
        for _ in range(damaged):
            lines.insert(chance.randrange(1, len(lines)), chance.choice(DAMAGED))
        content = jsonl([llm(0), *lines])
        (records, *reported, together), (expected, *expected_reports, _) = read(content, True), read(content, False)
        assert_frame_equal(records, expected)
        assert reported == expected_reports
        taken, total = taken + together, total + len(lines)
    assert taken > total / 10


@pytest.mark.parametrize(
    ("event_type", "key", "noted"),
    [
        ("AGENT_RESPONSE", "output_tokens", {"output_tokens was passed over, and its file gave no token counts": 1}),
        ("LLM_CALL_END", "prompt_tokens", {}),
    ],
)
def test_counts_that_are_passed_over_are_judged_by_every_line(event_type, key, noted):
    alike = [event(event_type, n, event_id=f"e{n}", **{key: 10 * n}) for n in range(40)]
    content = jsonl([*alike, event("TASK_COMPLETED", 30, prompt_tokens=1900)])
    *_, found, taken = read(content, True)
    assert (found, taken > 10) == (noted, True)
    assert read(content, False)[2:] == (noted, 0)


@pytest.mark.builds("sessions")
def test_the_tables_and_the_ledger_are_the_same(audit, tmp_path, monkeypatch):
    turns = [
        (event("USER_MESSAGE", t, f"s{t % 7}", text="Hi"), llm(t + 1, f"s{t % 7}"), tool("find", t + 2, f"s{t % 7}"))
        for t in range(0, 200_000, 2000)
    ]
    lines = [
        each | {"event_id": f"{number}-{each['event_type']}"} for number, turn in enumerate(turns) for each in turn
    ]
    audit.run(*lines[:150], "{", llm(5), *lines[140:])
    monkeypatch.setattr(columnar, "_FEWEST_ALIKE", len(lines))
    alone = Audit(tmp_path, audit.logs)
    alone.lake = tmp_path / "alone"
    assert_same_tables(audit.lake, alone.run().lake)
    for table in ("source_files", "quarantine", "record_counts"):
        assert_frame_equal(*(each.table(table).drop("read_id", "read_at", strict=False) for each in (audit, alone)))
    assert audit.rows("events", "source_line") == alone.rows("events", "source_line")
