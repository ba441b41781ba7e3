"""Checks and records people's labels, and the samples drawn for them."""

from collections.abc import Sequence

import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError, unknown_name
from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.annotating import as_recorded, record
from audit_assets.pipeline.privacy.enforcement import policy_of
from audit_assets.review.labels import Label, latest
from audit_assets.tables.labels import LABELS, REVIEW_SAMPLES
from audit_assets.tables.vocabulary import OUTCOMES

_WORDS = {
    **dict.fromkeys(("success", "pass", "ok", "yes", "true", "1", "成功"), "success"),
    **dict.fromkeys(("failure", "fail", "failed", "no", "false", "0", "失败"), "failure"),
    **dict.fromkeys(("unknown", "?", "未知"), "unknown"),
}
_SAID = ["session_id", "event_id", "recorded_by", "label", "note"]


def record_label(
    lake: Lake,
    settings: Settings,
    session_id: str,
    label: str,
    step: str | None = None,
    note: str | None = None,
    by: str | None = None,
) -> pl.DataFrame:
    """`step` is a `seq` or an `event_id`. Returns the row added, or none if the person has already said just this."""
    return record_labels(lake, settings, [Label(session_id, label, step, note)], by)


def record_labels(lake: Lake, settings: Settings, labels: Sequence[Label], by: str | None = None) -> pl.DataFrame:
    """All or none. Returns the rows added: one that already stands is not added again."""
    given = pl.Series([label.session_id for label in labels], dtype=pl.String)
    ids = policy_of(lake, settings).masker.pseudonymize(given)
    sessions = (
        lake.scan("sessions").filter(pl.col("session_id").is_in(ids.implode())).select("session_id", "date").collect()
    )
    known = set(sessions["session_id"])
    steps = _steps(lake, sessions) if any(label.step for label in labels) else {}
    rows = [_checked(label, stored, known, steps) for label, stored in zip(labels, ids, strict=True)]
    new = pl.DataFrame(as_recorded(lake, settings, rows, by), schema=LABELS.schema)
    _require_one_mind(new, labels)
    already = latest(read_annotations(lake.store, LABELS))
    new = latest(new).join(already, on=_SAID, how="anti", nulls_equal=True, maintain_order="left")
    return record(lake, settings, LABELS, new.to_dicts())


def record_sample(lake: Lake, settings: Settings, sample: pl.DataFrame, by: str | None = None) -> None:
    """Unless it has been. Only the labels on a recorded sample count as random."""
    sample = sample.cast({"place": pl.Int64})
    recorded = read_annotations(lake.store, REVIEW_SAMPLES)
    if not sample.join(recorded, on=sample.columns, how="anti", nulls_equal=True).is_empty():
        record(lake, settings, REVIEW_SAMPLES, sample.to_dicts(), by)


def _steps(lake: Lake, sessions: pl.DataFrame) -> dict[tuple[str, str], tuple[str, int]]:
    """By session and either name of a step, its `event_id` and `seq`. Calls outlive pruned events."""
    tables = (lake.scan(table, sessions["date"]) for table in ("events", "llm_calls", "tool_calls"))
    steps = pl.concat(rows.select("session_id", "event_id", "seq") for rows in tables)
    theirs = steps.join(sessions.lazy(), on="session_id", how="semi").collect()
    return {(session, name): (event, seq) for session, event, seq in theirs.iter_rows() for name in (event, str(seq))}


def _checked(
    label: Label, session_id: str, known: set[str], steps: dict[tuple[str, str], tuple[str, int]]
) -> dict[str, object]:
    if (word := _WORDS.get(label.label.strip().lower())) is None:
        raise AuditError(f"{label.origin}{unknown_name('label', label.label, OUTCOMES)}")
    if session_id not in known:
        raise AuditError(f"{label.origin}Unknown session '{label.session_id}'. Give the whole id, as the lake has it.")
    step = steps.get((session_id, label.step)) if label.step else (None, None)
    if step is None:
        raise AuditError(
            f"{label.origin}Session {session_id} has no step '{label.step}'."
            " Give a `seq` or an `event_id` from `agent-audit session ID --csv`."
        )
    said = {"label": word, "note": (label.note or "").strip() or None, "recorded_by": label.by}
    return {"session_id": session_id, "event_id": step[0], "seq": step[1], **said}


def _require_one_mind(rows: pl.DataFrame, labels: Sequence[Label]) -> None:
    """The order of a sheet's rows says nothing of which was written last."""
    first = pl.col("label").first().over("session_id", "event_id", pl.col("recorded_by").str.to_lowercase())
    for number in rows.select(pl.arg_where(pl.col("label") != first)).to_series().head(1):
        label = labels[number]
        raise AuditError(f"{label.origin}An earlier row has another label for session {label.session_id}. Keep one.")
