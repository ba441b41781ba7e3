import json
import re
import shutil

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from audit_assets.lake.annotations import annotate
from audit_assets.lake.catalog import ANNOTATIONS, TABLES
from audit_assets.lake.lake import open_lake
from tests.harness import cli
from tests.logs import tool

OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def ddl(lake, *engine):
    printed = cli("sql", "--ddl", *engine, "--lake", lake)
    assert printed.code == 0, printed.err
    return printed.out


def label(lake):
    annotate(open_lake(str(lake)).store, ANNOTATIONS["labels"], [{"session_id": "s", "label": "failure"}], "ann")


def test_duckdb_reads_every_table_at_an_awkward_path_and_sees_a_first_label(sample, tmp_path):
    lake = shutil.copytree(sample.lake, tmp_path / "agent=all" / "ann's lake [1]")
    with duckdb.connect(config=OFFLINE) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.execute(ddl(lake))
        for name in TABLES:
            assert_frame_equal(database.table(name).pl(), sample.table(name))
        for name, table in ANNOTATIONS.items():
            assert_frame_equal(database.table(name).pl(), pl.DataFrame(schema=table.schema))
        said = "SELECT comment FROM duckdb_columns() WHERE table_name = 'spend' AND column_name = 'tool_cost_usd'"
        described = json.loads(pl.read_parquet_metadata(next((lake / "spend").iterdir()))["description"])
        assert (
            database.sql(said).fetchall()[0][0] == described["columns"]["tool_cost_usd"] == "Cost of paid tool calls."
        )
        label(lake)
        assert database.sql("SELECT recorded_by FROM labels").fetchall() == [("ann",)]
        database.execute(ddl(lake, "DuckDB"))
        assert database.sql("SELECT recorded_by FROM labels").fetchall() == [("ann",)]


@pytest.mark.builds("sessions", "support")
def test_sql_joins_what_people_said_to_sessions_in_any_scope(audit):
    audit.run(tool("search", 0, agent="desk"))
    query = "SELECT agent, label FROM labels JOIN sessions USING (session_id)"
    assert audit.ask("sql", query) == []
    label(audit.lake)
    for scope in ([], ["--agent", "desk", "--until", "2026-03-02"]):
        assert audit.ask("sql", query, *scope) == [{"agent": "desk", "label": "failure"}]
    assert {row["name"] for row in audit.ask("sql", "SHOW TABLES")} == {*TABLES, *ANNOTATIONS}


@pytest.mark.builds("tool_calls")
def test_each_engine_gets_a_bucket_in_its_own_spelling(audit, bucket, s3_endpoint):
    s3, url = bucket
    lake = f"{url}/ann's lake"
    assert cli("run", audit.write([tool("search", 0)]).logs, "--lake", lake).code == 0
    with duckdb.connect(config=OFFLINE) as database:
        database.register_filesystem(s3)
        database.execute(re.search(r'CREATE OR REPLACE VIEW "tool_calls".*?;', ddl(lake), re.DOTALL)[0])
        assert database.sql("SELECT tool FROM tool_calls").fetchall() == [("search",)]

    spellings = {
        "athena": [
            "`date` date COMMENT 'The day",
            "`agents` array<string>",
            f"LOCATION '{url}/ann\\'s lake/annotations/labels/';",
        ],
        "trino": [
            '"value" varchar COMMENT',
            '"ts" timestamp COMMENT',
            f"external_location = '{url}/ann''s lake/events')",
        ],
        "clickhouse": ["`date` Nullable(Date32),", f"s3('{s3_endpoint}/{url[5:]}/ann%27s%20lake/events/*.parquet'"],
    }
    for engine, parts in spellings.items():
        statements = ddl(lake, engine)
        assert re.findall(r'^CREATE [A-Z ]+["`](\w+)', statements, re.MULTILINE) == [*TABLES, *ANNOTATIONS]
        assert [part for part in parts if part not in statements] == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "Give a query"),
        (["--ddl", "athina"], "Did you mean 'athena'?"),
        (["--ddl", "athena"], "only from S3"),
        (["--ddl", "clickhouse"], "has { in it"),
        (["--ddl", "--agent", "helpdesk"], "whole tables"),
    ],
)
def test_what_cannot_be_defined_gets_one_line(sample, tmp_path, arguments, problem):
    state = tmp_path / "{a,b}" / "_state"
    state.mkdir(parents=True)
    shutil.copy(sample.lake / "_state" / "manifest.json", state)
    code, out, err = cli("sql", *arguments, "--lake", state.parent)
    assert (code, out, err.count("\n"), problem in err) == (2, "", 1, True)
