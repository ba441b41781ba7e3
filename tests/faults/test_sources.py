"""Logs that change while they are read."""

import errno
import gzip
import os
from pathlib import Path

import pytest

from audit_assets.config import load_settings
from audit_assets.formats.columnar import read_by_columns
from audit_assets.ingest import sources
from audit_assets.pipeline import run
from tests.faults.servers import on_both_servers
from tests.faults.story import assert_one_line
from tests.harness import Audit, assert_same_tables, build_only, jsonl
from tests.logs import llm

# Longer than what is read ahead, and with lines of one length, so that halves of two lines would make a valid one.
LINES = [llm(t, "old", event_id=f"{t:04}", prompt=os.urandom(500).hex(), tokens=(1000, 0)) for t in range(200)]
OTHERS = [llm(t, "new", event_id=f"{t:04}", prompt=os.urandom(500).hex(), tokens=(2000, 0)) for t in range(200)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        build_only({"sessions"}, monkeypatch)
        return Audit(tmp_path_factory.mktemp("whole")).run(*LINES).lake


@pytest.fixture
def meanwhile(monkeypatch):
    """Does something once, when the run has read the given line."""

    def arrange(action, line=1):
        pending = [action]

        def acting(entries):
            for entry in entries:
                yield entry
                if entry[0] == line and pending:
                    pending.pop()()

        monkeypatch.setattr(
            "audit_assets.ingest.reading.read_by_columns",
            lambda read, ask, entries: read_by_columns(read, lambda: None, acting(entries)),
        )

    return arrange


def append(path, content):
    with path.open("ab") as log:
        log.write(content)


@pytest.mark.parametrize(("line", "calls", "bad"), [(1, 200, []), (151, 150, [151])], ids=["early", "at a half line"])
@pytest.mark.builds("sessions")
def test_a_log_that_grows(audit, whole, meanwhile, line, calls, bad):
    cut = len(jsonl(LINES[:150])) + 40
    meanwhile(lambda: append(audit.logs / "log.jsonl", jsonl(LINES)[cut:]), line)
    audit.write(jsonl(LINES)[:cut]).run()
    assert (len(audit.table("llm_calls")), audit.rows("quarantine", "source_line")) == (calls, bad)
    assert_same_tables(whole, audit.run().lake)
    assert audit.table("quarantine").is_empty()


@pytest.mark.builds("llm_calls")
def test_a_log_that_is_rewritten_in_place_gives_no_line_made_of_two(audit, meanwhile):
    meanwhile(lambda: audit.write(OTHERS))
    audit.run(*LINES)
    assert set(audit.rows("llm_calls", "session_id", "input_tokens")) == {("old", 1000)}
    assert audit.run().rows("llm_calls", "input_tokens", session_id="new") == [2000] * 200


@pytest.mark.builds("sessions")
def test_a_log_that_is_deleted_once_open_is_read_to_its_end_and_one_not_yet_open_is_passed_over(
    audit, whole, meanwhile
):
    meanwhile(lambda: [path.unlink() for path in audit.logs.iterdir()])
    assert_same_tables(whole, audit.write(LINES, "1.jsonl").write(OTHERS, "2.jsonl").run().lake)


@pytest.mark.parametrize(("make", "remove"), [(Path.touch, os.unlink), (Path.mkdir, os.rmdir)])
def test_what_vanishes_as_it_is_listed_is_passed_over(audit, monkeypatch, make, remove):
    gone, real_paths_in = audit.write([llm(0)]).logs / "gone", sources._real_paths_in
    make(gone)
    monkeypatch.setattr(sources, "_real_paths_in", lambda folder: (real_paths_in(folder), remove(gone))[0])
    assert [file.url for file in sources.list_sources([str(audit.logs)], "no lake")] == [str(audit.logs / "log.jsonl")]
    assert not gone.exists()


@pytest.mark.builds("sessions")
@pytest.mark.parametrize(
    ("code", "cause"), [(errno.EACCES, "permission to read it is denied"), (errno.EIO, "I/O error")]
)
def test_a_folder_that_cannot_be_listed_is_reported_until_it_can(audit, monkeypatch, code, cause):
    audit.write([llm(0)]).write([llm(5)], "closed/log.jsonl")

    def scandir(path, scandir=os.scandir):
        if path == str(audit.logs / "closed"):
            raise OSError(code, "I/O error")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        for _ in range(2):
            assert f"closed/: {cause}" in run(load_settings([str(audit.logs)], str(audit.lake))).ingested.warnings[0]
            assert audit.rows("source_files", "reason", status="skipped") == [cause]
            assert audit.rows("sessions", "llm_calls") == [1]
    assert audit.run().rows("sessions", "llm_calls") == [2]
    assert audit.rows("source_files", "status") == ["read"] * 2


@pytest.mark.builds("sessions")
def test_a_cut_gzip_is_reported_until_the_rest_arrives(audit, whole):
    packed = gzip.compress(jsonl(LINES))
    printed = audit.write(packed[: len(packed) // 2]).cli("run", audit.logs)
    assert (printed.code, "quarantine" in printed.err) == (0, True)
    assert "cut short" in audit.rows("quarantine", "reason")[-1]
    assert 0 < len(audit.table("llm_calls")) < 200
    assert_same_tables(whole, audit.write(packed).run().lake)
    assert audit.table("quarantine").is_empty()


@on_both_servers
@pytest.mark.builds("sessions")
def test_an_object_replaced_or_deleted_between_two_ranges_gets_one_line(audit, whole, bucket, meanwhile, monkeypatch):
    s3, url = bucket
    log = f"{url}/log.jsonl"
    monkeypatch.setattr(sources, "_FETCHED_WHOLE_BYTES", 100_000)
    monkeypatch.setattr("audit_assets.lake.buckets.s3.CHUNK_BYTES", 100_000)
    for verb, change in {
        "deleted": lambda: s3.rm_file(log),
        "replaced": lambda: s3.pipe_file(log, jsonl(LINES)),
    }.items():
        s3.pipe_file(log, jsonl(OTHERS))
        meanwhile(change)
        assert_one_line(audit.cli("run", url), log, f"It was {verb} while it was being read. Run again")
    assert audit.cli("run", url).code == 0
    assert_same_tables(whole, audit.lake)


@on_both_servers
def test_an_object_uploaded_in_parts_has_a_version_that_follows_its_content(bucket):
    s3, url = bucket

    def upload(line):
        place = {"Bucket": url.removeprefix("s3://"), "Key": "log.jsonl"}
        place["UploadId"] = s3.call_s3("create_multipart_upload", **place)["UploadId"]
        part = s3.call_s3("upload_part", PartNumber=1, Body=jsonl([line]), **place)
        parts = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
        assert s3.call_s3("complete_multipart_upload", MultipartUpload=parts, **place)["ETag"].endswith('-1"')

    def version():
        [file] = sources.list_sources([url], "no lake")
        return file.version

    upload(LINES[0])
    first = version()
    assert version() == first
    upload(OTHERS[0])
    assert version() != first


@pytest.mark.parametrize("s3_endpoint", ["moto"], indirect=True)
@pytest.mark.parametrize("most_whole", [10, 10**6])
@pytest.mark.builds("sessions")
def test_an_archived_object_is_listed_and_read_once_it_is_restored(audit, bucket, monkeypatch, most_whole):
    s3, url = bucket
    monkeypatch.setattr(sources, "_FETCHED_WHOLE_BYTES", most_whole)
    s3.pipe_file(f"{url}/warm.jsonl", jsonl([llm(0)]))
    s3.pipe_file(f"{url}/cold.jsonl", jsonl([llm(5)]), StorageClass="GLACIER")
    for _ in range(2):
        printed = audit.cli("run", url)
        assert (printed.code, "cold.jsonl: it is archived" in printed.err) == (0, True)
        assert audit.rows("source_files", "reason", status="skipped") == ["it is archived, and must be restored"]
    s3.call_s3("restore_object", Bucket=url.removeprefix("s3://"), Key="cold.jsonl", RestoreRequest={"Days": 1})
    assert "archived" not in audit.cli("run", url).err
    assert audit.rows("sessions", "llm_calls") == [2]
