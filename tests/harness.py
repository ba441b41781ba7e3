"""Runs the product on logs in a temporary folder, as a user would."""

import contextlib
import io
import json
import os
from typing import NamedTuple
from unittest import mock

import polars as pl
from polars.testing import assert_frame_equal

import audit_assets
from audit_assets import pipeline
from audit_assets.cli.main import exit_code
from audit_assets.engine.checks import all_results
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import open_lake
from audit_assets.lake.store import Store

ABOUT_THE_PIPELINE = {"source_files", "quarantine", "record_counts", "pipeline_runs", "quality_checks", "restatements"}
KEYED = ("input_hash", "output_hash", "context_hash", "request_hash")
PROVENANCE = pl.selectors.ends_with("_file", "_line")


class Printed(NamedTuple):
    code: int
    out: str
    err: str


class Audit:
    def __init__(self, folder, logs=None):
        self.logs, self.lake, self.config = logs or folder / "logs", folder / "lake", folder / "settings.toml"
        self.logs.mkdir(parents=True, exist_ok=True)
        self.configure("")

    def configure(self, toml):
        self.config.write_text(toml, encoding="utf-8")
        return self

    def write(self, lines, name="log.jsonl"):
        path = self.logs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lines if isinstance(lines, bytes) else jsonl(lines))
        return self

    def run(self, *lines):
        if lines:
            self.write(lines)
        self.days_built = audit_assets.run(self.logs, lake=self.lake, config=self.config)
        return self

    def table(self, name):
        return pl.read_parquet(self.lake / name / "*.parquet")

    def rows(self, name, *columns, **equal):
        """The values of one column, or tuples of several, where the named columns are equal to the given values."""
        table = self.table(name)
        table = (table.filter(**equal) if equal else table).select(columns)
        return table.rows() if len(columns) > 1 else table.to_series().to_list()

    def only(self, name):
        [row] = self.table(name).to_dicts()
        return row

    def cli(self, *arguments):
        return cli(*arguments, "--lake", self.lake, "--config", self.config)

    def ask(self, *arguments):
        printed = self.cli(*arguments, "--json")
        assert printed.code == 0, printed.err
        return json.loads(printed.out)


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = exit_code([str(argument) for argument in arguments])
    return Printed(code, out.getvalue(), err.getvalue())


def build_only(tables, monkeypatch):
    """From now on a run builds these tables, what they are built from, and the ledger's. The feed is not judged.

    With THOROUGH set, runs stay whole.
    """
    if "THOROUGH" in os.environ:
        return

    def needed_stages(settings, timezone, stages=pipeline.stages):
        wanted, needed = {"source_files", *tables}, []
        for stage in reversed(stages(settings, timezone)):
            if wanted.intersection(stage.outputs):
                wanted.update(source.table for source in stage.inputs)
                needed.insert(0, stage)
        return needed

    monkeypatch.setattr(pipeline, "stages", needed_stages)
    monkeypatch.setattr(pipeline, "check_feed", lambda run: all_results([]))


def skip_expectations(monkeypatch):
    """For a test that is about something else: Great Expectations takes two seconds over a lake's tables."""
    monkeypatch.setattr("audit_assets.checks.expectations.validator.Validator.validate", lambda *_: all_results([]))


class KilledError(BaseException):
    pass


@contextlib.contextmanager
def dying_after(writes):
    """Stops the product, with no chance to record it, before it moves one more file into a lake."""
    put, allowed = Store.put, iter(range(writes))

    def put_or_die(*arguments, **options):
        if next(allowed, None) is None:
            raise KilledError
        put(*arguments, **options)

    with mock.patch.object(Store, "put", put_or_die):
        yield


def jsonl(lines):
    return "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines).encode()


def assert_same_tables(lake, other):
    """Provenance and the tables about the pipeline itself aside."""
    lakes = [open_lake(str(place)) for place in (lake, other)]
    keyed = pl.selectors.by_name(KEYED if lakes[0].manifest.key != lakes[1].manifest.key else (), require_all=False)
    for name in TABLES.keys() - ABOUT_THE_PIPELINE:
        tables = (each.scan(name).drop(PROVENANCE).sort(TABLES[name].key) for each in lakes)
        # Each hash stands for the first row that has it.
        firsts = pl.int_range(pl.len()).min()
        left, right = (
            rows.with_columns(
                firsts.over(column).alias(column) for column in rows.select(keyed).collect_schema()
            ).collect()
            for rows in tables
        )
        assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=0)


def parquet_as_text(file):
    """JSON cannot hold bytes, which only the hashes in `_state/` are."""
    return pl.read_parquet(file).with_columns(pl.col(pl.Binary).bin.encode("hex")).write_ndjson()
