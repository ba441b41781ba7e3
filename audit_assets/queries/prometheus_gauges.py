"""The gauges about the agents. Rates are left to the query, as parts that add up."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from audit_assets.metrics.intervals import weighted_quantile
from audit_assets.queries.scope import Scope
from audit_assets.tables.expressions import is_kind, known_sum
from audit_assets.tables.vocabulary import Kind


class Gauges(NamedTuple):
    labels: list[str]
    values: dict[str, tuple[pl.Expr, str]]
    """By name, an aggregate of the rows that share the labels, and its meaning."""


class Figures(NamedTuple):
    read: Callable[[Scope], pl.LazyFrame]
    """Rows with a `date`."""
    gauges: Gauges
    is_of_one_day: bool = False
    """It needs every call, which for a longer period would be too much to read on each scrape."""


def _sums(table: str, labels: list[str], **sums: tuple[str, str]) -> Figures:
    columns = [column for column, _ in sums.values()]
    values = {name: (known_sum(column), meaning) for name, (column, meaning) in sums.items()}
    return Figures(
        lambda scope: scope.rows(table).select("date", *labels, *columns), Gauges(["period", *labels], values)
    )


def _calls(kind: Kind, label: str) -> tuple[Figures, Figures]:
    def health(scope: Scope) -> pl.LazyFrame:
        hours = scope.rows("call_health").filter(is_kind(kind)).rename({"name": label})
        return hours.group_by("date", "agent", label).agg(pl.col("calls", "successes", "failures").sum())

    def durations(scope: Scope) -> pl.LazyFrame:
        calls = scope.calls().filter(is_kind(kind))
        return calls.select("date", "agent", "duration_ms", "weight", pl.col("name").alias(label))

    labels, calls = ["period", "agent", label], f"{label.capitalize()} calls"
    counts = {
        f"{kind}s": (known_sum("calls"), f"{calls}, unfinished ones included."),
        f"succeeded_{kind}s": (known_sum("successes"), f"{calls} that succeeded."),
        f"failed_{kind}s": (known_sum("failures"), f"{calls} that failed."),
    }
    latencies = {
        f"{kind}_p{percent}_seconds": (
            weighted_quantile("duration_ms", percent / 100) / 1000,
            f"The duration that {percent}% of {label} calls do not exceed.",
        )
        for percent in (50, 95)
    }
    return Figures(health, Gauges(labels, counts)), Figures(durations, Gauges(labels, latencies), is_of_one_day=True)


def _cost(scope: Scope) -> pl.LazyFrame:
    return scope.rows("cost_attribution").filter(dimension="model").rename({"value": "model"})


_COST = {
    "cost_usd": "Cost of the priced calls. Fees for tools have no model.",
    "unpriced_calls": "Model calls missing from the cost.",
    "input_tokens": "All input, cache reads and writes included.",
    "cache_read_tokens": "Input read from the prompt cache.",
    "output_tokens": "All output, reasoning included.",
}

PERIOD_BOUNDS = Gauges(
    ["period"],
    {
        "period_start_timestamp_seconds": (pl.col("start").first(), "When the period's first day begins."),
        "period_end_timestamp_seconds": (pl.col("end").first(), "When the period's last day ends."),
    },
)

FIGURES = (
    *_calls(Kind.TOOL_CALL, "tool"),
    *_calls(Kind.LLM_CALL, "model"),
    _sums("error_distribution", ["agent", "kind", "error_class"], errors=("failures", "Failed calls, by class.")),
    _sums(
        "reliability",
        ["agent"],
        active_seconds=("active_s", "Active time."),
        mtbf_failures=("failures", "The failures that active time is divided by, for MTBF."),
    ),
    Figures(
        _cost,
        Gauges(["period", "agent", "model"], {name: (known_sum(name), meaning) for name, meaning in _COST.items()}),
    ),
    _sums("sessions", ["agent"], sessions=("weight", "Sessions that started.")),
    _sums(
        "support",
        ["agent"],
        tasks=("tasks", "Attempts at tasks that ended."),
        tasks_succeeded=("tasks_succeeded", "Tasks that succeeded."),
        tasks_failed=("tasks_failed", "Tasks that failed."),
        tasks_unknown=("tasks_unknown", "Tasks with no stated outcome."),
        handoffs=("handoffs", "Tasks handed to a person."),
    ),
)
