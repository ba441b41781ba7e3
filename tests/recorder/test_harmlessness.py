"""Ways in which watching could change what the agent does."""

import asyncio
import copy
import gc
import signal
import weakref

import pytest

from audit_assets.recorder import Guard, StandingFile
from tests.recorder.agents import agent, finish, logged


class Page:
    pass


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("where", ["os.write", "time.time_ns", "json.loads", "math.isfinite"])
def test_a_time_limit_that_lands_in_the_recorder_reaches_the_agent(recorder, monkeypatch, where):
    def give_up(*_):
        raise TimeoutError

    recorder.before_tool = Guard(StandingFile(lambda: "{}"), if_unknown="allow")
    lookup, before = recorder.tool(lambda order: order), signal.signal(signal.SIGUSR1, give_up)
    try:
        with pytest.raises(TimeoutError), monkeypatch.context() as patched:  # noqa: PT012
            patched.setattr(where, lambda *_: signal.raise_signal(signal.SIGUSR1))
            lookup([0.5])
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert recorder.dropped_events == 0


def test_a_repr_may_call_a_tool_with_its_own_object(audit, recorder):
    class Account:
        def __repr__(self):
            return f"Account({balance(self)})"

    balance = recorder.tool(lambda account: 5)
    assert balance(Account()) == 5
    accounts = [start["parameters"]["account"] for start in logged(audit, "TOOL_CALL_START")]
    assert accounts == ["<Account>", "Account(5)"]


@pytest.mark.usefixtures("no_collector")
def test_a_generator_lets_go_of_its_items_at_once_and_of_its_locals_when_closed(recorder):
    alive = weakref.WeakSet()

    def page():
        alive.add(new := Page())
        return new

    @recorder.tool
    def pages():
        _held = page()
        while True:
            yield page()

    @recorder.tool
    async def pages_later():
        _held = page()
        yield

    async def close_early():
        await anext(reading := pages_later())
        await reading.aclose()

    reading = pages()
    for _ in range(10):
        next(reading)
    assert len(alive) == 2
    reading.close()
    asyncio.run(close_early())
    assert len(alive) == 0


def test_items_are_recorded_as_they_were_yielded_and_long_runs_still_compare(audit, recorder):
    @recorder.tool
    def refill(*items):
        buffer = []
        for item in items:
            buffer[:] = [item]
            yield buffer

    for items in ([1, 2], ["." * 9000, "a"], ["." * 9000, "a"], ["." * 9000, "b"]):
        list(refill(*items))
    short, first, same, other = (end["result"] for end in logged(audit, "TOOL_CALL_END"))
    assert short == [[1], [2]]
    assert first == same != other


def test_a_fork_does_not_inherit_a_lock_that_another_thread_holds(audit):
    code = """
    import threading
    sys.setswitchinterval(1e-5)

    def talk():
        while True:
            session._conduct.note("TASK_COMPLETED", {})

    with recorder.session() as session:
        threading.Thread(target=talk, daemon=True).start()
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(20)
                session.task_started()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        pause()
    """
    with agent(audit.logs, code):
        assert len(logged(audit, "TASK_STARTED")) == 10


def test_a_generator_that_is_left_open_ends_as_python_exits(audit):
    code = """
    @recorder.tool
    def pages():
        yield 1

    next(left := pages())
    pause()
    """
    with agent(audit.logs, code) as process:
        assert finish(process) == ""
    assert [end["result"] for end in logged(audit, "TOOL_CALL_END")] == [[1]]
    assert list(audit.logs.glob("*/*")) == []


def test_state_that_holds_a_recorder_or_a_session_can_be_copied(recorder):
    state = {"recorder": recorder, "session": recorder.session()}
    assert copy.deepcopy(state) == state


def test_a_mistake_in_setting_up_is_refused_at_once(recorder):
    async def check(session, tool, arguments): ...

    with pytest.raises(TypeError, match="not awaited"):
        recorder.before_tool = check
    with pytest.raises(TypeError, match="name="):
        recorder.tool("refund")
