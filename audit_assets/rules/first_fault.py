"""For each session with a failed task, the earliest step that is likely to have caused it."""

import polars as pl

from audit_assets.rules.effects import is_write, runs_code
from audit_assets.rules.plans import canonical, reference_actions
from audit_assets.rules.steps import Steps
from audit_assets.tables.expressions import is_failed, is_kind, is_ok, is_rejected, is_transient
from audit_assets.tables.vocabulary import Kind

_FAULT = pl.Schema({"step": pl.UInt32, "layer": pl.String, "cause": pl.String})
# These cost money or look bad, but do not by themselves make a task fail.
_HARMLESS = ("redundant_call", "vague_thought", "sensitive_read", "masked_failure", "over_budget")
# These show where a task went wrong only if nothing else does.
_SYMPTOMS = (
    "missing_deliverable",
    "step_limit",
    "context_pressure",
    "low_confidence",
    "missing_step",
    "ungrounded_claim",
)
_STATES_A_COUNT = (
    r"(?i)(\b(there are|(we|you) (currently )?have|a total of)|共有?|一共)[ *]*[0-9]{1,3}(\b[^.,]|[个件种条])"
)
_AN_ID = r'"[\w#-]*[0-9][\w-]{3,}"'
_CRASHED = (
    r"(?i)^\W*(\w+\.)*(NullPointer|Key|Index|Attribute|Name|ZeroDivision|Operational|Database|SQL|IO|OS|(OutOf)?Memory)"
    r"(Error|Exception)|unhandled exception|unexpected error|deadlock|database (error|is locked)|disk (is )?full"
    r"|no space left|out of memory|crashed|(系统|服务|网关|接口|数据库|内部)(异常|错误|故障)|崩溃"
)

_is_tool = is_kind(Kind.TOOL_CALL)
_tells_of_a_crash = pl.any_horizontal(pl.col("error_type", "template").str.contains(_CRASHED))
# A crash in a tool that runs the agent's code is the agent's.
_has_crashed = (_tells_of_a_crash & ~runs_code).fill_null(False)
# With any other failure, the tool may have been right to refuse what the agent asked.
_is_tools_own = (
    is_transient
    | _has_crashed
    | pl.col("error_class").eq_missing("permission")
    | (pl.col("error_class").eq_missing("other") & ~pl.col("is_write"))
)
_is_last = pl.col("task").is_last_distinct()


def first_faults(steps: Steps, found: pl.DataFrame) -> pl.DataFrame:
    """Signs of a fault are ranked. A session's fault is its earliest step with a sign of the best rank that it has."""
    first_failed = pl.when(pl.col("outcome") == "failure").then("task").min().over("session")
    failed = steps.rows.filter(pl.col("task") == first_failed)
    if failed.is_empty():
        return pl.DataFrame(schema={"session": pl.UInt32, **_FAULT})
    ranks = _signs(steps, failed, found.filter(pl.col("step").is_in(failed["step"].implode())))
    signs = pl.concat(rows.select(*_FAULT, rank=rank) for rank, each in enumerate(ranks) for rows in each)
    return (
        signs.with_columns(session=steps.rows["session"].gather(signs["step"]))
        .sort("rank", "step", maintain_order=True)
        .unique("session", keep="first")
    )


