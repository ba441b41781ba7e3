"""Compares two sides' sessions, and decides."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

import polars as pl

from audit_assets.config.compare import Compare
from audit_assets.releases.metrics import Readings, Tables, readings, require_known_metrics
from audit_assets.releases.pairing import Design, design, is_candidate
from audit_assets.releases.verdicts import Verdict, verdicts_on
from audit_assets.tables.expressions import ratio, weighted

SCHEMA = pl.Schema(
    dict.fromkeys(("metric", "subject", "label", "unit", "session_id", "task_id", "baseline_session_id"), pl.String())
    | dict.fromkeys(("baseline", "candidate"), pl.Float64())
)


def worse_sessions(judged: pl.DataFrame, readings: Readings, design: Design, unnamed: Collection[str]) -> pl.DataFrame:
    """For each metric that is worse or unclear, the sessions that fall furthest behind the baseline, worst first.

    Between paired sides, a task that succeeds less often is named whatever the verdict. `unnamed` are held-out tasks.
    """
    is_listed = pl.col("verdict").is_in([Verdict.WORSE, Verdict.UNCLEAR]) & (pl.col("metric") != "pass_k")
    is_listed |= (pl.col("metric") == "success_rate") & pl.col("tolerance").is_not_null() & (design.paired_tasks > 0)
    is_named = ~pl.col("task").str.split("\n").list.eval(pl.element().is_in(list(unnamed))).list.any().fill_null(False)
    sessions = design.sessions.filter(is_named).select(
        "session", "session_id", "task_id", task=pl.when(design.paired_tasks > 0).then("task")
    )
    listed = judged.filter(is_listed).sort(pl.col("verdict") != Verdict.WORSE, maintain_order=True)
    return pl.concat([SCHEMA.to_frame(), *(_behind(row, readings, sessions) for row in listed.to_dicts())])


def _behind(metric: dict[str, Any], readings: Readings, sessions: pl.DataFrame) -> pl.DataFrame:
    """A session is held to the baseline's attempts at its task, else to the baseline as a whole."""
    sign = 1 if metric["is_higher_worse"] else -1
    is_p95 = metric["unit"] == "ms"
    # A session that failed has a cost and no success to divide it by.
    is_whole = is_p95 or metric["unit"] == "usd"
    own = (
        readings[metric["metric"], metric["subject"]]
        .group_by("session", "is_candidate")
        .agg(
            value=pl.col("value").max() if is_p95 else pl.col("value").sum(),
            trials=pl.lit(1.0) if is_whole else pl.col("trials").sum(),
        )
        .join(sessions, on="session")
        .with_columns(figure=ratio("value", "trials"))
        .sort(pl.col("figure") * sign, "session", nulls_last=True)
    )
    of_task = (
        own.filter(~is_candidate)
        .group_by("task")
        .agg(baseline=ratio(pl.col("value").sum(), pl.col("trials").sum()), baseline_session_id=pl.first("session_id"))
    )
    task_figure = ratio(pl.col("value").sum(), pl.col("trials").sum()).over("task")
    has_task_slipped = pl.col("task").is_null() | ((task_figure - pl.col("baseline")) * sign > 1e-12)
    excess = (pl.col("figure") - pl.col("baseline")) * sign
    allowance = metric["tolerance"] * (pl.col("baseline").abs() if metric["is_relative"] else 1)
    return (
        own.filter(is_candidate)
        .join(of_task, on="task", how="left", maintain_order="left")
        .with_columns(pl.col("baseline").fill_null(metric["baseline"]))
        .filter(excess > allowance, has_task_slipped)
        .sort(-excess * pl.col("trials"), "session")
        .with_columns(pl.lit(metric[name], pl.String).alias(name) for name in ("metric", "subject", "label", "unit"))
        .rename({"figure": "candidate"})
        .select(SCHEMA.names())
    )


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TOO_LITTLE_DATA = "too_little_data"
    UNCLEAR = "unclear"
    """It would have passed, but a strict gate wants each metric settled."""


def comparison(
    tables: Tables, settings: Compare, may_pair: bool = True, held_out: Collection[str] = ()
) -> dict[str, pl.DataFrame]:
    """The sections `summary`, `metrics` and `worse_sessions`. `tasks` has been through `named_tasks`."""
    require_known_metrics(settings)
    chosen = design(tables["sessions"], tables["tasks"], may_pair)
    read = readings(tables, chosen, held_out)
    baseline, candidate = (_side(chosen, name) for name in ("baseline", "candidate"))
    judged = verdicts_on(
        read, (baseline["baseline_unpriced_share"] or 0, candidate["candidate_unpriced_share"] or 0), settings
    )
    verdicts = judged["verdict"].to_list()
    has_enough = min(baseline["baseline_sessions"] or 0, candidate["candidate_sessions"] or 0) >= settings.min_sessions
    # Many sessions may still be too few to judge by, if they repeat a few tasks or a few stand for most.
    is_judged = Verdict.TOO_FEW not in judged.filter(metric="success_rate")["verdict"].to_list() and any(
        verdict in verdicts for verdict in (Verdict.OK, Verdict.BETTER, Verdict.UNCLEAR)
    )
    passed = Result.PASSED if has_enough and is_judged else Result.TOO_LITTLE_DATA
    summary = {
        "result": Result.FAILED if Verdict.WORSE in verdicts else passed,
        **baseline,
        **candidate,
        "min_sessions": settings.min_sessions,
        "paired_tasks": chosen.paired_tasks,
        "is_sampled": chosen.is_sampled,
    }
    return {
        "summary": pl.DataFrame([summary]),
        "metrics": judged,
        "worse_sessions": worse_sessions(judged, read, chosen, held_out),
    }


def _side(chosen: Design, name: str) -> dict[str, float | None]:
    is_own = pl.col("is_candidate") == (name == "candidate")
    calls = pl.max_horizontal("llm_calls", "unpriced_calls")
    figures = chosen.sessions.filter(is_own).select(
        sessions=pl.len(),
        unpaired_sessions=len(chosen.left_out.filter(is_own)),
        unpriced_calls=pl.col("unpriced_calls").sum(),
        unpriced_share=ratio(weighted("unpriced_calls"), weighted(calls)),
    )
    return {f"{name}_{column}": value for column, value in figures.row(0, named=True).items()}
