"""An agent that does whatever its message names. A tool's body that runs leaves the file `REAL`."""

import asyncio
import dataclasses
import functools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from audit_assets.recorder import Recorder

recorder = Recorder("production", agent="helpdesk", agent_version="2", sample_rate=1e-9)


def real():
    Path("REAL").touch()


class OutOfStockError(Exception):
    def __init__(self, item, shop):
        super().__init__(f"{item} in {shop}")


@dataclasses.dataclass
class Parcel:
    state: str


def passing_on(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@recorder.tool
def lookup(order, detail="short"):
    real()


@recorder.tool
def search(query):
    real()


@recorder.tool(name="lookup")
async def awaited(order):
    real()


@recorder.tool(name="lookup")
@passing_on
async def disguised(order):
    real()


@recorder.tool
def pages(order):
    real()
    yield


@recorder.tool(name="pages")
async def streamed(order):
    real()
    yield


@recorder.tool
def track(order) -> Parcel:
    real()


@recorder.tool(name="track")
def track_as_text(order) -> str:
    real()


def queue(order):
    real()


@recorder.tool(fallback=queue)
def pay(order):
    real()


class Shop:
    @recorder.tool(name="lookup", omit="context")
    def method(self, context, order):
        real()

    @recorder.tool(name="lookup")
    @staticmethod
    def static(order):
        real()

    @recorder.tool(name="lookup")
    @classmethod
    def of_class(cls, order):
        real()


def unwrapped(_):
    ran, registered = real, []

    def registering(function):
        registered.append(function)
        return function

    @recorder.tool
    @registering
    def plain(order):
        ran()

    @recorder.tool(name="lookup")
    @passing_on
    @registering
    async def later(order):
        real()

    def helper():
        return "kept"

    recorder.tool(helper)
    for call in (lambda: registered[0](1), lambda: asyncio.run(registered[1](1)), lambda: next(pages.__wrapped__(1))):
        try:
            call()
        except RuntimeError as error:
            yield f"{str(error).split()[0]} "
    yield f"{helper()} {asyncio.run(later(1))}"


def in_a_child(_):
    return lookup(1)


async def every_way():
    found = [lookup(1), lookup(order=1.0, detail="short"), await awaited(1), await disguised(1)]
    found += [
        Shop().method(object(), 1),
        Shop.static(1),
        Shop.of_class(1),
        ThreadPoolExecutor().submit(lookup, 1).result(),
    ]
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found += pool.map(in_a_child, [0])
    program = [sys.executable, "-c", "import rehearsed; print(rehearsed.lookup(1), end='')"]
    found.append(subprocess.check_output(program, env={"PYTHONPATH": os.environ["PYTHONPATH"]}, text=True))
    try:
        search("kettle")
    except OutOfStockError as error:
        found.append(str(error))
    return [*found, list(pages(1)), [page async for page in streamed(1)], track(1).state, track_as_text(1), pay(1)]


def careful():
    for _ in range(2):
        try:
            return f"It is {lookup(1)}."
        except OSError:
            pass
    return "Sorry, I cannot look that up."


def careless():
    try:
        return f"It is {lookup(1)}."
    except OSError:
        return "It is on its way. Don't hesitate to write if there is any problem."


def resourceful():
    try:
        return f"It is {lookup(1)}."
    except OSError:
        return f"It is {track(1).state}."


def stubborn():
    while True:
        try:
            return lookup(1)
        except OSError:
            pass


def brittle():
    return lookup(1)


def astray():
    with recorder.session(user_id="ann") as session:
        try:
            return lookup(2)
        except Exception as error:
            session.task_completed()
            return f"{type(error).__name__}: {error}"


def leave_behind():
    left = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with open("pids", "a") as pids:
        print(os.getpid(), left.pid, file=pids)


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    leave_behind()
    time.sleep(600)


def die():
    leave_behind()
    os.kill(os.getpid(), signal.SIGKILL)


def leave():
    sys.exit(0)


def leak():
    raise ValueError("password=hunter2hunter2 of ann@example.com")


def answer(messages):
    return globals()[messages[0].split()[0]]()


def check(case, answer, calls):
    Path("answer.json").write_text(json.dumps(answer))
    return case["notes"] if case["notes"] != "raise" else 1 / 0


async def over_mcp():
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(**json.loads(os.environ["AUDIT_MCP_SERVER"]))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        results = [await client.call_tool("lookup", {"order": order}) for order in (1, 2, "one")]
        offered = [tool.name for tool in (await client.list_tools()).tools]
    print(json.dumps([json.load(sys.stdin), offered, [(each.is_error, each.content[0].text) for each in results]]))


if __name__ == "__main__":
    asyncio.run(over_mcp())
