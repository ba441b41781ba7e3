"""The `failed_calls` table: all that incident detection needs of the calls, at a fraction of their size."""

import polars as pl

from audit_assets.metrics.calls import all_calls
from audit_assets.tables.expressions import is_failed, is_ok, is_rejected
from audit_assets.tables.metrics import FAILED_CALLS

_TIMELINE = ["date", "kind", "name"]
_ORDER = ["ts", "session_id", "seq"]


def failed_calls(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    calls = all_calls(llm_calls, tool_calls).filter(pl.col("ts").is_not_null(), is_ok | (is_failed & ~is_rejected))
    failures = (
        calls.filter(is_failed)
        .select(*_TIMELINE, *_ORDER, "event_id", "agent", "status", "error_class", "weight")
        .collect()
    )
    if failures.is_empty():
        return pl.DataFrame(schema=FAILED_CALLS.schema)
    # A kind at a time, and without the other columns, since every success has to be sorted.
    places = pl.concat(_among_successes(calls.filter(kind=kind)) for kind in failures["kind"].unique())
    return failures.join(places, on=["session_id", "seq"]).sort(_ORDER)


def _among_successes(calls: pl.LazyFrame) -> pl.DataFrame:
    timeline, succeeded = ("date", "name"), pl.col("succeeded")
    return (
        calls.select("date", pl.col("name").cast(pl.Categorical), *_ORDER, "weight", succeeded=is_ok)
        .collect()
        .sort(_ORDER)
        .select(
            *("session_id", "seq", "succeeded"),
            successes_before=(succeeded * pl.col("weight")).cum_sum().over(timeline),
            observed_successes_before=succeeded.cum_sum().over(timeline),
            next_success_at=pl.when(succeeded).then("ts").backward_fill().over(timeline),
        )
        .filter(~succeeded)
    )
