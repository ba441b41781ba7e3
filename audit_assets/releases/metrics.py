"""What the gate compares, how much worse each thing may get, and what each session adds to it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from audit_assets.config.compare import Compare
from audit_assets.errors import AuditError, unknown_name
from audit_assets.findings.tables import is_fault
from audit_assets.releases.pairing import FEWEST_UNITS, SESSION_KEY, Design, is_candidate
from audit_assets.support.metrics import LARGEST_K, chance_all_succeed
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import CALLS, NONE, Kind

Unit = Literal["share", "usd", "ms", "count", "number"]
UP, DOWN = 1, -1


Tables = Mapping[str, pl.DataFrame]
"""The rows of both sides, told apart by `is_candidate`, with the columns in `COLUMNS`."""
Key = tuple[str, str | None]
"""A metric and its subject."""
Readings = dict[Key, pl.DataFrame]
"""Rows of `value` and `trials`, with their `session` and its `is_candidate`, `unit` and `weight`."""
_Part = tuple[str, pl.DataFrame]

_OF_A_CALL = ("is_failure", "duration_ms", "is_cache_hit")
_AUDITED = (
    "audited_steps",
    "checked_calls",
    "redundant_calls",
    "logic_steps",
    "facts",
    "traced_facts",
    "checked_rules",
)
COLUMNS = {
    "sessions": ("agent", "weight", "tasks", "tasks_succeeded", "llm_calls", "cost_usd", "unpriced_calls"),
    "tasks": ("agent", "task_number", "task_id", "case_hash", "outcome", "steps", "active_s", "cost_usd"),
    "tool_calls": (*_OF_A_CALL, "tool"),
    "llm_calls": (*_OF_A_CALL, "is_aggregate", "input_tokens", "cache_read_tokens"),
    "events": ("seq", "kind", "layer", "name", "value"),
    "findings": ("rule",),
    "session_audits": _AUDITED,
}
# The first event shows that a session's events have not been pruned.
is_event_read = is_kind(Kind.MEASURE) | (pl.col("layer") == "planning") | (pl.col("seq") == 1)

_is_success, _is_known = pl.col("outcome") == "success", pl.col("outcome") != "unknown"
_ONE, _WHOLE = pl.lit(1), pl.lit(None, pl.String)
_BY_TOOL = (_WHOLE, pl.col("tool").fill_null(NONE))


@dataclass(frozen=True)
class Metric:
    label: str
    unit: Unit
    worse: int
    """The way that it goes when it gets worse."""
    tolerance: float | None
    """None for one that is shown and cannot fail the gate."""
    is_relative: bool = False
    """Its tolerance is a share of the baseline's figure."""

    @property
    def is_p95(self) -> bool:
        return self.unit == "ms"


def metrics(settings: Compare) -> dict[str, Metric]:
    """In the order of the report. Each is a ratio of two sums, or a p95."""
    s = settings
    return {
        "success_rate": Metric("Task success", "share", DOWN, s.max_success_drop),
        "held_out_success_rate": Metric("Held-out success", "share", DOWN, s.max_success_drop),
        "pass_k": Metric("pass^", "share", DOWN, s.max_success_drop),
        "unknown_rate": Metric("Unknown outcomes", "share", UP, s.max_unknown_rise),
        "tool_failure_rate": Metric("Tool failures", "share", UP, s.max_failure_rise),
        "llm_failure_rate": Metric("Model failures", "share", UP, s.max_failure_rise),
        "cost_per_success_usd": Metric("Cost per success", "usd", UP, s.max_cost_growth, is_relative=True),
        "cost_per_task_usd": Metric("Cost per task", "usd", UP, s.max_cost_growth, is_relative=True),
        "steps": Metric("Steps per task", "number", UP, s.max_steps_rise),
        "planning_steps": Metric("Planning steps", "number", UP, s.max_steps_rise),
        "task_p95_ms": Metric("Task p95", "ms", UP, s.max_p95_growth, is_relative=True),
        "llm_p95_ms": Metric("Model p95", "ms", UP, s.max_p95_growth, is_relative=True),
        "tool_p95_ms": Metric("Tool p95", "ms", UP, s.max_p95_growth, is_relative=True),
        "cache_hit_rate": Metric("Cache hits", "share", DOWN, s.max_cache_hit_fall, is_relative=True),
        "cache_read_share": Metric("Prompt cache", "share", DOWN, s.max_prompt_cache_fall, is_relative=True),
        "findings": Metric("Findings per session", "count", UP, s.max_findings_growth, is_relative=True),
        "redundancy": Metric("Redundancy", "share", UP, s.max_quality_drop),
        "logic_share": Metric("Logic faults", "share", UP, s.max_quality_drop),
        "traceability": Metric("Traceability", "share", DOWN, s.max_quality_drop),
        "measure": Metric("Measure", "number", DOWN, None, is_relative=True),
    }


