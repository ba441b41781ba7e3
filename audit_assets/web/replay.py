"""What shape did one session have? These take its events, without their text."""

from typing import Any, cast

import polars as pl

from audit_assets.config import Settings
from audit_assets.findings.catalog import catalog
from audit_assets.findings.rules.context_pressure import ContextPressure, with_windows
from audit_assets.tables.expressions import is_kind, known_sum, ratio, seconds
from audit_assets.tables.vocabulary import Kind

_LONGEST_PAUSE_S = 30
_WRAPPERS = (Kind.CHAIN, Kind.AGENT, Kind.OTHER)
# A tool may run a subagent's model calls, and a model call may have spans of its own for HTTP.
_MOST_TELLING_FIRST = (*dict.fromkeys([Kind.LLM_CALL, *(kind for kind in Kind if kind not in _WRAPPERS)]), *_WRAPPERS)
_SUMMED = ("input_tokens", "output_tokens", "cost_usd", "unpriced_calls")


def as_tree(events: pl.DataFrame) -> pl.DataFrame:
    """Each event after its parent, with its `depth`, and the tokens and cost of its `branch`: itself and all below."""
    ids, parents = events["event_id"].to_list(), events["parent_id"].to_list()
    places = {event_id: place for place, event_id in enumerate(ids)}
    children: dict[int | None, list[int]] = {}
    for place, parent in enumerate(parents):
        children.setdefault(places.get(parent), []).append(place)
    depths: dict[int, int] = {}
    ends: dict[int, int] = {}
    # Events whose parents form a ring have no root, so each event is tried as one in the end.
    for root in (*children.get(None, ()), *range(len(ids))):
        waiting = [(root, 0, False)]
        while waiting:
            place, depth, is_done = waiting.pop()
            if is_done:
                ends[place] = len(depths)
            elif place not in depths:
                depths[place] = depth
                waiting += [
                    (place, depth, True),
                    *((child, depth + 1, False) for child in children.get(place, [])[::-1]),
                ]
    last = pl.Series([ends[place] - 1 for place in depths], dtype=pl.Int64)
    return events[list(depths)].with_columns(
        *(_of_branch(name, last) for name in _SUMMED),
        depth=pl.Series(list(depths.values()), dtype=pl.Int64),
    )


def _of_branch(name: str, last: pl.Series) -> pl.Expr:
    """A branch is a run of rows, so its sum is a difference of running sums."""

    def summed(values: pl.Expr) -> pl.Expr:
        return values.cum_sum().gather(last) - values.cum_sum() + values

    own = pl.col(name)
    return pl.when(summed(own.is_not_null().cast(pl.Int64)) > 0).then(summed(own.fill_null(0))).alias(f"branch_{name}")


def on_time_axis(events: pl.DataFrame) -> pl.DataFrame:
    """With `offset_s` from the first of them, and as shares of their whole time, `start_share` and `length_share`."""
    length = pl.col("duration_ms") / 1000
    start = seconds(pl.col("ts") - pl.col("ts").min())
    # A session may be resumed days later, which would leave every step a dot.
    idle = (start - (start + length.fill_null(0)).cum_max().shift()).fill_null(0)
    skipped = (idle - _LONGEST_PAUSE_S).clip(0).cum_sum()
    events = events.with_row_index("row").sort("ts", nulls_last=True).with_columns(offset_s=start, skipped=skipped)
    offset = pl.col("offset_s") - pl.col("skipped")
    whole = (offset + length.fill_null(0)).max()
    placed = events.with_columns(start_share=ratio(offset, whole), length_share=ratio(length, whole))
    return placed.sort("row").drop("row", "skipped")


def time_by_kind(events: pl.DataFrame) -> pl.DataFrame:
    """A row for each kind of step that took time. Each moment counts once, for the most telling kind then running."""
    took = pl.col("duration_ms") / 1000
    # Steps with a duration and no time are taken to follow one another.
    start = pl.coalesce(seconds(pl.col("ts") - pl.min("ts")), -took.cum_sum())
    timed = events.filter(took > 0).select("kind", start=start, end=start + took).sort("start")
    kinds = [kind for kind in _MOST_TELLING_FIRST if kind in timed["kind"]]
    uncovered_from = pl.max_horizontal("start", pl.col("end").cum_max().shift())
    covered_s = [
        timed.filter(is_kind(*kinds[:number])).select((pl.col("end") - uncovered_from).clip(0).sum()).item()
        for number in range(1, len(kinds) + 1)
    ]
    return (
        pl.DataFrame([list(map(str, kinds)), covered_s], {"kind": pl.String, "own_s": pl.Float64}, orient="col")
        .with_columns(pl.col("own_s").diff().fill_null(pl.col("own_s")).round(6))
        .filter(pl.col("own_s") > 0)
        .with_columns(share=ratio("own_s", pl.col("own_s").sum()))
        .sort(-pl.col("own_s"), "kind")
    )


def context_growth(events: pl.DataFrame, settings: Settings, most: int) -> pl.DataFrame:
    """The events with a context's size, and their `window`. Of more than `most`, the largest of each stretch."""
    sized = events.filter(pl.col("context_tokens").is_not_null(), ~pl.col("is_aggregate").fill_null(False))
    stretch = pl.int_range(pl.len()) * most // pl.len()
    kept = sized.sort("seq").filter(pl.col("context_tokens").rank("ordinal", descending=True).over(stretch) == 1)
    [entry] = (entry for entry in catalog(settings) if isinstance(entry.default, ContextPressure))
    rule = entry.by_agent.get(str(events["agent"].first()), entry.default)
    return with_windows(kept, settings, cast(ContextPressure, rule).windows)


def fullest_context(growth: pl.DataFrame) -> dict[str, Any] | None:
    """The step whose context took the largest `share` of its window, else the one with the largest context."""
    shares = growth.with_columns(share=ratio("context_tokens", "window"))
    return next(iter(shares.sort("share", "context_tokens", descending=True, nulls_last=True).head(1).to_dicts()), None)


def turns(events: pl.DataFrame) -> pl.DataFrame:
    return events.group_by("turn").agg(
        known_sum("cost_usd"),
        pl.col("unpriced_calls").sum(),
        pl.min("seq"),
        span_s=seconds(pl.max("ended_at") - pl.min("ts")),
    )
