"""Logs and lakes in Google Cloud Storage and Azure Blob Storage, on their emulators."""

import os
import shutil
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from gcp_storage_emulator.server import create_server

import audit_assets
from audit_assets.errors import AuditError
from audit_assets.ingest import sources
from audit_assets.lake import lock
from audit_assets.lake.filesystems import bucket_at, wrap_storage_errors
from audit_assets.lake.store import Store
from tests.faults.servers import Proxy, free_port, running_azurite
from tests.harness import assert_same_tables, cli, jsonl
from tests.logs import DAY, llm, tool

on_both = pytest.mark.parametrize("place", ["gs", "az"], indirect=True)
on_google, on_azure = (pytest.mark.parametrize("place", [scheme], indirect=True) for scheme in ("gs", "az"))


@pytest.fixture(scope="module")
def gs():
    server = create_server("127.0.0.1", port := free_port(), in_memory=True)
    server.start()
    yield "STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture(scope="module")
def az():
    if not shutil.which("azurite-blob") and not os.environ.get("CI"):
        pytest.skip("azurite-blob is not on the PATH")
    with running_azurite() as connection:
        yield "AZURE_STORAGE_CONNECTION_STRING", connection


@pytest.fixture
def place(request, monkeypatch):
    """A file system, and the URL of a new bucket."""
    monkeypatch.setenv(*request.getfixturevalue(request.param))
    url = f"{request.param}://audit-{uuid.uuid4().hex[:12]}"
    files = bucket_at(url).fs
    files.mkdir(url.partition("://")[2])
    return files, url


@on_both
@pytest.mark.builds("sessions")
def test_logs_and_a_lake_in_a_bucket_give_what_they_do_on_a_disk(place, audit, monkeypatch):
    files, url = place
    monkeypatch.setattr(sources, "_FETCHED_WHOLE_BYTES", 500)
    monkeypatch.setattr("audit_assets.lake.buckets.bucket.CHUNK_BYTES", 4000)
    lines = [llm(number, event_id=f"e{number}") for number in range(6)]
    for logs in ({"a b/né.jsonl": lines[:4]}, {"a b/né.jsonl": lines, "c.jsonl": [tool("search", DAY, "t")]}):
        for name, content in logs.items():
            files.pipe_file(f"{url}/logs/{name}", jsonl(content))
            audit.write(content, name)
        assert audit_assets.run(f"{url}/logs", lake=f"{url}/lake")
    assert audit_assets.run(f"{url}/l*/**/*.jsonl", lake=f"{url}/lake") == []
    assert audit_assets.scan("llm_calls", lake=f"{url}/lake").collect().height == 6
    assert_same_tables(f"{url}/lake", audit.run().lake)


@on_both
def test_a_missing_bucket_or_prefix_is_one_line(place, tmp_path):
    for source, advice in ((f"{place[1]}/none", "Check the prefix"), (f"{place[1]}-none/logs", "'s name")):
        printed = cli("run", source, "--lake", tmp_path / "lake")
        assert (printed.code, printed.err.count("\n")) == (2, 1)
        assert advice in printed.err


@on_both
def test_a_second_writer_is_kept_out_until_the_first_ends_or_its_lease_lapses(place, monkeypatch):
    first = lock.acquire(Store(place[1]), 0)
    with pytest.raises(AuditError, match="being written by"):
        lock.acquire(Store(place[1]), 0)
    first.release()
    second = lock.acquire(Store(place[1]), 0)
    with monkeypatch.context() as later:
        later.setattr(lock, "LEASE_S", -5)
        later.setattr(lock.Lease, "_keep_alive", lambda self: None)
        lock.acquire(Store(place[1]), 0).release()
    second.release()


@on_azure
def test_of_many_that_want_the_lease_at_once_one_gets_it_and_a_stalled_holder_loses_it(place, monkeypatch):
    leases = [lock.Lease(Store(place[1]), "lease") for _ in range(6)]
    monkeypatch.setattr(lock.Lease, "_keep_alive", lambda self: None)
    with ThreadPoolExecutor(len(leases)) as pool:
        wins = list(pool.map(lambda each: each.try_acquire("a racer"), leases))
    assert wins.count(True) == 1
    monkeypatch.setattr(lock, "LEASE_S", -5)
    assert leases[wins.index(False)].try_acquire("a successor")
    with pytest.raises(AuditError, match="took over"):
        leases[wins.index(True)].confirm()


@on_azure
def test_a_blob_that_is_replaced_while_it_is_read_stops_the_reading(place):
    files, url = place
    files.pipe_file(f"{url}/log", b"old")
    stream = bucket_at(url).open(f"{url}/log")
    files.pipe_file(f"{url}/log", b"new")
    with pytest.raises(AuditError, match="was replaced"), wrap_storage_errors("read", url):
        stream.read()


@on_google
def test_google_is_asked_for_the_conditions_that_its_emulator_ignores(place, gs, monkeypatch):
    files, url = place
    files.pipe_file(f"{url}/log", b"old")
    generation, proxy, asked = files.info(f"{url}/log")["generation"], Proxy(gs[1]), []
    proxy.fault = lambda request: asked.append(request.path)
    monkeypatch.setenv(gs[0], proxy.endpoint)
    try:
        bucket = bucket_at(url)
        first = bucket.put_over(None, f"{url}/lease", b"", {})
        bucket.put_over(first, f"{url}/lease", b"", {})
        assert bucket.open(f"{url}/log").read() == b"old"
    finally:
        proxy.shutdown()
        proxy.server_close()
    assert "ifGenerationMatch=0" in asked[0]
    assert f"ifGenerationMatch={first}" in asked[1]
    assert f"generation={generation}" in asked[-1]


@on_google
def test_the_telemetry_of_googles_client_is_off(place, monkeypatch):
    from gcsfs.telemetry import manager

    # With it on, this would look for a metadata server.
    monkeypatch.setattr(manager.default_usage_tracker, "detectors", [])
    monkeypatch.delenv("GCSFS_NO_TELEMETRY")
    bucket_at(place[1])
    assert not manager.default_usage_tracker.is_enabled()


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "adlfs", None)
    assert "agent-audit[azure]" in cli("run", "az://logs", "--lake", tmp_path / "lake").err
