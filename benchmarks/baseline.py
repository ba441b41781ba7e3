"""The script an analyst would write instead: `python -m benchmarks.baseline native|otlp LOGS OUTPUT`.

It is told the format and the fields, and does no masking or checking. It imports nothing but DuckDB.
"""

import os
import sys
from pathlib import Path

import duckdb

_SQL = Path(__file__).parent / "sql"


def open_events(log_format: str, logs: Path) -> duckdb.DuckDBPyConnection:
    """A database in memory, whose view `events` has the logs deduplicated, paired and priced."""
    database = duckdb.connect(config={"preserve_insertion_order": False})
    # A bound parameter would import pandas, which takes longer than the summaries do.
    files = str(logs.resolve() / "*.jsonl").replace("'", "''")
    database.execute(f"SET enable_progress_bar = false; SET VARIABLE files = '{files}'")
    for script in ("prices", log_format):
        database.execute((_SQL / f"{script}.sql").read_text())
    return database


def main(log_format: str, logs: str, output: str) -> None:
    database = open_events(log_format, Path(logs))
    os.makedirs(output, exist_ok=True)
    os.chdir(output)
    database.execute((_SQL / "reports.sql").read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
