"""What the gate compares, and how much worse each thing may get."""

from dataclasses import dataclass, replace
from typing import Literal

from audit_assets.config.compare import Compare
from audit_assets.errors import AuditError, unknown_name

Unit = Literal["share", "usd", "ms", "count", "number"]
UP, DOWN = 1, -1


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
