"""People's labels, and the random samples drawn for them."""

from audit_assets.tables import columns as c
from audit_assets.tables.declaration import Table, count, day, number, text

_STAMP = tuple(column.name for column in c.ANNOTATION)

LABELS = Table(
    "labels",
    row="What one person said of one session, or of one of its steps. Their latest word on it stands.",
    filed_under=c.NO_DAY,
    key=("annotation_id",),
    required=(*_STAMP, "session_id", "label"),
    columns=(
        *c.ANNOTATION,
        c.SESSION_ID,
        c.EVENT_ID.meaning_here("The step. Null if the label is about the whole session."),
        c.SEQ.meaning_here("The step's place in the session when it was labelled."),
        text("label", "`success`, `failure`, or `unknown` if they could not tell.").one_of(*c.OUTCOME.allowed),
        text("note", "Their own words, masked."),
    ),
)

REVIEW_SAMPLES = Table(
    "review_samples",
    row="One session of one random sample. A sample's rows share `recorded_at`.",
    filed_under=c.NO_DAY,
    key=("annotation_id",),
    required=(*_STAMP, "since", "until", "place", "session_id", "sample_rate"),
    columns=(
        *c.ANNOTATION,
        day("since", "The first day that the sample was drawn from."),
        day("until", "The last."),
        text("agent", "The agent that it was drawn from. Null for all."),
        count("place", "The session's place in the sample, from 1."),
        c.SESSION_ID,
        number("sample_rate", "The chance that a session of weight 1 had to be in the sample up to this place."),
    ),
)

LABEL_ANNOTATIONS: tuple[Table, ...] = (LABELS, REVIEW_SAMPLES)
