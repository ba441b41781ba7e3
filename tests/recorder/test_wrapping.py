import asyncio
import functools
import gc
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.recorder.agents import logged


def function(order: int, /, *more, note: str = "", **named) -> int:
    """Looks it up."""
    return order


async def coroutine(order):
    return order


def generator(order):
    yield order


async def async_generator(order):
    yield order


def ends(audit):
    return [(end.get("result"), end.get("status")) for end in logged(audit, "TOOL_CALL_END")]


@pytest.mark.parametrize("original", [function, coroutine, generator, async_generator])
def test_a_tool_looks_as_it_did(recorder, original):
    tool = recorder.tool(original)
    for aspect in ("signature", "getdoc", "iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction"):
        assert getattr(inspect, aspect)(tool) == getattr(inspect, aspect)(original)
    assert tool.__name__ == original.__name__


def test_arguments_are_named_and_results_and_errors_pass_through(audit, recorder):
    class Shop:
        @recorder.tool
        def find(self, order):
            raise order

        @recorder.tool
        @staticmethod
        def count(order):
            return order

    result, error = iter([1]), TimeoutError("slow")
    assert recorder.tool(function)(result, 2, note="n", self=3) is result
    assert list(result) == [1]
    with pytest.raises(TimeoutError) as raised:
        Shop().find(error)
    assert (raised.value, error.__context__) == (error, None)
    assert Shop().count(order=1) == recorder.tool(functools.partial(function, 1))() == 1
    assert [(start["function"], start["parameters"]) for start in logged(audit, "TOOL_CALL_START")] == [
        ("function", {"order": "<list_iterator>", "more": [2], "note": "n", "self": 3}),
        ("find", {"order": "slow"}),
        ("count", {"order": 1}),
        ("function", {}),
    ]
    assert ends(audit)[1] == (None, "timeout")


def test_a_generator_is_sent_to_thrown_into_and_closed(audit, recorder):
    closed = []

    @recorder.tool
    def pages():
        try:
            recorder.current.progress("inside")
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
            return "last"
        finally:
            closed.append(True)

    with recorder.session() as session:
        whole = pages()
        assert next(whole) == 1
        session.progress("between")
        assert (whole.send(2), whole.throw(KeyError())) == (2, "caught")
        with pytest.raises(StopIteration, match="last"):
            next(whole)
        next(early := pages())
        early.close()
        next(failing := pages())
        with pytest.raises(OSError, match="thrown"):
            failing.throw(OSError("thrown"))
        next(pages())
        pages().close()
    assert len(closed) == 4
    assert ends(audit) == [([1, 2, "caught"], None), ([1], None), ([1], "error"), ([1], None)]
    start, call, inside, between, *_ = logged(audit)
    assert (inside["parent_id"], between["parent_id"]) == (call["event_id"], start["event_id"])


def test_a_session_within_a_generator_does_not_leak_to_its_caller(recorder):
    @recorder.tool
    def delegate():
        with recorder.session("inner"):
            yield recorder.current.id
            yield recorder.current.id

    with recorder.session("outer"):
        steps = delegate()
        assert [next(steps), recorder.current.id, next(steps)] == ["inner", "outer", "inner"]
        steps.close()
        assert recorder.current.id == "outer"


def test_an_async_generator_is_sent_to_thrown_into_closed_and_abandoned(audit, recorder):
    closed, complaints, abandoned = [], [], []

    @recorder.tool
    async def pages():
        try:
            yield (yield 1)
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
        whole = pages()
        assert [await anext(whole), await whole.asend(2), await whole.athrow(KeyError())] == [1, 2, "caught"]
        assert [page async for page in whole] == []
        await anext(early := pages())
        await early.aclose()
        assert len(closed) == 2
        abandoned.extend(pages() for _ in range(10))
        for each in abandoned:
            await anext(each)

    asyncio.run(main())
    assert (len(closed), complaints) == (12, [])
    assert ends(audit) == [([1, 2, "caught"], None), *[([1], None)] * 11]


