"""Runs jobs from standard input with the network refused, and notes each attempt to use it in the file named.

Python raises an audit event before a name is looked up or a socket connects, so a refused attempt sends nothing.
"""

import json
import os
import socket
import sys
from importlib import import_module

LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}
SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}


def refuse_the_network(event, arguments):
    if event in LOOKUPS or (event in SENDS and arguments[0].family != socket.AF_UNIX):
        # In a file, since telemetry swallows its errors, and may be sent from a thread or at exit.
        with open(sys.argv[1], "a") as attempts:
            print(event, arguments, file=attempts)
        raise PermissionError(f"{event} is refused")


def command(*arguments):
    return import_module("tests.harness").cli(*arguments)


def definitions(logs, lake):
    os.environ.update(AUDIT_SOURCES=logs, AUDIT_LAKE=lake)
    import_module("definitions").defs.resolve_job_def("audit")
    del os.environ["AUDIT_SOURCES"], os.environ["AUDIT_LAKE"]
    return os.environ.get("DAGSTER_DISABLE_TELEMETRY")


def connect(port):
    socket.socket().connect(("127.0.0.1", port))


def look_up(port):
    socket.getaddrinfo("127.0.0.1", port)


if __name__ == "__main__":
    # Before anything of ours is imported: an import can send too.
    sys.addaudithook(refuse_the_network)
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        try:
            print(json.dumps(globals()[job](*arguments)), flush=True)
        except PermissionError as error:
            print(json.dumps(str(error)), flush=True)
