"""Logs that come in two deliveries. The second moves a session to the day before, so files are replaced and emptied."""

import polars as pl

from tests.harness import assert_same_tables, cli
from tests.logs import MIDNIGHT, llm, tool

FIRST = [llm(MIDNIGHT + 1), tool("find", MIDNIGHT + 2, "other", "FAILED")]
LATE = [llm(MIDNIGHT - 1), "bad"]


def assert_one_line(printed, *words):
    assert (printed.code, printed.out, printed.err.count("\n")) == (2, "", 1), printed
    assert all(str(word) in printed.err for word in words), printed.err


def assert_only_whole_files(lake):
    for path in lake.rglob("*.parquet"):
        assert pl.read_parquet(path).width, path


def assert_next_run_recovers(logs, lake, clean):
    printed = cli("run", logs, "--lake", lake, "--json")
    assert printed.code == 0, printed.err
    assert_same_tables(clean.lake, lake)
    assert cli("sql", "SELECT excerpt FROM quarantine", "--lake", lake, "--csv").out.split() == ["excerpt", "bad"]