def metric_for(name: str, subject: str | None, settings: Compare) -> Metric:
    """`subject` is a tool, a rule, a measure or the k of pass^k; None for the whole."""
    metric = metrics(settings)[name]
    if name == "measure" and (own := settings.measures.get(str(subject))):
        metric = replace(metric, worse=DOWN if own.better == "higher" else UP, tolerance=own.tolerance)
    if name in settings.ignore or f"{name}:{subject}" in settings.ignore:
        metric = replace(metric, tolerance=None)
    if subject is None:
        return metric
    return replace(metric, label=f"{metric.label}{'' if name == 'pass_k' else ': '}{subject}")


def require_known_metrics(settings: Compare) -> None:
    for entry in settings.ignore:
        if (name := entry.partition(":")[0]) not in metrics(settings):
            raise AuditError(f"In `compare.ignore`: {unknown_name('metric', name, metrics(settings))}")


def readings(tables: Tables, design: Design, held_out: Collection[str]) -> Readings:
    numbers = design.sessions.select(*SESSION_KEY, "session")
    rows = {name: table.join(numbers, on=SESSION_KEY, maintain_order="left") for name, table in tables.items()}
    parts = (
        *_outcomes(rows["tasks"], held_out),
        *(() if design.is_sampled else _pass_k(rows["tasks"], design.paired_tasks > 0)),
        *_cost(rows["sessions"], rows["tasks"]),
        *_steps(rows["tasks"], rows["events"]),
        *_calls(rows["tool_calls"], rows["llm_calls"]),
        *_audits(rows["session_audits"], rows["findings"].filter(is_fault)),
        _read("task_p95_ms", rows["tasks"].filter(pl.col("active_s") > 0), pl.col("active_s") * 1000),
        _read("measure", rows["events"].filter(is_kind(Kind.MEASURE)), "value", subject=pl.col("name").fill_null(NONE)),
    )
    found = defaultdict[Key, list[pl.DataFrame]](list)
    for metric, part in parts:
        for (subject,), own in part.partition_by("subject", as_dict=True, include_key=False).items():
            found[metric, subject].append(own)
    about = design.sessions.select("session", "is_candidate", "unit", "weight")
    unweighted = about.with_columns(weight=1.0)
    return {
        # A p95 needs the values in order, and sums of floats depend on it.
        key: pl.concat(own)
        .join(unweighted if key[0] == "pass_k" else about, on="session")
        .sort("value", "trials", "session")
        for key, own in found.items()
    }


def _read(
    metric: str, rows: pl.DataFrame, value: pl.Expr | str, trials: pl.Expr | str = _ONE, subject: pl.Expr = _WHOLE
) -> _Part:
    """A row whose value or trials are unknown gives no reading."""
    return metric, (
        rows.with_columns(subject=subject, value=value, trials=trials)
        .select("subject", "session", pl.col("value", "trials").cast(pl.Float64))
        .filter(pl.col("value").is_finite(), pl.col("trials").is_not_null())
    )


def _outcomes(tasks: pl.DataFrame, held_out: Collection[str]) -> Iterator[_Part]:
    known = tasks.filter(_is_known)
    yield _read("success_rate", known, _is_success)
    yield _read("held_out_success_rate", known.filter(pl.col("task").is_in(list(held_out))), _is_success)
    yield _read("unknown_rate", tasks, ~_is_known)


def _pass_k(tasks: pl.DataFrame, is_paired: bool) -> Iterator[_Part]:
    """A task's reading is filed under the first session that attempted it."""
    attempts = (
        tasks.filter(_is_known, pl.col("task").is_not_null())
        .group_by("is_candidate", "task")
        .agg(pl.col("session").min(), attempts=pl.len().cast(pl.Int64), successes=_is_success.sum().cast(pl.Int64))
    )
    for k in range(2, LARGEST_K + 1):
        enough = attempts.filter(pl.col("attempts") >= k)
        enough = enough.filter(pl.len().over("task") == 2) if is_paired else enough
        if enough["is_candidate"].n_unique() == 2 and enough["task"].n_unique() > 1:
            yield _read("pass_k", enough, chance_all_succeed(k), subject=pl.lit(str(k)))


