import os
import signal
import subprocess
from functools import partial

from hypothesis import example, given
from hypothesis import strategies as st

from audit_assets.ingest import planning, reading
from audit_assets.lake import lock
from tests.faults.processes import Command, die_at, pause, paused, wait_until
from tests.faults.servers import Request, on_minio
from tests.faults.story import assert_next_run_recovers, assert_one_line, assert_only_whole_files
from tests.invariants.strategies import examples

# Ingest, where most can go wrong, makes the first few of a run's changes.
CHANGES = st.integers(0, 30) | st.integers(0, 10_000)


@examples(8)
@given(is_new=st.booleans(), kills=st.lists(CHANGES, min_size=1, max_size=2))
@example(is_new=False, kills=[-1])
def test_a_run_killed_at_any_point_leaves_whole_files_and_the_next_ends_where_a_clean_one_would(
    scene, clean, is_new, kills
):
    logs, lake, changes = scene(is_new)
    endings = []
    for kill in kills:
        command = Command("run", logs, "--lake", lake, prepare=partial(die_at, lake, kill % changes))
        printed = command.result()
        endings.append(printed.code if printed else command.process.exitcode)
        assert_only_whole_files(lake)
    # A second run may have too little left to do to reach its kill.
    assert endings[0] == -signal.SIGKILL
    assert endings[-1] in (0, -signal.SIGKILL)
    assert_next_run_recovers(logs, lake, clean)


@on_minio
def test_runs_killed_on_s3_hold_the_lake_only_for_their_lease(clean, bucket, proxy, monkeypatch):
    lake = f"{bucket[1]}/lake"
    for place in ("_state/records/", "_state/ledger/", "/payloads/", "/sessions/"):
        command = Command("run", clean.logs, "--lake", lake, prepare=outlast_any_lease)

        def kill(request, place=place, command=command):
            if request.is_a("PUT", place):
                command.process.kill()
                return Request.drop_answer
            return None

        proxy.fault = kill
        assert command.result() is None
    proxy.fault = lambda request: None
    assert_one_line(Command("run", clean.logs, "--lake", lake).result(), f"process {command.process.pid}", "60 s")
    monkeypatch.setattr(lock.Lease, "_look", as_if_lapsed)
    assert_next_run_recovers(clean.logs, lake, clean)


def as_if_lapsed(self, look=lock.Lease._look):
    held = look(self)
    return held and held._replace(age_s=held.age_s + lock.LEASE_S + 1)


def outlast_any_lease():
    lock.Lease._look = as_if_lapsed


def use_workers_that_pause(signals):
    os.environ["POLARS_MAX_THREADS"] = "2"
    planning._UNIT_FILES = 1
    reading.read_unit = partial(pause_unit, signals)


def pause_unit(signals, unit, store):
    pause(signals)
    return reading.read_unit(unit, store)


def is_running(pid):
    """An orphan that has ended stays a zombie until something reaps it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_workers_end_with_a_killed_run_and_never_hold_its_lock(audit, clean, tmp_path):
    with Command("run", clean.logs, "--lake", audit.lake, prepare=partial(use_workers_that_pause, tmp_path)):
        running, stopped = paused(tmp_path, 2)
        os.kill(stopped, signal.SIGSTOP)
    try:
        assert_next_run_recovers(clean.logs, audit.lake, clean)
    finally:
        os.kill(stopped, signal.SIGCONT)
    wait_until(lambda: not is_running(running) and not is_running(stopped))


def test_a_killed_worker_gets_one_line(audit, clean, tmp_path):
    with Command("run", clean.logs, "--lake", audit.lake, prepare=partial(use_workers_that_pause, tmp_path)) as command:
        os.kill(paused(tmp_path, 2)[0], signal.SIGKILL)
        # The pool may not notice until its other worker reports.
        (tmp_path / "go").touch()
        assert_one_line(command.result(), "A worker process was killed")
    assert_next_run_recovers(clean.logs, audit.lake, clean)
