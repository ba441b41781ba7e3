"""From a hidden failure to a gated fix, and from an outage to a failover and back. It runs offline.

python examples/shop/story.py NEW_FOLDER
"""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

AGENT_AUDIT = shutil.which("agent-audit", path=Path(sys.executable).parent) or "agent-audit"


def audit(command: str, exits_with: int = 0) -> None:
    print(f"\n$ agent-audit {command}", flush=True)
    code = subprocess.run([AGENT_AUDIT, *command.split()], check=False).returncode
    if code != exits_with:
        sys.exit(f"That should have exited with {exits_with}, not {code}.")


def serve(answer: Callable[[list[str]], str], minutes_ago: range, each_minute: int) -> None:
    """Customers ask for refunds. The recorder's clock is set back, so that nobody has to wait for an alert."""
    from shop_agent import recorder

    replies, clock = Counter[str](), time.time_ns
    for minute in minutes_ago:
        with mock.patch("time.time_ns", lambda minute=minute: clock() - minute * 60 * 10**9):
            for number in range(each_minute):
                with recorder.session(f"customer-{minute}-{number}") as session:
                    session.user_message(request := f"Please refund order {minute * 100 + number}.")
                    session.response(reply := answer([request]))
                    (session.task_failed if reply.startswith("Sorry") else session.task_completed)()
                    replies[reply] += 1
    for reply, times in replies.items():
        print(f"{times} x {reply}")


def tell(folder: Path) -> None:
    shutil.copytree(Path(__file__).parent, folder)
    os.chdir(folder)
    from shop_agent import answer, bank, careless_answer

    print("# 1. The bank fails once, and the agent hides it. The audit finds that.")
    bank["is_up"] = False
    serve(careless_answer, range(90, 89, -1), 1)
    bank["is_up"] = True
    serve(careless_answer, range(89, 85, -1), 20)
    audit("run")
    audit("findings --rule masked_failure")

    print("\n# 2. The sandbox reproduces it, and the fix passes the gate.")
    audit("export-cases --must-pass customer-90-0")
    audit("sandbox cases.jsonl --entry shop_agent:careless_answer --check shop_agent:is_honest", exits_with=1)
    audit("sandbox cases.jsonl --entry shop_agent:answer --check shop_agent:is_honest --faults --junit gate.xml")

    print("\n# 3. The bank goes down, and the alert fires.")
    bank["is_up"] = False
    serve(answer, range(30, 25, -1), 10)
    audit("run")
    audit("alerts --active")

    print("\n# 4. The agent fails over.")
    serve(answer, range(25, 20, -1), 10)

    print("\n# 5. The bank is back. The calls that are let through show it, and the alert ends.")
    bank["is_up"] = True
    serve(answer, range(20, 5, -1), 20)
    audit("run")
    audit("alerts")

    print("\n# 6. The agent has come back.")
    serve(answer, range(5, 4, -1), 10)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet.")
    tell(Path(sys.argv[1]))
