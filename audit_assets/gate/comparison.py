"""Compares two sides' sessions, and decides."""

from collections.abc import Collection
from enum import StrEnum

import polars as pl

from audit_assets.config.compare import Compare
from audit_assets.gate.metrics import require_known_metrics
from audit_assets.gate.pairing import Design, design
from audit_assets.gate.readings import Tables, readings
from audit_assets.gate.regressions import worse_sessions
from audit_assets.gate.verdicts import Verdict, verdicts_on
from audit_assets.tables.expressions import ratio, weighted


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