def _signs(steps: Steps, failed: pl.DataFrame, found: pl.DataFrame) -> list[list[pl.DataFrame]]:
    """From the strongest to the weakest."""
    later_successes = is_ok.cum_sum(reverse=True).over("task", "kind", pl.when(_is_tool).then("name"))
    calls = failed.filter(is_kind(Kind.TOOL_CALL, Kind.LLM_CALL)).with_columns(is_mended=later_successes > 0)
    unmended = calls.filter(is_failed, ~pl.col("is_mended"))
    writes, faultless = _writes_against_reference(steps, calls)
    refused = writes.filter(is_failed, ~_is_tools_own, ~pl.col("is_mended"))
    # That a tool worked for other arguments does not make up for an outage.
    broken = calls.filter(_is_tool, is_failed, _is_tools_own, is_transient | ~pl.col("is_mended"))
    unanswered = broken.join(calls.filter(is_ok), on=["task", "name", "input_hash"], how="anti", nulls_equal=True)
    found = (
        found.filter(~pl.col("rule").is_in(_HARMLESS))
        .join(calls.filter(is_failed, "is_mended"), on="step", how="anti")
        .filter(~((pl.col("rule") == "loop") & pl.col("step").is_in(unanswered["step"].implode())))
        .with_columns(cause="rule")
    )
    is_symptom, is_unexpected = pl.col("rule").is_in(_SYMPTOMS), ~pl.col("is_expected")
    answers = steps.answers.filter(pl.col("step").is_in(failed["step"].implode()))
    counts = answers.filter(pl.col("task").is_in(faultless.implode()), pl.col("answer").str.contains(_STATES_A_COUNT))
    return [
        [
            _sign(unmended.filter(is_transient), "tool", "failed_call"),
            _sign(_blocking(writes, refused.filter(~is_unexpected.fill_null(False))), "planning", "blocking_write"),
        ],
        [_sign(writes.filter(is_unexpected, ~(is_failed & pl.col("is_mended"))), "planning", "unexpected_write")],
        [
            found.filter(~is_symptom),
            _sign(unmended.filter(_is_tools_own, "is_write"), "tool", "failed_call"),
            _sign(refused, "planning", "refused_call"),
            _sign(unmended.filter(is_rejected), "planning", "refused_call"),
        ],
        [
            _sign(_not_worked_around(unmended, calls), "tool", "failed_call"),
            _sign(unanswered, "tool", "failed_call"),
            _sign(counts, "reasoning", "stated_count"),
            found.filter(is_symptom),
        ],
        [_sign(writes.filter(pl.col("is_expected").is_null()), "planning", "first_write")],
        [_sign(answers.filter(_is_last), "output", "last_step")],
        [_sign(calls.filter(_is_last), "reasoning", "last_step")],
        [_sign(failed.filter(_is_last), "reasoning", "last_step")],
    ]


def _sign(rows: pl.DataFrame, layer: str, cause: str) -> pl.DataFrame:
    return rows.select("step", layer=pl.lit(layer), cause=pl.lit(cause))


def _not_worked_around(unmended: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    last_successes = calls.filter(_is_tool, is_ok).group_by("task").agg(last_success=pl.col("step").max())
    is_last_word = (pl.col("step") > pl.col("last_success")).fill_null(True)
    return unmended.join(last_successes, on="task", how="left").filter(is_last_word)


def _blocking(writes: pl.DataFrame, refused: pl.DataFrame) -> pl.DataFrame:
    """A write that succeeded, after which another write to the same thing was refused."""

    def by_id(calls: pl.DataFrame) -> pl.DataFrame:
        return calls.select("task", "step", "name", id=pl.col("input").str.extract_all(_AN_ID)).explode("id")

    last_refusals = by_id(refused).sort("step").unique(["task", "id"], keep="last")
    pairs = by_id(writes.filter(is_ok)).join(last_refusals, on=["task", "id"], suffix="_refused")
    return pairs.filter(pl.col("step") < pl.col("step_refused"), pl.col("name") != pl.col("name_refused"))


def _writes_against_reference(steps: Steps, calls: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Each write with `is_expected`, null in a task with no reference; and the tasks that did every write listed."""
    references = steps.shared(reference_actions).filter(pl.col("task").is_in(calls["task"].implode()))
    has_reference = pl.col("task").is_in(references["task"].implode())
    writes = calls.filter("is_write")
    compared = writes.filter(has_reference).select("step", "task", "name", "status", "input")
    compared = compared.with_columns(arguments=pl.Series(map(canonical, compared["input"]), dtype=pl.String))
    # An action that is listed with no arguments matches any.
    made = pl.concat([compared, compared.with_columns(arguments=pl.lit(None, pl.String))])
    action = ["task", "name", "arguments"]
    matches = made.join(references, on=action, how="semi", nulls_equal=True)
    names = [name for name in references["name"].unique().drop_nulls() if is_write(name, steps.settings.tools)]
    undone = references.filter(pl.col("name").is_in(names)).join(
        matches.filter(is_ok), on=action, how="anti", nulls_equal=True
    )
    is_expected = pl.when(has_reference).then(pl.col("step").is_in(matches["step"].implode()))
    return writes.with_columns(is_expected=is_expected), references.join(undone, on="task", how="anti")["task"]
