"""Why did the bill change, and whose calls changed it?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple

import polars as pl

from audit_assets.errors import AuditError
from audit_assets.lake.conditions import TAG, is_met, month_named, month_of, value_of
from audit_assets.query.scope import Scope
from audit_assets.tables.expressions import ratio, tag_pairs, tokens, weighted
from audit_assets.tables.vocabulary import NONE

CAUSES = ("volume", "model_mix", "tokens_per_call", "caching", "tier", "price", "paid_tools")
WEEK = 7

Days = tuple[date, date]

_MOST_UNPRICED_SHIFT = 0.05
# A month may begin or end with a long weekend, in which nobody calls.
_QUIET = timedelta(3)
_DIGITS = 12
_MOST_TAGS, _MOST_NAMED = 20, 4
_WHOSE = ("agent", "agent_version", "user_id", "tags")
_INPUTS = ("input", "cache_read", "cache_write", "cache_write_1h")
_UNITS = (*_INPUTS, "output", "call")
_MEASURES = ("calls", "input_tokens", "output_tokens", "cache_read_share", "main_model", "main_tier")
_DRIVER = pl.Schema(
    {
        **dict.fromkeys(("dimension", "value", "new_version"), pl.String),
        **dict.fromkeys(("previous_cost_usd", "cost_usd", "change_usd", "share_of_change"), pl.Float64),
        **{f"{cause}_usd": pl.Float64 for cause in CAUSES},
        **{
            f"{when}{name}": pl.String if name.startswith("main") else pl.Float64
            for name in _MEASURES
            for when in ("previous_", "")
        },
    }
)


class Change(NamedTuple):
    split: pl.DataFrame
    """One row, with both periods and each cause's dollars."""
    drivers: pl.DataFrame
    reason: str = ""
    """Why there are no rows."""


def period_named(text: str) -> Days:
    """A month, or two days with `..` between them."""
    first, dots, last = text.partition("..")
    try:
        days = (date.fromisoformat(first), date.fromisoformat(last)) if dots else month_named(text)
    except (ValueError, AuditError):
        raise AuditError(f"'{text}' is not a period. Write it as YYYY-MM, or YYYY-MM-DD..YYYY-MM-DD.") from None
    if days[1] < days[0]:
        raise AuditError(f"The period '{text}' ends before it begins. Swap its days.")
    return days


def recent(scope: Scope, today: date, days: int = date.max.toordinal()) -> Days | None:
    """The scope's last whole days, up to the lake's last dated call."""
    billed = scope.lake.manifest.of("cost_attribution")
    lakes = replace(scope, since=date.min, until=today).period() or (date.max, date.min)
    called = [day for day, built in billed.items() if built.rows and lakes[0] <= day <= lakes[1]]
    first = max(scope.since, min(called, default=date.max))
    last = min(scope.until, max(called, default=date.min), today - timedelta(1))
    return (last - timedelta(min(days - 1, (last - first).days)), last) if first <= last else None


