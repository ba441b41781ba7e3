from typing import Annotated

import polars as pl
from msgspec import Meta

from audit_assets.rules.rule import Rule, SeverityName, call_in_words, reply_in_words
from audit_assets.rules.steps import Steps
from audit_assets.rules.terms import terms
from audit_assets.tables.expressions import is_ok, is_transient

_QUERY_KEY = r'"(?:query|q|question|keywords?|search\w*|text|prompt)": ?"((?:[^"\\]|\\.)*)"'


class Loop(Rule, frozen=True):
    """The same call, or cycle of calls, made three times or more in one turn with no new result.

    A query in other words that gets the same result counts as the same call. Polling that goes on to get a new result
    is no loop, nor are retries after a timeout or an outage. Results are compared whole, so one that has the time or a
    request id in it is always new.
    """

    needs = "tool calls with their results"
    advice = "Tell the model when a call repeats an earlier one, and give it a way to stop or to ask."
    layer = "planning"

    severity: SeverityName = "high"
    min_calls: Annotated[int, Meta(ge=2)] = 3

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.tool_calls.drop_nulls("result")["session"]

    def find(self, steps: Steps) -> pl.DataFrame:
        calls = steps.tool_calls.filter(~is_transient).with_columns(
            turn=pl.struct("actor", "turn").hash(), same_result=pl.struct("actor", "turn", "name", "result").hash()
        )
        is_repeated = pl.col("result").is_not_null() & (pl.len().over("same_result") >= self.min_calls)
        suspects = calls.filter(pl.col("turn").is_in(calls.filter(is_repeated)["turn"].implode()))
        return self._loops(suspects.sort("turn", "step")) if len(suspects) else pl.DataFrame()

    def _loops(self, calls: pl.DataFrame) -> pl.DataFrame:
        # A stretch begins with a call that brought something new, and goes on while nothing does.
        is_new = pl.col("attempt").is_first_distinct() | pl.col("result").is_null()
        calls = (
            calls.with_columns(attempt=pl.struct("same_result", _as_first_worded(calls)).hash())
            .with_columns(is_new=is_new, stretch=is_new.cum_sum(), related_step=pl.col("step").first().over("attempt"))
            .with_columns(times=(~pl.col("is_new")).cum_sum().over("stretch", "attempt") + 1)
        )
        repeats = calls.filter(~pl.col("is_new"))
        progress = calls.filter("is_new", is_ok).select("turn", "call", stretch=pl.col("stretch") - 1)
        polled = repeats.filter(is_ok).join(progress, on=["turn", "call", "stretch"], how="semi")["stretch"]
        loops = (
            repeats.filter(~pl.col("stretch").is_in(polled.implode()))
            .group_by("stretch")
            .agg(
                pl.col("step", "related_step").filter(pl.col("times") == self.min_calls).first(),
                pl.col("times").max(),
                wasted_steps="step",
                cycle=pl.col("attempt").n_unique(),
            )
            .drop_nulls("step")
        )
        cycle = pl.when(pl.col("cycle") > 1).then(pl.format(", in a cycle of {} calls", "cycle")).otherwise(pl.lit(""))
        return loops.join(calls.drop("times", "related_step"), on="step").with_columns(
            evidence=pl.format("{} got the same result {} times{}: {}", call_in_words, "times", cycle, reply_in_words)
        )


def _as_first_worded(calls: pl.DataFrame) -> pl.Series:
    """Each call's `call`, or for a query that rewords the one before it, that of the first wording."""
    arguments = pl.col("input")
    query = pl.when(arguments.str.starts_with("{")).then(arguments.str.extract(_QUERY_KEY)).otherwise(arguments)
    now, before = pl.col("terms"), pl.col("terms_before")
    shared = now.list.set_intersection(before).list.len()
    is_about_another = now.list.set_symmetric_difference(before).list.join(" ").str.contains(r"\d.* .*\d")
    rewords = (3 * shared >= pl.min_horizontal(now.list.len(), before.list.len())) & (shared > 0) & ~is_about_another
    return (
        calls.with_columns(terms=terms(pl.when(~pl.col("is_write"), arguments.str.contains(r"\s|\p{Han}")).then(query)))
        .with_columns(terms_before=now.shift().over("same_result"))
        .with_columns(pl.when(~rewords.fill_null(False)).then("call").alias("call"))
        .select(pl.col("call").forward_fill().over("same_result"))
        .to_series()
    )
