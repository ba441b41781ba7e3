import gzip
import json
import time

import polars as pl
import pytest

import audit_assets
from audit_assets.config import Settings
from audit_assets.lake import lock, sources
from audit_assets.lake.store import Store
from audit_assets.lake.writing import writing
from audit_assets.tables import TABLES
from tests.harness import Audit, assert_same_tables, cli, jsonl
from tests.logs import DAY, MIDNIGHT, llm, tool


def test_every_table_has_a_file_of_its_declared_schema_even_with_no_rows(audit):
    audit.run()
    for table in TABLES.values():
        assert audit.table(table.name).schema == table.schema


def test_keys_are_unique(sample):
    for table in TABLES.values():
        assert sample.table(table.name).select(table.key).is_unique().all(), table.name


def test_sources_may_overlap_hold_the_lake_or_loop(audit):
    audit.write([llm(0)], "a/one[1].jsonl").write([llm(1)], "b/two.jsonl")
    (audit.logs / "a" / "loop").symlink_to(audit.logs)
    lake = audit.logs / "la[k]e"
    for _ in range(2):
        audit_assets.run(audit.logs, audit.logs / "a" / "one[1].jsonl", audit.logs / "b*" / "*.jsonl", lake=lake)
    assert len(audit_assets.scan("source_files", lake=lake).collect()) == 2
    assert json.loads(cli("sql", "SELECT count(*) AS n FROM llm_calls", "--lake", lake, "--json").out) == [{"n": 2}]


def test_s3_prefixes_globs_and_objects(audit, bucket, monkeypatch):
    s3, url = bucket
    monkeypatch.setattr(sources, "_FETCHED_WHOLE_BYTES", 200)
    for key, calls in {"logs/a/1.gz": 30, "logs/2.gz": 1, "logs-old/3.gz": 1}.items():
        s3.pipe_file(f"{url}/{key}", gzip.compress(jsonl(llm(t, key) for t in range(calls))))
    for source, calls in {"logs/": 31, "logs/2.gz": 1, "logs*/*.gz": 2, "": 32}.items():
        audit_assets.run(f"{url}/{source}", lake=audit.lake / str(calls))
        assert len(audit_assets.scan("llm_calls", lake=audit.lake / str(calls)).collect()) == calls


def test_a_missing_or_denied_bucket_gets_one_line(audit, bucket):
    s3, url = bucket
    s3.pipe_file(f"{url}/private/log", jsonl([llm(0)]))
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{url[5:]}/*"}
    s3.call_s3("put_bucket_policy", Bucket=url[5:], Policy=json.dumps({"Statement": [denial]}))
    cases = {"s3://no-such-bucket/x": "bucket's name", f"{url}/nothing": "Check the prefix", f"{url}/private": "policy"}
    for source, advice in cases.items():
        printed = audit.cli("run", source)
        assert (printed.code, printed.err.count("\n"), advice in printed.err) == (2, 1, True), printed.err


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_second_writer_is_told_who_holds_the_lake(audit, bucket, is_remote):
    lake = f"{bucket[1]}/lake" if is_remote else str(audit.lake)
    with writing(Settings(lake=lake)):
        printed = cli("run", audit.logs, "--lake", lake)
    assert (printed.code, "being written by process" in printed.err) == (2, True)
    assert cli("run", audit.logs, "--lake", lake).code == 0


def test_a_stalled_writers_lease_lapses_and_it_can_no_longer_commit(bucket, monkeypatch):
    settings = Settings(lake=f"{bucket[1]}/lake")
    monkeypatch.setattr(lock._Lease, "_keep_alive", lambda self: None)
    monkeypatch.setattr(lock, "LEASE_S", 0.5)
    with writing(settings) as stalled:
        time.sleep(1)
        with writing(settings, wait_s=30), pytest.raises(audit_assets.AuditError, match="took over"):
            stalled.commit()


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("moves", [0, 1, 2, 3, 5, 8, 11, 14, 20, 27, 35, 44])
def test_a_run_stopped_between_any_two_writes_is_finished_by_the_next(tmp_path, monkeypatch, moves):
    first, late = [llm(MIDNIGHT + 1), tool("a", 2 * DAY, "b")], [llm(MIDNIGHT - 1), "bad"]
    clean = Audit(tmp_path / "clean").write(late, "late").run(*first)
    stopped = Audit(tmp_path / "stopped").run(*first).write(late, "late")
    put, allowed = Store.put, iter(range(moves))

    def put_or_die(store, draft, name):
        if next(allowed, None) is None:
            raise KilledError
        put(store, draft, name)

    with monkeypatch.context() as dying:
        dying.setattr(Store, "put", put_or_die)
        with pytest.raises(KilledError):
            stopped.run()
    assert all(pl.read_parquet(path).width for path in stopped.lake.glob("*/*.parquet"))
    assert_same_tables(clean.lake, stopped.run().lake)
    assert len(stopped.table("quarantine")) == 1


@pytest.mark.parametrize(
    ("toml", "cause"), [('timezone = "Asia/Shanghai"', "follow UTC"), ('hash_key = "k"', "hash key")]
)
def test_what_a_lake_was_created_with_cannot_change(audit, toml, cause):
    with pytest.raises(audit_assets.AuditError, match=cause):
        audit.run(llm(0)).configure(toml).run()


def test_a_newer_lake_and_a_folder_that_is_no_lake_are_refused(audit):
    manifest = audit.run(llm(0)).lake / "_state" / "manifest.json"
    manifest.write_text('{"format_version": 999}')
    assert "Upgrade agent-audit" in audit.cli("cost").err
    manifest.unlink()
    assert "is not a lake" in audit.cli("run", audit.logs).err
