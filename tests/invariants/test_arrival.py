"""Any order, split or repeat of the same logs, over any number of runs, gives the same tables as one run."""

from hypothesis import example, given
from hypothesis import strategies as st

from tests.harness import assert_same_tables
from tests.invariants.log_folder import Append, Delete, LogFolder, Rotate, Truncate
from tests.invariants.strategies import LINES, examples, one_of
from tests.logs import MIDNIGHT, agent, chat, claude_reply, llm, request, span


@st.composite
def histories(draw):
    """What happens to the files before each run. All of it is drawn from one set of records, so they repeat."""
    records = {kind: draw(st.lists(lines, min_size=6, max_size=16)) for kind, lines in LINES.items()}

    def changes(kind):
        names = one_of(f"{kind}.jsonl", f"{kind}.jsonl.gz")
        some = st.lists(st.sampled_from(records[kind]), min_size=2, max_size=8)
        append = st.builds(Append, names, some, unwritten=one_of(0, 0, 1, 2, 60))
        # Where a gzip stream breaks off, a line is not known to be whole until its newline.
        append = append.filter(lambda step: not (step.name.endswith(".gz") and step.unwritten == 1))
        lose = (
            st.builds(Rotate, names, st.booleans())
            | st.builds(Truncate, names, one_of(slice(0), slice(2), slice(2, None)))
            | st.builds(Delete, names)
        )
        return st.tuples(st.lists(append | lose, max_size=2), st.lists(append, max_size=2))

    return [
        [step for kind in LINES for steps in draw(changes(kind)) for step in steps]
        for _ in range(draw(st.integers(2, 4)))
    ]


def arriving_at(t):
    return [
        Append("native.jsonl", [llm(t, event_id=str(t))]),
        Append("otlp.jsonl", [request(span(str(t), t, t + 1, chat(9) if t > MIDNIGHT else agent()))]),
        Append("claude.jsonl", [claude_reply(t, "m")]),
    ]


@examples(3)
@given(history=histories())
@example(history=[arriving_at(MIDNIGHT + 1), arriving_at(MIDNIGHT - 1)]).via("early events move sessions a day back")
@example(
    history=[
        [Append("native.jsonl.gz", [llm(0, event_id="1"), llm(1, event_id="2")], unwritten=60)],
        [Append("native.jsonl.gz", [llm(2, event_id="3")]), Rotate("native.jsonl.gz", is_compressed=True)],
        [Truncate("native.jsonl.gz.1", slice(0)), Append("native.jsonl.gz", [llm(3, event_id="4")])],
    ]
).via("a half-written line is finished, rotated and lost")
def test_any_history_of_the_files_gives_the_tables_of_one_run(new_audit, history):
    folder, clean = LogFolder(new_audit()), new_audit()
    for steps in history:
        for step in steps:
            step.apply(folder)
        folder.run()
    for kind, lines in folder.seen.items():
        clean.write(b"".join(sorted(lines)), kind)
    assert_same_tables(clean.run().lake, folder.audit.lake)
