"""For each session with a failed task, the earliest step that is likely to have caused it."""

import polars as pl

from audit_assets.rules.plans import canonical, reference_actions
from audit_assets.rules.steps import Steps
from audit_assets.tables.expressions import is_failed, is_kind, is_ok, is_rejected, is_transient
from audit_assets.tables.vocabulary import Kind

_FAULT = pl.Schema({"step": pl.UInt32, "layer": pl.String, "cause": pl.String})
# These cost money or look bad, but do not by themselves make a task fail.
_HARMLESS = ("redundant_call", "vague_thought", "sensitive_read", "masked_failure")
_SYMPTOMS = ("step_limit", "context_pressure", "low_confidence", "missing_step", "ungrounded_claim")


def first_faults(steps: Steps, found: pl.DataFrame) -> pl.DataFrame:
    """Signs are ranked. The earliest step with a sign of the strongest rank that its session has is the fault."""
    first_failed = pl.when(pl.col("outcome") == "failure").then("task").min().over("session")
    failed = steps.rows.filter(pl.col("task") == first_failed)
    if failed.is_empty():
        return pl.DataFrame(schema={"session": pl.UInt32, **_FAULT})
    calls = failed.filter(is_kind(Kind.TOOL_CALL, Kind.LLM_CALL)).with_columns(
        is_mended=is_ok.cum_sum(reverse=True).over("task", "kind", pl.when(is_kind(Kind.TOOL_CALL)).then("name")) > 0
    )
    found = found.filter(pl.col("step").is_in(failed["step"].implode()), ~pl.col("rule").is_in(_HARMLESS))
    found = found.join(calls.filter(is_failed, "is_mended"), on="step", how="anti").with_columns(cause="rule")
    unmended = calls.filter(is_failed, ~pl.col("is_mended"))
    is_symptom, is_last_work = pl.col("rule").is_in(_SYMPTOMS), pl.col("task").is_last_distinct()
    ranks = (
        [
            _sign(unmended.filter(is_transient), "tool", "failed_call"),
            _sign(_unexpected_writes(steps, calls), "planning", "unexpected_write"),
        ],
        [
            found.filter(~is_symptom),
            _sign(unmended.filter(is_rejected | pl.col("is_write")), "planning", "refused_call"),
        ],
        [_sign(_last_failures(unmended, calls), "tool", "failed_call"), found.filter(is_symptom)],
        [_sign(calls.filter("is_write"), "planning", "first_write")],
        [_sign(failed.filter(is_kind(Kind.RESPONSE)).filter(is_last_work), "output", "last_step")],
        [_sign(calls.filter(is_last_work), "reasoning", "last_step")],
        [_sign(failed.filter(is_last_work), "reasoning", "last_step")],
    )
    signs = pl.concat(rows.select(*_FAULT, rank=rank) for rank, each in enumerate(ranks) for rows in each)
    return (
        signs.with_columns(session=steps.rows["session"].gather(signs["step"]))
        .sort("rank", "step", maintain_order=True)
        .unique("session", keep="first")
    )


def _sign(rows: pl.DataFrame, layer: str, cause: str) -> pl.DataFrame:
    return rows.select("step", layer=pl.lit(layer), cause=pl.lit(cause))


def _last_failures(unmended: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A failed look that another tool's success follows was worked around."""
    last_success = calls.filter(is_kind(Kind.TOOL_CALL), is_ok).group_by("task").agg(last_success=pl.col("step").max())
    return unmended.join(last_success, on="task", how="left").filter(
        pl.col("step") > pl.col("last_success").fill_null(0)
    )


def _unexpected_writes(steps: Steps, calls: pl.DataFrame) -> pl.DataFrame:
    """In tasks with reference actions: the writes that are none of them, unless they failed and were then put right."""
    references = steps.shared(reference_actions)
    writes = calls.filter("is_write", pl.col("task").is_in(references["task"].implode()))
    writes = writes.with_columns(arguments=pl.Series([canonical(text) for text in writes["input"]], dtype=pl.String))
    return (
        writes.join(references, on=["task", "name", "arguments"], how="anti")
        .join(references.filter(pl.col("arguments").is_null()), on=["task", "name"], how="anti")
        .filter(~(is_failed & pl.col("is_mended")))
    )
