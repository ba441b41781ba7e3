"""Decides whether a figure that no step supplied follows from figures that were."""

import polars as pl

# How many of the figures before a claim are tried as its operands. The bound keeps the work linear.
_RECENT = 12
_value, _known = pl.col("value"), pl.col("known")


def computed(facts: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """The `claim` of each such fact: a rounding, a change of unit prefix, or one operation on what came before."""
    figures = facts.filter(fact_kind="figure")
    # Half a unit of the last place stated.
    unsupplied = figures.filter(pl.col("source_step").is_null()).select(
        "claim", "session", "step", "key", "value", "scale", slack=0.5001 * 10.0 ** -pl.col("decimals")
    )
    if unsupplied.is_empty():
        return unsupplied["claim"]
    numbers = known.drop_nulls("value").filter(pl.col("session").is_in(unsupplied["session"].implode()))
    found = pl.concat([_rounded(unsupplied, numbers), _worked_out(unsupplied, figures, numbers)])
    # What has been worked out once may be said again.
    first = (
        unsupplied.filter(pl.col("claim").is_in(found.implode()))
        .group_by("session", "key")
        .agg(first=pl.col("claim").min())
    )
    return unsupplied.join(first, on=["session", "key"]).filter(pl.col("claim") >= pl.col("first"))["claim"]


def _rounded(claims: pl.DataFrame, numbers: pl.DataFrame) -> pl.Series:
    """As stated, and with its `%` or `million` multiplied out. `1,200` may be anything from 1,150."""
    zeros = _value.cast(pl.Int64).cast(pl.String).str.extract(r"^[0-9]{2}[0-9]*?(0*)$").str.len_bytes().fill_null(0)
    claims = claims.with_columns(
        pl.when(pl.col("slack") > 0.5).then(0.5 * 10.0**zeros).otherwise("slack").alias("slack")
    )
    scaled = claims.filter(pl.col("scale") != 1).with_columns(pl.col("value", "slack") * pl.col("scale"))
    return _found_among(pl.concat([claims, scaled]), numbers)


def _found_among(wanted: pl.DataFrame, numbers: pl.DataFrame) -> pl.Series:
    given = numbers.select("session", known="value", given_at="step").sort("known")
    nearest = wanted.sort("value").join_asof(
        given, left_on="value", right_on="known", by="session", strategy="nearest", check_sortedness=False
    )
    return nearest.filter((_known - _value).abs() <= pl.col("slack"), pl.col("given_at") <= pl.col("step"))["claim"]


def _worked_out(claims: pl.DataFrame, figures: pl.DataFrame, numbers: pl.DataFrame) -> pl.Series:
    operands = _operands(claims, figures, numbers)
    a, b = pl.col("a"), pl.col("b")
    pairs = operands.join(operands.select("claim", b="a", b_place="place", b_total="total"), on="claim")
    results = (a + b, a - b, a * b, a / b, a / b * 100, (a - b).abs() / b * 100, a * b / 100, a * (1 - b / 100))
    is_pair = pl.any_horizontal(_is_near(result) for result in results) & (pl.col("place") != pl.col("b_place"))
    # Running totals, so that the difference of two is the sum of a run of figures, such as the lines of a bill.
    is_sum = _is_near(pl.col("total") - pl.col("b_total") + b)
    is_multiple = pl.any_horizontal(_is_near(a * times) for times in range(2, 7))
    return pairs.lazy().filter(is_pair | is_sum | is_multiple).select("claim").collect().to_series()


def _is_near(result: pl.Expr) -> pl.Expr:
    return (result - _value).abs() <= pl.col("slack")


def _operands(claims: pl.DataFrame, figures: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """For each claim, as `a`: the figures that the agent stated around it, and the last that it was given."""
    stated = figures.select("session", "claim", a="value").with_row_index("place")
    given = numbers.sort("step", "value").select("session", "step", a="value").with_row_index("place", len(stated))
    near_stated = claims.join(stated.select("claim", own="place"), on="claim")
    near_given = claims.sort("step").join_asof(given.select("step", own="place"), on="step").drop_nulls("own")
    own = pl.col("own").cast(pl.Int64)
    windows = (
        (near_stated, stated, pl.int_ranges(own - _RECENT, own)),
        (near_given, given, pl.int_ranges(own - _RECENT + 1, own + 1)),
    )
    return pl.concat(
        anchors.select("claim", "session", "value", "slack", place=places)
        .explode("place")
        .join(
            among.select("session", "a", pl.col("place").cast(pl.Int64), total=pl.col("a").cum_sum().over("session")),
            on=["session", "place"],
        )
        for anchors, among, places in windows
    )
