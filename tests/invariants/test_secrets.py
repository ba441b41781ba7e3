"""No credential that masking recognises is anywhere in the lake, and by default no personal data either."""

import io
import json
from itertools import count

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.invariants.strategies import examples, one_of
from tests.logs import chat, claude, claude_reply, event, execute, hex_id, llm, request, span, tool

# Each is given 32 hex digits that no other place in the logs has.
CREDENTIALS = one_of(
    "sk-{}", "ghp_{}0a1B", "Bearer {}", "password={}", '{{"api_key": "{}"}}', "postgres://app:{}@db", "Cookie: sid={}"
)
PERSONAL = one_of("{}@example.com", "+44 20 7946 0958", "4111 1111 1111 1111")
SURROUNDINGS = one_of("{}", "see {} here", "first\n{}\nlast", "请看：{}。", "a\t{}", "({})", "x " * 90 + "{}")
# In every example, to show that the search finds what the lake does keep.
NAME, TEXT, ADDRESS = "harmless-name", "harmless text", "ann@example.org"

# Settings, and the folders of the lake that may then hold text, and personal data.
WITH_TEXT = {"payloads"}
MODES = {
    "masked": ("", WITH_TEXT, set()),
    "hashes": ('payloads = "hashes"', set(), set()),
    "full": ('payloads = "full"', WITH_TEXT, WITH_TEXT),
    "full for another agent": ('agents.other.payloads = "full"', WITH_TEXT, set()),
}


class Planter:
    """Each call gives a new text with something sensitive in it, and notes what to search the lake for."""

    def __init__(self, draw):
        self._draw, self._numbers, self.credentials, self.personal = draw, count(), set(), set()

    def __call__(self, surroundings=SURROUNDINGS, credentials=CREDENTIALS):
        unique = hex_id(str(next(self._numbers)), 32)
        is_personal = self._draw(st.booleans())
        shape = self._draw(PERSONAL if is_personal else credentials)
        # Its start alone, to find a secret that was cut short too.
        (self.personal if is_personal else self.credentials).add(unique[:12] if "{}" in shape else shape)
        return self._draw(surroundings).format(shape.format(unique))

    def file_name(self):
        # After a space: masking takes digits that follow a slash for an id.
        return self(one_of("of {}", "of {} today"), one_of("sk-{}", "password={}"))

    def each(self, names):
        return {name: self() for name in names.split()}


def native_log(plant):
    ids = "event_id parent_id agent agent_version user_id intent task_id call_id trace_id trace_url layer"
    labels = "provider service_tier prompt_version context_hash business_impact"
    texts = "prompt response thought goal plan alternatives context tools reference_actions unknown_field"
    return [
        event("SESSION_START", 0, plant(), tags={"owner": plant(), plant(): "yes"}, **plant.each(ids)),
        llm(1, model=plant(), tags=[f"owner={plant()}"], **plant.each(labels), **plant.each(texts)),
        tool(plant(), 2, status="FAILED", kwargs={"query": plant(), plant(): 1}, **plant.each("error error_type")),
        tool("find", 3, status=plant(), parameters=json.dumps({"query": plant()}), result=[{"row": plant()}]),
        event("MEMORY_WRITE", 4, **plant.each("key value")),
        event("DECISION", 5, selected=plant()),
        event("MILESTONE", 6, name=plant()),
        event("USER_FEEDBACK", 7, rating="down", comment=plant()),
        event("HEARTBEAT", 8, agent=plant()),
        event(plant(), 9),
        event("USER_MESSAGE", 10, name=NAME, text=f"{TEXT} from {ADDRESS}"),
        event("PLAN", 11, steps=plant()) | {"timestamp": plant()},
        llm(12, tokens=(plant(), 0)),
        json.dumps({"cut": plant()})[:-1],
        plant(one_of("{}", "log: {} !")),
    ]


