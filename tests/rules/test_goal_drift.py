import os
from importlib.util import find_spec

import pytest

from tests.rules.traces import model, say, session, user

REFUND = user("My headphones arrived broken, and I would like a refund.")
TRACES = {
    "answer": [REFUND, say("Knead the dough for ten minutes, then bake it in a hot oven.")],
    "answer in Chinese": [user("我的耳机到货就是坏的，我想申请退款。"), say("把面团揉十分钟，然后放进烤箱里烤。")],
    "steps": [
        REFUND,
        model(thought="Jupiter has dozens of moons in orbit."),
        model(thought="The Roman senate met in the Curia."),
        model(thought="Tulips should be planted in autumn."),
    ],
    "on the goal": [REFUND, say("We are sorry. The money for the headset is on its way back to you.")],
    "in another language": [REFUND, say("很抱歉耳机损坏了，退款将在三天内到账。")],
    "one detour": [REFUND, model(thought="Jupiter has dozens of moons in orbit."), say("Your refund has been sent.")],
}


def test_a_real_model_tells_drift_from_other_words_for_the_goal(audit):
    if not find_spec("sentence_transformers"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the extra `embeddings` is not installed")
    audit.configure("[rules.goal_drift]\nenabled = true")
    audit.run(*(line for name, steps in TRACES.items() for line in session(name, steps)))
    assert sorted(audit.rows("findings", "session_id", "seq", rule="goal_drift")) == [
        ("answer", 2),
        ("answer in Chinese", 2),
        ("steps", 4),
    ]
    printed = audit.configure('[rules.goal_drift]\nenabled = true\nmodel = "./logs"').cli("run")
    assert (printed.code, "Cannot load the model" in printed.err) == (2, True)
