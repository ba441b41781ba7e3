"""A helpdesk agent in plain Python, with the recorder. Its model is scripted, so it needs no key and no network.

python examples/plain_agent.py logs/
"""

import json
import sys
from typing import Any

from audit_assets.recorder import Recorder, Session

recorder = Recorder(sys.argv[1] if len(sys.argv) > 1 else "logs/", agent="helpdesk", agent_version="1.0")

ORDERS = {5521: "shipped", 5522: "being packed"}
QUESTIONS = {"ann": "Where is order 5521?", "bob": "Where is order 5522?", "cat": "Where is order 9999?"}
billed = {"input_tokens": 0, "output_tokens": 0}


@recorder.tool
def lookup(order: int) -> str:
    if order not in ORDERS:
        raise LookupError(f"Order {order} not found")
    return ORDERS[order]


# With a real model, this is `complete = recorder.llm(OpenAI().chat.completions.create)`.
@recorder.llm
def complete(model: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    last = messages[-1]
    if last["role"] == "user":
        arguments = json.dumps({"order": int(last["content"].rstrip("?").split()[-1])})
        message: dict[str, Any] = {"tool_calls": [{"function": {"name": "lookup", "arguments": arguments}}]}
    else:
        message = {"content": f"Your order is {last['content']}."}
    tokens_in, tokens_out = len(json.dumps(messages)) // 4, len(json.dumps(message)) // 4
    billed["input_tokens"] += tokens_in
    billed["output_tokens"] += tokens_out
    return {
        "model": model,
        "choices": [{"message": {"role": "assistant", **message}}],
        "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out},
    }


def answer(session: Session, question: str) -> None:
    session.user_message(question)
    session.intent("order_status", confidence=0.95)
    messages = [{"role": "user", "content": question}]
    request = complete("gpt-4o-mini", messages)["choices"][0]["message"]
    session.decision("lookup", confidence=0.9, alternatives=["hand_off"])
    try:
        status = lookup(**json.loads(request["tool_calls"][0]["function"]["arguments"]))
    except LookupError:
        session.response("I cannot find that order, so I am passing you to a colleague.")
        session.handoff()
        session.task_failed()
        return
    session.memory_write("last_status", status)
    messages += [request, {"role": "tool", "content": status}]
    session.response(complete("gpt-4o-mini", messages)["choices"][0]["message"]["content"])
    session.task_completed()


if __name__ == "__main__":
    for user, question in QUESTIONS.items():
        with recorder.session(user_id=user, tags={"team": "care"}) as session:
            answer(session, question)
    print(json.dumps(billed))