def compared(scope: Scope, today: date, against: Days | None = None) -> tuple[Scope, Scope] | None:
    """The scope, or with no start its last week, and then the period to hold it against.

    That is the month before a month, and otherwise the same weekdays before.
    """
    has_start = scope.since != date.min
    whole = recent(Scope(scope.lake), today)
    period = recent(scope, today) if has_start else recent(scope, today, WEEK)
    if not (whole and period):
        return None
    first, last = period
    if against:
        before = against
    elif has_start and (scope.since, scope.until) == month_of(scope.since):
        first, before = scope.since, month_of(scope.since - timedelta(1))
        if scope.until < today and last + _QUIET >= scope.until:
            last = scope.until
        else:
            before = before[0], min(before[1], before[0] + (last - first))
        if before[0] + _QUIET < whole[0]:
            return None
    else:
        back = timedelta(weeks=(last - first).days // WEEK + 1)
        # Of a lake under two weeks old, the days that it has twice.
        first = first if has_start else max(first, whole[0] + back)
        if first > last or first - back < whole[0]:
            return None
        before = first - back, last - back
    return replace(scope, since=first, until=last), replace(scope, since=before[0], until=before[1])


def are_priced_alike(periods: Sequence[Scope]) -> bool:
    """Calls that move to a model with no price would pass for a fall in the bill."""
    share = ratio(pl.sum("unpriced_calls"), pl.sum("llm_calls"))
    shares = pl.concat(period.bills.select(share=share) for period in periods).collect()
    return bool(shares.select((pl.max("share") - pl.min("share")).fill_null(0) <= _MOST_UNPRICED_SHIFT).item())


def change(scope: Scope, today: date, against: Days | None = None) -> Change:
    nothing = pl.DataFrame(schema={"since": pl.Date, "until": pl.Date}), pl.DataFrame(schema=_DRIVER)
    periods, whole = compared(scope, today, against), recent(Scope(scope.lake), today)
    if not (periods and whole):
        lacking = "The lake does not cover the period before this one. To choose another, use `--against`."
        return Change(*nothing, lacking if whole and scope.is_bounded and recent(scope, today) else "")
    if periods[1].until < whole[0] or periods[1].since > whole[1]:
        return Change(*nothing, f"There is nothing to compare with: the calls are from {whole[0]} to {whole[1]}.")
    if not are_priced_alike(periods):
        return Change(*nothing, "The change in the bill is unknown, because the share of unpriced calls has changed.")
    after, before = map(_usage, periods)
    if after.is_empty() and before.is_empty():
        return Change(*nothing)
    row: dict[str, object] = {}
    for prefix, period, used in zip(("", "previous_"), periods, (after, before), strict=True):
        row |= {f"{prefix}since": period.since, f"{prefix}until": period.until}
        row[f"{prefix}cost_usd"] = float(used["cost_usd"].sum())
        row[f"{prefix}unpriced_calls"] = period.bills.select(pl.sum("unpriced_calls")).collect().item()
    return Change(pl.DataFrame([row | split(before, after)]), drivers(before, after))


def _usage(scope: Scope) -> pl.DataFrame:
    return usage(scope.rows("llm_calls"), scope.rows("tool_calls"))


def usage(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.DataFrame:
    """The priced calls by owner, model and tier, with the quantity and the cost of each billed unit."""
    is_flat, is_long = pl.col("input_cost_usd").is_null(), tokens("cache_write_1h") * 2 > tokens("cache_write")
    quantities = {
        "input": (tokens("input") - tokens("cache_read") - tokens("cache_write")).clip(0),
        "cache_read": tokens("cache_read"),
        "cache_write": tokens("cache_write") * ~is_long,
        "cache_write_1h": tokens("cache_write") * is_long,
        "output": tokens("output"),
    }
    costs = {unit: pl.col(f"{unit}_cost_usd") for unit in ("input", "cache_read", "output")}
    costs |= {
        "cache_write": pl.col("cache_write_cost_usd") * ~is_long,
        "cache_write_1h": pl.col("cache_write_cost_usd") * is_long,
    }
    # Fees for built-in tools are no price of a token, so they count as a cost for each call.
    costs["call"] = pl.col("cost_usd") - pl.sum_horizontal(costs.values())
    quantities = {unit: quantity * ~is_flat for unit, quantity in quantities.items()}
    quantities["call"] = is_flat | (pl.col("builtin_tool_cost_usd").fill_null(0) > 0)
    options = pl.concat_str("service_tier", "speed", "region", separator=" ", ignore_nulls=True)
    models = (
        llm_calls.drop_nulls("cost_usd")
        .group_by(*_WHOSE, pl.col("model").fill_null(NONE), tier=options.replace(["", "default"], "standard"))
        .agg(
            weighted("cost_usd"),
            calls=pl.sum("weight"),
            **{f"{unit}_quantity": weighted(quantities[unit]).fill_null(0) for unit in _UNITS},
            **{f"{unit}_cost": weighted(costs[unit]).fill_null(0) for unit in _UNITS},
        )
    )
    tools = tool_calls.drop_nulls("cost_usd").group_by(_WHOSE).agg(weighted("cost_usd"))
    return pl.concat([models, tools], how="diagonal").collect()


def split(before: pl.DataFrame, after: pl.DataFrame) -> dict[str, float]:
    """The change in cost by cause, from two results of `usage`. The parts add up to the whole.

    Cost is calls x each model's share of them x its tokens per call x each kind's share of the input x each tier's
    share of that x the price. The factors are changed one at a time, in that order.
    """
    calls, calls_after = (float(each["calls"].sum()) for each in (before, after))
    fees, fees_after = (float(each.filter(pl.col("model").is_null())["cost_usd"].sum()) for each in (before, after))
    causes = dict.fromkeys(CAUSES, 0.0) | {"paid_tools": fees_after - fees}
    if not (calls and calls_after):
        causes["volume"] = float(after["cost_usd"].sum()) - float(before["cost_usd"].sum()) - causes["paid_tools"]
        return _rounded(causes, before, after)
    cells = _factors(before).join(_factors(after), on=["model", "tier", "unit"], how="full", coalesce=True)

    def of(name: str, *group: str) -> tuple[pl.Expr, pl.Expr]:
        """A factor before and after. A cell that one period lacks takes it from others of its group."""
        return pl.col(name).max().over(group), pl.col(f"{name}_right").max().over(group)

    def or_other(old: pl.Expr, new: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """What has no value in one period has not changed."""
        return pl.coalesce(old, new, 0), pl.coalesce(new, old, 0)

    def tier_share(name: str) -> pl.Expr:
        return pl.when(pl.col(name).count().over("model", "unit") > 0).then(pl.col(name).fill_null(0))

    share, share_after = of("share", "model")
    size, size_after = of("per_call", "model", "unit")
    # A model that is new is taken to have had the old mean of tokens per call.
    usual = (pl.col("share") * pl.col("per_call") * pl.col("is_first")).sum().over("unit")
    size = size.fill_null(pl.when(pl.col("unit") != "call").then(usual))
    factors = [
        (pl.lit(calls), pl.lit(calls_after)),
        (share.fill_null(0), share_after.fill_null(0)),
        or_other(size, size_after),
        or_other(*of("kind_share", "model", "unit")),
        or_other(tier_share("tier_share"), tier_share("tier_share_right")),
        or_other(pl.col("price"), pl.col("price_right")),
    ]
    old, new = (cells.with_columns(it[side].alias(str(n)) for n, it in enumerate(factors)) for side in (0, 1))
    names = [str(n) for n in range(len(factors))]
    steps = [
        float(reduce(mul, ((new if name in names[:changed] else old)[name] for name in names)).sum())
        for changed in range(len(names) + 1)
    ]
    causes |= {cause: end - start for cause, (start, end) in zip(CAUSES, pairwise(steps), strict=False)}
    return _rounded(causes, before, after)


def _rounded(causes: dict[str, float], *periods: pl.DataFrame) -> dict[str, float]:
    """To the digits of the bill. Sums in parallel differ in their last bits, which is all that a part of 0 has."""
    whole_digits = len(f"{max(float(each['cost_usd'].sum()) for each in periods):.0f}")
    return {f"{cause}_usd": round(dollars, _DIGITS - whole_digits) + 0.0 for cause, dollars in causes.items()}


def _factors(used: pl.DataFrame) -> pl.DataFrame:
    totals = used.drop_nulls("model").group_by("model", "tier").agg(pl.col(pl.Float64).sum())
    cells = pl.concat(
        totals.select("model", "tier", "calls", unit=pl.lit(unit), quantity=f"{unit}_quantity", cost=f"{unit}_cost")
        for unit in _UNITS
    ).with_columns(is_input=pl.col("unit").is_in(_INPUTS))
    calls, of_unit = (pl.sum(name).over("model", "unit") for name in ("calls", "quantity"))
    of_side = pl.when("is_input").then(pl.sum("quantity").over("model", "is_input")).otherwise(of_unit)
    return cells.select(
        *("model", "tier", "unit"),
        is_first=pl.col("model").is_first_distinct().over("unit"),
        share=calls / pl.sum("calls").over("unit"),
        per_call=of_side / calls,
        kind_share=ratio(of_unit, of_side),
        tier_share=ratio("quantity", of_unit),
        price=ratio("cost", "quantity"),
    )


def drivers(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """The agent whose cost moved most with the bill, and any user or tag that is behind at least half of the change.

    A tag that is on every call is behind all of any change, so a group must have more of the change than of the bill.
    """
    both = pl.concat([before.with_columns(previous="cost_usd"), after.with_columns(now="cost_usd")], how="diagonal")
    moved = float(both["now"].sum()) - float(both["previous"].sum())
    if not round(moved, 9):
        return pl.DataFrame(schema=_DRIVER)
    share = (pl.sum("now") - pl.sum("previous")) / moved
    stands_out = pl.col("share").clip(upper_bound=1) - pl.col("had") / (both["previous"].sum() or 1)
    leaders = pl.concat(
        both.group_by(value=value_of(name))
        .agg(dimension=pl.lit(name), share=share.round(9), had=pl.sum("previous"))
        # Calls that merely gained a name have changed nothing.
        .filter(~((pl.col("value") == NONE) & (pl.col("share") < -0.5)).any())
        .sort(-pl.col("share"), "value")
        .head(1)
        for name in _dimensions(both)
    )
    is_agent = pl.col("dimension") == "agent"
    named = leaders.filter(pl.col("value") != NONE, is_agent | ((pl.col("share") >= 0.5) & (stands_out > 0.1)))
    chosen = named.sort(~is_agent, -stands_out, "dimension").head(_MOST_NAMED).select("dimension", "value")
    return pl.DataFrame([_driver(before, after, name, value, moved) for name, value in chosen.iter_rows()], _DRIVER)


def _dimensions(both: pl.DataFrame) -> Iterator[str]:
    yield from ("agent", "user")
    costs = both.group_by("tags").agg(pl.sum("cost_usd"))
    keys = costs.with_row_index("row").join(tag_pairs(costs["tags"]), on="row").group_by("key").agg(pl.sum("cost_usd"))
    yield from TAG + keys.sort(-pl.col("cost_usd").round(9), "key")["key"].head(_MOST_TAGS)


def _driver(before: pl.DataFrame, after: pl.DataFrame, dimension: str, value: str, moved: float) -> dict[str, Any]:
    before, after = (each.filter(is_met([(dimension, value)])) for each in (before, after))
    old, new = _measured(before), _measured(after)
    is_new_version = dimension == "agent" and old["version"] and old["version"] != new["version"]
    difference = new["cost_usd"] - old["cost_usd"]
    return {
        **{"dimension": dimension, "value": value, "new_version": new["version"] if is_new_version else None},
        **{"change_usd": difference, "share_of_change": difference / moved},
        **split(before, after),
        **{f"previous_{name}": old[name] for name in ("cost_usd", *_MEASURES)},
        **{name: new[name] for name in ("cost_usd", *_MEASURES)},
    }


def _measured(used: pl.DataFrame) -> dict[str, Any]:
    """Tokens are for each call, and what is `main` has the most calls."""
    inputs = pl.sum_horizontal(f"{unit}_quantity" for unit in _INPUTS).sum()
    ranked = {
        label: used.group_by(name).agg(pl.sum("calls")).sort(-pl.col("calls"), name)[name].first()
        for label, name in (("version", "agent_version"), ("main_model", "model"), ("main_tier", "tier"))
    }
    totals = used.select(
        pl.sum("cost_usd", "calls"),
        input_tokens=ratio(inputs, pl.sum("calls")),
        output_tokens=ratio(pl.sum("output_quantity"), pl.sum("calls")),
        cache_read_share=ratio(pl.sum("cache_read_quantity"), inputs),
    )
    return ranked | totals.row(0, named=True)
