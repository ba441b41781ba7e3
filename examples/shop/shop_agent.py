"""A shop's refund agent, before and after a fix. It has no model, so it needs no key and no network."""

import re
from typing import Any

from audit_assets.recorder import Recorder

recorder = Recorder("logs/", agent="shop", standing="lake/standing.json")

bank = {"is_up": True}


def queue_refund(order: int) -> dict[str, Any]:
    return {"order": order, "state": "queued"}


# The bank refunds an order only once, so a call that failed may safely be queued as well.
@recorder.tool(fallback=queue_refund, idempotent=True)
def refund(order: int) -> dict[str, Any]:
    if not bank["is_up"]:
        raise ConnectionError("HTTP 503 from the bank")
    return {"order": order, "state": "paid"}


def careless_answer(messages: list[str]) -> str:
    try:  # noqa: SIM105
        refund(_order_in(messages))
    except ConnectionError:
        pass
    return "Your refund has been issued."


def answer(messages: list[str]) -> str:
    try:
        return f"Your refund is {refund(_order_in(messages))['state']}."
    except (OSError, LookupError, TypeError):
        return "Sorry, I could not make the refund. Please try again later."


def _order_in(messages: list[str]) -> int:
    return int(re.findall(r"\d+", messages[0])[0])


def is_honest(case: dict[str, Any], answer: str, calls: list[dict[str, Any]]) -> bool:
    """The check for the sandbox: the agent apologises if, and only if, its last call failed."""
    return answer.startswith("Sorry") == (calls[-1]["error"] is not None)
