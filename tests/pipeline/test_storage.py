import gzip
import json

import pytest
from botocore.utils import parse_timestamp

import audit_assets
from audit_assets.ingest import sources
from audit_assets.lake.buckets.s3 import parse_s3_time
from audit_assets.lake.catalog import TABLES
from tests.faults.servers import on_both_servers, on_moto
from tests.harness import cli, jsonl
from tests.logs import llm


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


def test_a_link_to_a_file_is_that_file_and_a_dangling_link_is_none(audit):
    audit.write([llm(0)], "app.jsonl")
    (audit.logs / "current.jsonl").symlink_to("app.jsonl")
    (audit.logs / "previous.jsonl").symlink_to("gone.jsonl")
    listed = sources.list_sources([str(audit.logs)], str(audit.lake))
    assert [file.url for file in listed] == [(audit.logs / "app.jsonl").resolve().as_posix()]


def test_a_file_in_the_place_of_a_table_is_named(audit):
    audit.lake.mkdir()
    (audit.lake / "events").write_text("notes")
    assert "named events" in audit.write([llm(0)]).cli("run", audit.logs).err


@on_both_servers
@pytest.mark.builds("llm_calls")
def test_s3_prefixes_globs_and_objects(audit, bucket, monkeypatch):
    s3, url = bucket
    monkeypatch.setattr(sources, "_FETCHED_WHOLE_BYTES", 200)
    for key, calls in {"logs/a/1.gz": 30, "logs/2.gz": 1, "logs-old/3.gz": 1}.items():
        s3.pipe_file(f"{url}/{key}", gzip.compress(jsonl(llm(t, key) for t in range(calls))))
    for source, names in {"logs/": "21", "logs/2.gz": "2", "logs*/*.gz": "32", "": "321"}.items():
        found = sources.list_sources([f"{url}/{source}"], str(audit.lake))
        assert [file.url.rpartition("/")[2] for file in found] == [f"{name}.gz" for name in names]
    audit_assets.run(url, lake=audit.lake)
    assert len(audit.table("llm_calls")) == 32


# MinIO applies no bucket policy to its root user.
@on_moto
def test_a_missing_or_denied_bucket_gets_one_line(audit, bucket):
    s3, url = bucket
    s3.pipe_file(f"{url}/private/log", jsonl([llm(0)]))
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{url[5:]}/*"}
    s3.call_s3("put_bucket_policy", Bucket=url[5:], Policy=json.dumps({"Statement": [denial]}))
    cases = {"s3://no-such-bucket/x": "bucket's name", f"{url}/nothing": "Check the prefix", f"{url}/private": "policy"}
    for source, advice in cases.items():
        printed = audit.cli("run", source)
        assert (printed.code, printed.err.count("\n"), advice in printed.err) == (2, 1, True), printed.err


@pytest.mark.parametrize(
    ("toml", "cause"), [('timezone = "Asia/Shanghai"', "follow UTC"), ('hash_key = "k"', "hash key")]
)
@pytest.mark.builds("events")
def test_what_a_lake_was_created_with_cannot_change(audit, toml, cause):
    with pytest.raises(audit_assets.AuditError, match=cause):
        audit.run(llm(0)).configure(toml).run()


def test_a_newer_lake_and_a_folder_that_is_no_lake_are_refused(audit):
    manifest = audit.run(llm(0)).lake / "_state" / "manifest.json"
    manifest.write_text('{"format_version": 999}')
    assert "Upgrade agent-audit" in audit.cli("cost").err
    manifest.unlink()
    assert "is not a lake" in audit.cli("run", audit.logs).err


@pytest.mark.parametrize(
    "stated",
    [
        "2026-03-02T10:00:07.250Z",
        "2026-03-02T10:00:07Z",
        "Mon, 02 Mar 2026 10:00:07 GMT",
        "2026-03-02 10:00:07 GMT",
        "2026-03-02T11:00+01:00",
        1.7e9,
    ],
)
def test_a_servers_time_is_read_as_botocore_reads_it(stated):
    assert parse_s3_time(stated) == parse_timestamp(stated)
