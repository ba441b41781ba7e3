"""The sums on which two programs must agree before their times are worth comparing."""

import json
import math
from pathlib import Path

import duckdb

from benchmarks.baseline import open_events
from benchmarks.measure import BenchmarkError

Totals = dict[str, float]

_TOKENS_AND_COST = ("input_tokens", "cache_read_tokens", "output_tokens", "cost_usd")
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in _TOKENS_AND_COST)
_OF_EVENTS = f"""
    SELECT
        count(*) AS events, count(DISTINCT session_id) AS sessions,
        count_if(kind = 'llm_call') AS llm_calls, count_if(kind = 'tool_call') AS tool_calls,
        count_if(is_failed) AS failed_calls, {_SUMS}
    FROM events
"""
_OF_SESSIONS = f"""
    SELECT
        (SELECT count(*) FROM read_parquet($events)) AS events, count(*) AS sessions,
        sum(llm_calls) AS llm_calls, sum(tool_calls) AS tool_calls,
        sum(list_sum([*COLUMNS('^failed_((llm|tool)_)?calls$')])) AS failed_calls, {_SUMS}
    FROM read_parquet($sessions)
"""


def of_logs(log_format: str, logs: Path) -> Totals:
    """By the baseline's SQL. No text is kept for the native log, so ten million events fit in memory."""
    with open_events(log_format, logs) as database:
        return _row(database.execute(_OF_EVENTS))


def of_lake(lake: Path) -> Totals:
    return _of_tables(lake / "events" / "*.parquet", lake / "sessions" / "*.parquet")


def of_baseline(output: Path) -> Totals:
    return _of_tables(output / "events.parquet", output / "sessions.parquet")


def of_cost_answer(printed: str) -> Totals:
    summary = json.loads(printed)["summary"]
    return {name: summary[name] for name in _TOKENS_AND_COST}


def of_ccusage(printed: str) -> Totals:
    """It counts neither calls nor failures."""
    totals = json.loads(printed)["totals"]
    return {
        "input_tokens": totals["inputTokens"] + totals["cacheCreationTokens"] + totals["cacheReadTokens"],
        "cache_read_tokens": totals["cacheReadTokens"],
        "output_tokens": totals["outputTokens"],
        "cost_usd": totals["totalCost"],
    }


def added(first: Totals, second: Totals) -> Totals:
    return {name: first[name] + second[name] for name in first}


def assert_agree(found: Totals, expected: Totals) -> None:
    """On all that both count. Cost is a sum of floats in no fixed order, so it alone may differ in its last digits."""
    differences = [
        f"{name} is {found[name]}, not {expected[name]}"
        for name in sorted(found.keys() & expected.keys())
        if not math.isclose(found[name] or 0, expected[name], rel_tol=1e-9 if name == "cost_usd" else 0)
    ]
    if differences:
        raise BenchmarkError(f"totals differ: {'; '.join(differences)}")


def _of_tables(events: Path, sessions: Path) -> Totals:
    with duckdb.connect() as database:
        return _row(database.execute(_OF_SESSIONS, {"events": str(events), "sessions": str(sessions)}))


def _row(answer: duckdb.DuckDBPyConnection) -> Totals:
    [row] = answer.fetchall()
    return {column[0]: value for column, value in zip(answer.description, row, strict=True)}