def otlp_log(plant):
    asked = [{"role": "assistant", "parts": [{"type": "tool_call", "name": plant(), "arguments": {"to": plant()}}]}]
    model_call = chat(9, plant()) | {"gen_ai.output.messages": json.dumps(asked), plant(): "key"}
    model_call |= plant.each("session.id user.id gen_ai.input.messages gen_ai.system_instructions app.owner any.other")
    thrown = span("", 0, 0, plant.each("exception.type exception.message"))["attributes"]
    tool_call = execute(plant()) | plant.each("gen_ai.tool.call.id gen_ai.tool.call.arguments gen_ai.tool.call.result")
    good = (
        span(plant(), 0, 1, model_call, status={"code": 2, "message": plant()}),
        span("tool", 1, 2, tool_call, status={"code": 2}, events=[{"name": "exception", "attributes": thrown}]),
        span(plant(), 2, 3, {"metadata": json.dumps({"owner": plant()})}, traceId=plant(), spanId=plant()),
    )
    return [
        request(*good, scope=plant(), resource=plant.each("service.name service.version deployment.owner")),
        request({"name": plant(), "attributes": span("", 0, 0, plant.each("note"))["attributes"]}),
    ]


def claude_log(plant):
    call = {"type": "tool_use", "id": plant(), "name": plant(), "input": {"command": plant()}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": plant(), "is_error": True}
    blocks = ({"type": "thinking", "thinking": plant()}, {"type": "text", "text": plant()}, call)
    about = plant.each("sessionId gitBranch version agentId") | {"cwd": f"/home/{plant.file_name()}"}
    return [
        claude("user", 0, {"role": "user", "content": plant()}, uuid=plant(), isSidechain=True, **about),
        claude_reply(1, plant(), *blocks),
        claude("user", 2, {"role": "user", "content": [result]}),
        {"type": "summary", "summary": plant(), "leafUuid": "u"},
    ]


def chat_log(plant):
    call = {"id": plant(), "function": {"name": plant(), "arguments": json.dumps({"to": plant()})}}
    messages = [
        *({"role": role, "content": plant()} for role in ("system", "user")),
        {"role": "assistant", "content": plant(), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": f"Error: {plant()}"},
    ]
    return [{"messages": messages, **plant.each("session_id task_id agent user_id model unknown_field")}]


def not_a_log(plant):
    return [{"note": plant()}]


@st.composite
def planted_logs(draw):
    plant = Planter(draw)
    logs = (native_log, otlp_log, claude_log, chat_log, not_a_log)
    return plant, {f"{plant.file_name()}/{plant.file_name()} {log.__name__}": log(plant) for log in logs}


def contents_of(lake):
    """The text of every file, by its path. A file that is neither Parquet nor UTF-8 could hide anything, and raises."""
    stored = {path.relative_to(lake).as_posix(): path.read_bytes() for path in lake.rglob("*") if path.is_file()}
    return {name: f"{name}\n{decoded(content)}".lower() for name, content in stored.items()}


def decoded(content):
    if not content.startswith(b"PAR1"):
        return content.decode()
    return f"{pl.read_parquet(io.BytesIO(content)).rows(named=True)}{pl.read_parquet_metadata(io.BytesIO(content))}"


def found(needles, contents):
    """Each find, with its file and the text around it."""
    return [
        (name, text[max(place - 60, 0) : place + 60])
        for name, text in contents.items()
        for needle in needles
        if (place := text.find(needle)) >= 0
    ]


def folders(finds):
    return {name.partition("/")[0] for name, _ in finds}


@pytest.mark.parametrize("mode", MODES)
@examples(3)
@given(planted=planted_logs())
def test_nothing_sensitive_is_anywhere_in_the_lake(new_audit, mode, planted):
    (plant, files), (settings, with_text, with_personal_data) = planted, MODES[mode]
    audit = new_audit().configure(settings)
    for name, lines in files.items():
        audit.write(lines, name)
    contents = contents_of(audit.run().lake)

    assert set(audit.rows("source_files", "format")) == {"native", "otlp_json", "claude_code", "chat", None}
    assert folders(found([NAME], contents)) >= {"events", "_state"}
    assert folders(found([TEXT], contents)) == with_text
    assert found(plant.credentials, contents) == []
    personal = found({ADDRESS, *plant.personal}, contents)
    assert folders(personal) == with_personal_data, personal
