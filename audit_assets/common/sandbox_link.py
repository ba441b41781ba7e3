"""How a process in the sandbox reaches the command that runs it, which holds the mocks.

With the mocks in one place, the agent's threads, child processes and MCP server all replay the same recording.
"""

import json
import os
import sys
from typing import Any

VARIABLE = "AUDIT_SANDBOX"
FOLDER = os.environ.get(VARIABLE) or None
"""The attempt's own folder. None outside the sandbox."""
SOCKET, LOGS = "mocks", "logs"


def ask(about: str, /, **fields: Any) -> Any:
    return ask_at(str(FOLDER), about, **fields)


def ask_at(folder: str, about: str, /, **fields: Any) -> Any:
    """It raises if the sandbox has gone, so that no caller goes on as if there had been none."""
    import socket

    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(None)
        link.connect(os.path.join(folder, SOCKET))
        link.sendall(json.dumps([about, fields], default=str).encode() + b"\n")
        with link.makefile("rb") as replies:
            return json.loads(replies.readline())


def _keep_inside(event: str, arguments: tuple[Any, ...]) -> None:
    """A program that is given an environment of its own, as an MCP client gives a server, would leave the sandbox."""
    if event == "subprocess.Popen" and (environment := arguments[3]) is not None and VARIABLE not in environment:
        environment[VARIABLE] = FOLDER


if FOLDER:
    sys.addaudithook(_keep_inside)