def test_tasks_keep_their_own_sessions_and_a_cancelled_call_fails(audit, recorder):
    @recorder.tool
    async def wait(name, seconds=0):
        await asyncio.sleep(seconds)
        return name

    disguised = recorder.tool(lambda name: coroutine(name))

    async def converse(name):
        async with recorder.session(name):
            assert await asyncio.gather(wait(name), disguised(name)) == [name, name]
            await asyncio.to_thread(recorder.tool(function), name)

    async def main():
        await asyncio.gather(*map(converse, "abcde"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wait("slow", 60), 0.01)

    asyncio.run(main())
    *finished, cancelled = logged(audit, "TOOL_CALL_END")
    assert sorted(end["session_id"] + end["result"] for end in finished) == sorted(["aa", "bb", "cc", "dd", "ee"] * 3)
    assert (cancelled["error_type"], cancelled["session_id"][:8]) == ("CancelledError", "outside-")


def test_threads_keep_their_own_sessions_and_lose_nothing(audit, recorder):
    lookup, together = recorder.tool(function), threading.Barrier(4)

    def converse(name):
        with recorder.session(name) as session, ThreadPoolExecutor(2) as pool:
            together.wait()
            for _ in range(50):
                lookup(name)
            list(pool.map(session.bind(lookup), [name] * 50))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, "abcd"))
    finished = logged(audit, "TOOL_CALL_END")
    assert len({end["event_id"] for end in finished}) == 400
    assert {end["session_id"] + end["result"] for end in finished} == {"aa", "bb", "cc", "dd"}


def test_an_omitted_argument_reaches_the_tool_and_not_the_log(audit, recorder):
    @recorder.tool(omit="context")
    def stock(context, sku):
        return len(context)

    assert [stock("large", "a"), stock(sku="a", context="larger")] == [5, 6]
    assert [start["parameters"] for start in logged(audit, "TOOL_CALL_START")] == [{"sku": "a"}] * 2
    with pytest.raises(ValueError, match="no argument 'ctx'"):
        recorder.tool(stock, omit=["ctx"])


def test_a_call_may_be_an_async_block(audit, recorder):
    async def search():
        async with recorder.session() as session, session.tool_call("search"):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        asyncio.run(search())
    assert [end["status"] for end in logged(audit, "TOOL_CALL_END")] == ["timeout"]


def test_what_is_bound_stays_in_its_session_whenever_it_runs(recorder):
    async def later():
        await asyncio.sleep(0)
        return recorder.current.id

    def items():
        yield recorder.current.id

    async def async_items():
        yield recorder.current.id

    async def run_elsewhere():
        with recorder.session("other"):
            seen = [await waits(), await hidden(), *yields(), *[item async for item in yields_async()]]
            return [*seen, recorder.current.id]

    with recorder.session("own") as session:
        waits, hidden, yields, yields_async = map(session.bind, (later, lambda: later(), items, async_items))
        assert asyncio.run(run_elsewhere()) == ["own", "own", "own", "own", "other"]


def test_a_thread_joins_the_only_session_but_does_not_guess_between_two(recorder):
    def seen():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: recorder.current.id).result()

    with recorder.session("only"):
        assert seen() == "only"
        with recorder.session("second"):
            assert seen().startswith("outside-")
    assert seen().startswith("outside-")


def test_a_session_that_is_entered_again_starts_and_ends_once(audit, recorder):
    def work(session):
        with session:
            recorder.current.progress("working")

    with recorder.session("s") as session, ThreadPoolExecutor(1) as pool:
        work(session)
        pool.submit(work, session).result()
        recorder.current.response("done")
    work(session)
    kinds = ["SESSION_START", "PROGRESS", "PROGRESS", "AGENT_RESPONSE", "SESSION_END", "PROGRESS"]
    assert [(event["session_id"], event["event_type"]) for event in logged(audit)] == [("s", kind) for kind in kinds]


def test_a_coroutine_that_is_collected_leaves_the_collectors_session_alone(audit, recorder):
    @recorder.tool
    async def wait():
        await asyncio.sleep(0)

    waiting = wait()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(waiting.send, None).result()
    with recorder.session("mine"):
        del waiting
        gc.collect(0)
        assert (recorder.current.id, len(ends(audit))) == ("mine", 1)