def _cost(sessions: pl.DataFrame, tasks: pl.DataFrame) -> Iterator[_Part]:
    """On a side with any cost, a session that has none adds nothing per task. `verdicts` weighs what is unpriced."""
    priced = sessions.filter(pl.col("cost_usd").is_not_null().any().over("is_candidate"))
    cost = pl.col("cost_usd").fill_null(0)
    successful = sessions.filter(pl.col("tasks_succeeded") > 0)["is_candidate"]
    if min(successful.sum(), (~successful).sum()) >= FEWEST_UNITS:
        yield _read("cost_per_success_usd", tasks.filter(_is_known), "cost_usd", _is_success)
    # The luck in who succeeds can hide a rise in cost per success that is plain per task.
    yield _read("cost_per_task_usd", priced, cost, "tasks")


def _steps(tasks: pl.DataFrame, events: pl.DataFrame) -> Iterator[_Part]:
    is_planning = pl.col("layer").eq_missing("planning")
    planned = events.group_by("session").agg(
        planning=is_planning.sum(), calls=(is_planning & pl.col("kind").is_in(CALLS)).sum()
    )
    sessions = tasks.group_by("session").agg(pl.col("steps").sum(), tasks=pl.len()).join(planned, "session", "left")
    # Where no call is known to plan, a session whose events are pruned can still be counted.
    planning_calls = pl.col("calls") if planned["calls"].sum() else 0
    yield _read("steps", sessions, pl.col("steps") - planning_calls, "tasks")
    yield _read("planning_steps", sessions, "planning", "tasks")


def _calls(tools: pl.DataFrame, usage: pl.DataFrame) -> Iterator[_Part]:
    models = usage.filter(~pl.col("is_aggregate"))
    is_hit = pl.col("is_cache_hit").fill_null(False)
    for subject in _BY_TOOL:
        yield _read("tool_failure_rate", tools, "is_failure", subject=subject)
        yield _read("tool_p95_ms", tools, "duration_ms", subject=subject)
        yield _read("cache_hit_rate", tools.filter(_marks_hits(pl.col("tool"))), is_hit, subject=subject)
    yield _read("llm_failure_rate", models, "is_failure")
    yield _read("llm_p95_ms", models, "duration_ms")
    yield _read("cache_hit_rate", models.filter(_marks_hits()), is_hit)
    told = usage.filter(pl.col("cache_read_tokens").is_not_null().any().over(is_candidate))
    yield _read("cache_read_share", told, pl.col("cache_read_tokens").fill_null(0), "input_tokens")


def _marks_hits(*within: pl.Expr) -> pl.Expr:
    """Many logs mark only the hits. There, a side with no mark has had none, as when its cache is broken."""
    mark = pl.col("is_cache_hit")
    only_hits = mark.any() & mark.all()
    return mark.is_not_null().any().over(is_candidate, *within) | (only_hits.over(within) if within else only_hits)


def _audits(audits: pl.DataFrame, findings: pl.DataFrame) -> Iterator[_Part]:
    """A rule is counted over the sessions that it could check, and in the total only if it checked both sides."""
    found = findings.group_by("session", "rule").len()
    checks = (
        audits.select("session", "is_candidate", rule="checked_rules")
        .explode("rule")
        .filter(pl.col("rule").is_in(found["rule"].unique().implode()))
        .join(found, on=["session", "rule"], how="left")
        .with_columns(pl.col("len").fill_null(0))
    )
    totals = checks.filter(is_candidate.n_unique().over("rule") == 2).group_by("session").agg(pl.col("len").sum())
    yield _read("findings", audits.join(totals, on="session", how="left"), pl.col("len").fill_null(0))
    yield _read("findings", checks, "len", subject=pl.col("rule"))
    yield _read("redundancy", audits, "redundant_calls", "checked_calls")
    yield _read("logic_share", audits, "logic_steps", "audited_steps")
    yield _read("traceability", audits, "traced_facts", "facts")
