"""Model and tool calls as one frame."""

import polars as pl

from audit_assets.tables.vocabulary import Kind


def all_calls(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.LazyFrame:
    """Both tables, with `kind` and `name`, dated by the day each call happened. Aggregates are not calls."""
    models = llm_calls.filter(~pl.col("is_aggregate")).with_columns(kind=pl.lit(Kind.LLM_CALL.value), name="model")
    tools = tool_calls.with_columns(kind=pl.lit(Kind.TOOL_CALL.value), name="tool")
    return pl.concat([models, tools], how="diagonal").with_columns(date="call_date")
