"""What have people said, and how far do the automatic outcome and the judge agree with them?"""

import polars as pl

from audit_assets.lake.annotations import read_annotations
from audit_assets.lake.lake import Lake
from audit_assets.queries.aggregates import side_by_side
from audit_assets.queries.scope import Answer, Scope
from audit_assets.review.agreement import agreement, corrected_success
from audit_assets.review.labels import consensus, latest
from audit_assets.review.sampling import labelled_sample
from audit_assets.tables.expressions import ratio, weighted
from audit_assets.tables.labels import LABELS, REVIEW_SAMPLES
from audit_assets.tables.verdicts import JUDGE_KEY


def session_labels(lake: Lake, session_id: str) -> pl.DataFrame:
    """The rows of `labels` that stand: those on the whole session, and then those on its steps."""
    own = read_annotations(lake.store, LABELS).filter(session_id=session_id)
    return latest(own).sort("seq", "recorded_at")


def labels(scope: Scope, with_replaced: bool = False) -> pl.DataFrame:
    """Those on the scope's sessions, the latest first."""
    every = read_annotations(scope.lake.store, LABELS)
    rows = (every if with_replaced else latest(every)).reverse()
    if scope == Scope(scope.lake):
        return rows
    return rows.lazy().join(scope.rows("sessions"), on="session_id", how="semi", maintain_order="left").collect()


def calibration(scope: Scope) -> Answer:
    """From the random samples alone. The rates are of the sessions that those were drawn from."""
    sessions = scope.rows("sessions").select("date", "agent", "session_id", "outcome", "weight").collect()
    said = consensus(read_annotations(scope.lake.store, LABELS))
    samples = read_annotations(scope.lake.store, REVIEW_SAMPLES)
    population, sample = labelled_sample(sessions, samples, said)
    drawn, labelled = (sessions.join(rows, on="session_id", how="semi") for rows in (samples, said))
    outcome = pl.col("outcome")
    totals = population.select(
        first_day=pl.col("date").min(),
        last_day=pl.col("date").max(),
        sessions=pl.lit(sessions["weight"].sum(), pl.Float64),
        covered_sessions=pl.col("weight").sum(),
        unknown_outcomes=weighted(outcome == "unknown"),
        success_rate=ratio(weighted(outcome == "success"), weighted(outcome != "unknown")),
        drawn=len(drawn),
        unlabelled=len(drawn.join(said, on="session_id", how="anti")),
        counted=len(sample),
        undecided=len(sample.filter(label="unknown")),
        labelled_outside=len(labelled.join(drawn, on="session_id", how="anti")),
    )
    return {
        "summary": side_by_side(totals, corrected_success(population, sample)),
        "agreement": agreement(_graded(scope, sample), *JUDGE_KEY, "criterion", "grader"),
    }


def _graded(scope: Scope, sample: pl.DataFrame) -> pl.DataFrame:
    """A row for each session and grader. Each criterion of the judge's is a grader, whose pass stands for success."""
    says_success = pl.when(pl.col("outcome") != "unknown").then(pl.col("outcome") == "success")
    automatic = sample.select("label", "weight", grader=pl.lit("outcome"), says_success=says_success)
    verdicts = scope.rows("verdicts").filter(pl.col("verdict") != "unknown").drop("weight").collect()
    judged = sample.join(verdicts, on="session_id").select(
        "label", "weight", "criterion", *JUDGE_KEY, grader=pl.lit("judge"), says_success=pl.col("verdict") == "pass"
    )
    return pl.concat([automatic, judged], how="diagonal")
