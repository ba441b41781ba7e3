"""A limit on the size of files stands in for a full disk: writes come up short, then fail, but overwriting works."""

import pytest

from tests.recorder.agents import agent, finish, logged

SESSIONS, EVENTS_EACH = 500, 4
FILLING = f"""
import resource
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, most))
for number in range({SESSIONS}):
    with recorder.session(f"s{{number}}"):
        assert lookup(number) == number
pause(recorder.dropped_events)
"""
FREED = "resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)); recorder.heartbeat(); pause()"


@pytest.mark.parametrize("fate", ["space is freed", "it exits", "it is killed"])
@pytest.mark.builds("sessions", "cost_attribution", "support")
def test_every_event_is_written_or_counted(audit, fate):
    with agent(audit.logs, FILLING + FREED * (fate == "space is freed")) as process:
        dropped = int(process.said)
        written = len(logged(audit))
        if fate == "space is freed":
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            assert sum(event["count"] for event in logged(audit, "EVENTS_DROPPED")) == dropped
        elif fate == "it exits":
            assert finish(process).count("are being dropped") == 1
    assert dropped > 1500
    assert written + dropped == SESSIONS * EVENTS_EACH
    assert f"Dropped       {dropped:,} events" in audit.cli("run", audit.logs).out
    assert audit.rows("sessions", "dropped_events", session_id="s200") == [EVENTS_EACH]
    assert audit.table("quarantine").is_empty()


@pytest.mark.builds("sessions")
def test_an_undecided_session_that_loses_an_event_is_kept(audit):
    code = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000))
    recorder.detail = Detail(sample_rate=1e-9, max_chars=100_000)
    with recorder.session("s") as session:
        lookup(1)
        session.response("." * 80_000)
    pause()
    """
    with agent(audit.logs, code):
        assert audit.run().rows("sessions", "weight", "tool_calls", "dropped_events") == [(1, 1, 1)]
