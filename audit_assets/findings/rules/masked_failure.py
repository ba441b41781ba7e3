import polars as pl

from audit_assets.common.claims import ADMITS_FAILURE, CLAIMS_A_WRITE, CLAIMS_SUCCESS, COURTESY
from audit_assets.findings.effects import runs_shell
from audit_assets.findings.rule import Rule, SeverityName, call_in_words, quoted, reply_in_words, was_run
from audit_assets.findings.steps import Steps
from audit_assets.tables.expressions import is_failed, is_kind, is_ok
from audit_assets.tables.vocabulary import Kind

_RUNS_TESTS = r"(?i)(?:pytest|unittest|jest|vitest|rspec|tox|(?:run|go|cargo|npm|pnpm|yarn|mix|make|mvn) tests?)\b"
_CLAIMS_A_PASS = r"(?i)\btests? (?:are |is |now |all )*(?:pass|green)|测试(?:全部|都|已)*通过"
_has_failed = is_failed & was_run
_is_reported_success = (pl.col("outcome") == "success") & (pl.col("outcome_source") == "event")


class MaskedFailure(Rule, frozen=True):
    """A tool's last call failed, or a default was used in its place, yet the task is reported as a success.

    The report is the task's own end event, or an answer that claims success and admits nothing, when the turn's last
    call or last write failed. A reward is a grader's word, not the agent's, and does not count. A call that a
    person declined did not fail. A command may exit non-zero and have done its job, so the only one that counts is a
    test run that the answer says passed. A failover, in which a call made under the fallback event worked, is no
    default, and mends the failure before it.
    """

    layer = "output"
    needs = "tool calls, and the task's reported outcome or its answer"
    advice = "Pass the failure on: report the task as failed or partial, and tell the user what is missing."

    severity: SeverityName = "high"

    def can_check(self, steps: Steps) -> pl.Series:
        return pl.concat([steps.sessions_with(pl.col("outcome_source") == "event"), steps.answers["session"]])

    def find(self, steps: Steps) -> pl.DataFrame:
        is_default = is_kind(Kind.FALLBACK) | (is_kind(Kind.TOOL_CALL) & pl.col("is_fallback"))
        is_last_try = pl.struct("task", "name").is_last_distinct()
        is_settled = pl.col("step").is_in(_failed_over(steps).implode())
        unmended = steps.tool_calls.filter(_is_reported_success, is_last_try, _has_failed, ~runs_shell, ~is_settled)
        defaults = steps.rows.filter(_is_reported_success, is_default, ~is_settled).join(
            unmended, on="task", how="anti"
        )
        in_words = pl.col("name").fill_null("a tool")
        return pl.concat(
            [
                unmended.select(
                    "step",
                    evidence=pl.format(
                        "{} failed ({}), yet the task is reported as a success", call_in_words, reply_in_words
                    ),
                ),
                defaults.select(
                    "step",
                    evidence=pl.format("A fallback was used ({}), yet the task is reported as a success", in_words),
                ),
                _claimed_after_failure(steps).filter(~is_settled),
            ]
        )


def _failed_over(steps: Steps) -> pl.Series:
    """The steps of the fallbacks that a call served, and of the task's earlier failures of what they stood in for."""
    if (fallbacks := steps.of_kind(Kind.FALLBACK)).is_empty():
        return fallbacks["step"]
    worked = steps.rows.select("parent_id", is_served=is_kind(Kind.TOOL_CALL, Kind.LLM_CALL) & is_ok).filter(
        "is_served"
    )
    served = fallbacks.join(worked, left_on="event_id", right_on="parent_id", how="semi")
    last = served.group_by("task", "name").agg(served_at=pl.col("step").max())
    mended = steps.failed_tool_calls.join(last, on=["task", "name"]).filter(pl.col("step") < pl.col("served_at"))
    return pl.concat([served["step"], mended["step"]])


def _claimed_after_failure(steps: Steps) -> pl.DataFrame:
    # A look or a note after a failed write does not mend it.
    is_last_write = pl.struct("actor", "turn", "is_write").is_last_distinct() & pl.col("is_write")
    calls = steps.tool_calls.filter(pl.col("actor").is_in(steps.failed_tool_calls["actor"].implode()))
    # After a write that worked, a claim of success is about that, whatever came of a later look.
    has_written = (pl.col("is_write") & ~is_failed).any().over("actor", "turn")
    is_last_call = pl.struct("actor", "turn").is_last_distinct() & ~has_written
    last_calls = calls.filter(is_last_call | is_last_write, _has_failed)
    if last_calls.is_empty():
        return pl.DataFrame(schema={"step": pl.UInt32, "evidence": pl.String})
    answers = steps.answers.select("actor", "turn", "answer", answered_at="step").unique(["actor", "turn"], keep="last")
    answer = pl.col("answer")
    claims_success = answer.str.contains(CLAIMS_SUCCESS) | (pl.col("is_write") & answer.str.contains(CLAIMS_A_WRITE))
    claims_a_pass = pl.col("input").str.contains(_RUNS_TESTS) & answer.str.contains(_CLAIMS_A_PASS)
    claims_success = pl.when(runs_shell).then(claims_a_pass).otherwise(claims_success)
    return (
        last_calls.join(answers, on=["actor", "turn"], nulls_equal=True)
        .filter(pl.col("answered_at") > pl.col("step"), claims_success)
        .filter(~answer.str.replace_all(COURTESY, "").str.contains(ADMITS_FAILURE))
        .select(
            "step",
            evidence=pl.format("{} failed ({}), yet the answer is: {}", call_in_words, reply_in_words, quoted(answer)),
        )
    )
