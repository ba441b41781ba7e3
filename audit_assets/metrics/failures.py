"""The `failed_calls` table: all that incident detection needs of the calls, at a fraction of their size."""

import polars as pl

from audit_assets.metrics.calls import all_calls
from audit_assets.tables.expressions import is_failed, is_ok, is_rejected

_TIMELINE = ["date", "kind", "name"]


def failed_calls(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    return (
        all_calls(llm_calls, tool_calls)
        .filter(pl.col("ts").is_not_null(), is_ok | (is_failed & ~is_rejected))
        .select(*_TIMELINE, "ts", "event_id", "session_id", "seq", "agent", "status", "error_class", "weight")
        .collect()
        .sort("ts", "session_id", "seq")
        .with_columns(
            successes_before=(is_ok * pl.col("weight")).cum_sum().over(_TIMELINE),
            observed_successes_before=is_ok.cum_sum().over(_TIMELINE),
            next_success_at=pl.when(is_ok).then("ts").backward_fill().over(_TIMELINE),
        )
        .filter(is_failed)
    )
