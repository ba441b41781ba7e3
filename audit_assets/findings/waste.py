"""What each finding wasted. No dollar is charged twice, so the findings never add up to more than the bill.

Whole steps are charged first. Of what that leaves of each model call, the next charge is what it overpaid for lack of
caching, and the last is its cost of carrying useless results.
"""

import polars as pl

from audit_assets.findings.prompts import prompts, results
from audit_assets.findings.steps import Steps
from audit_assets.tables.expressions import is_failed, is_kind, known_sum, ratio
from audit_assets.tables.vocabulary import Kind

_usd = pl.col("usd")


def waste(steps: Steps, found: pl.DataFrame) -> pl.DataFrame:
    """`wasted_usd` and `unpriced_steps` for each finding. What several claim is charged to the first."""
    found = found.with_row_index("finding")
    whole = found.select("finding", step="wasted_steps").explode("step").drop_nulls()
    costs = _step_costs(steps.rows if len(whole) else steps.rows.clear())
    whole = whole.hstack(costs[whole["step"]]).with_columns(is_first=pl.col("step").is_first_distinct())
    charges = [whole.select("finding", _usd * pl.col("is_first"), pl.col("is_unpriced") & pl.col("is_first"))]
    if len(found) and len(steps.shared(prompts)):
        charges += _parts_of_prompts(steps, found, whole.filter("is_first"))
    totals = (
        pl.concat(charges).group_by("finding").agg(wasted_usd=known_sum("usd"), unpriced_steps=pl.sum("is_unpriced"))
    )
    each = found.select("finding").join(totals, on="finding", how="left", maintain_order="left")
    return each.select("wasted_usd", pl.col("unpriced_steps").fill_null(0))


def _parts_of_prompts(steps: Steps, found: pl.DataFrame, whole: pl.DataFrame) -> list[pl.DataFrame]:
    taken = whole.lazy().group_by(step="asked_by").agg(pl.sum("part"))
    left = (1 - pl.col("part").fill_null(0)).clip(lower_bound=0)
    overpaid = found.lazy().select("finding", "overpaid").explode("overpaid").drop_nulls().unnest("overpaid")
    calls = (
        steps.shared(prompts)
        .lazy()
        .join(taken, on="step", how="left", maintain_order="left")
        .join(overpaid.group_by("step").agg(_usd.sum()), on="step", how="left", maintain_order="left")
    )
    # What one token of the context's first prompt cost this call. Those of a later one have survived less trimming.
    carry = (
        ratio(pl.col("kept_usd") - _usd.fill_null(0), "kept").clip(lower_bound=0) * left * pl.col("survival")
    ).fill_null(0)
    later = (carry.cum_sum(reverse=True).over("context") - carry) / pl.col("survival")
    rates = calls.select(rate=pl.col("new_rate") * left + later.fill_nan(0)).with_row_index("call")

    claims = [
        whole.lazy().select("finding", "step", wasted_tokens=float("inf")),
        found.lazy().select("finding", "step", "wasted_tokens").drop_nulls(),
    ]
    upto = pl.min_horizontal("wasted_tokens", "tokens")
    carried = (
        pl.concat(claims)
        .join(steps.shared(results).lazy(), on="step", maintain_order="left")
        .with_columns(tokens=(upto - upto.cum_max().shift(fill_value=0).over("step")).clip(lower_bound=0))
        .join(rates, on="call")
        .select("finding", usd=pl.col("tokens") * pl.col("rate"), is_part=pl.col("wasted_tokens").is_finite())
        .select("finding", "usd", is_unpriced=_usd.is_null() & pl.col("is_part"))
    )
    overpaid = overpaid.join(taken, on="step", how="left").select("finding", _usd * left, is_unpriced=_usd.is_null())
    return pl.collect_all([overpaid, carried])


def _step_costs(rows: pl.DataFrame) -> pl.DataFrame:
    """A model call's cost passes, in equal shares, to the distinct tool calls that it led to.

    `part` is how much of the model call `asked_by` a step's `usd` takes in.
    """
    is_model, is_tool, cost = is_kind(Kind.LLM_CALL), is_kind(Kind.TOOL_CALL), pl.col("cost_usd")
    has_share = (
        is_tool & pl.col("asked_by").is_not_null() & pl.struct("asked_by", "name", "input_hash").is_first_distinct()
    )
    share = pl.when("has_share").then(cost.gather("asked_by") / pl.col("shares"))
    has_passed_on, lacks_price = is_model & (pl.col("shares") > 0), is_model & cost.is_null() & ~is_failed
    return (
        rows.select("step", "actor", "turn", "kind", "name", "status", "input_hash", "cost_usd")
        .with_columns(asked_by=pl.when(is_model).then("step").forward_fill().over("actor", "turn"))
        .with_columns(has_share=has_share)
        .with_columns(shares=pl.col("has_share").sum().over("asked_by"))
        .select(
            "asked_by",
            part=pl.when("has_share").then(1 / pl.col("shares")).otherwise(is_model & ~has_passed_on),
            usd=pl.when(has_passed_on).then(cost * 0).otherwise(pl.coalesce(cost + share, cost, share)),
            is_unpriced=pl.when("has_share")
            .then(lacks_price.gather("asked_by"))
            .otherwise(lacks_price & ~has_passed_on),
        )
    )
