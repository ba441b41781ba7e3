"""What every check on the feed is given, and what it gives back."""

from dataclasses import dataclass

import polars as pl

from audit_assets.config import Settings
from audit_assets.tables.vocabulary import NONE

HISTORY_DAYS = 28

agent = pl.col("agent").fill_null(NONE)


@dataclass(frozen=True)
class Evidence:
    days: pl.DataFrame
    """The days to judge, as rows of `calendar.Day`."""
    health: pl.DataFrame
    """`feed_health`, of those days and of the ones that they look back on."""
    fields: pl.DataFrame
    """`field_counts`, likewise."""
    files: pl.DataFrame
    """`source_files`, of those days."""
    settings: Settings

    @property
    def own_health(self) -> pl.DataFrame:
        return self.health.join(self.days, on="date", how="semi")


def verdicts(
    rows: pl.DataFrame,
    *,
    observed: pl.Expr,
    expected: pl.Expr | float,
    found: pl.Expr,
    advice: str,
    skipped: pl.Expr,
    comparison: pl.Expr | str = "<=",
    subject: pl.Expr = agent,
) -> pl.DataFrame:
    """One result for each row. `skipped` is the reason not to judge it, else null. An unknown value never passes."""
    value, limit, sign = pl.col("observed"), pl.col("expected"), pl.col("comparison")
    holds = pl.when(sign == "<=").then(value <= limit).when(sign == ">=").then(value >= limit).otherwise(value == limit)
    is_skipped = pl.col("skipped").is_not_null()
    return rows.with_columns(
        subject=subject,
        observed=observed.cast(pl.Float64),
        comparison=pl.lit(comparison) if isinstance(comparison, str) else comparison,
        expected=expected,
        found=found,
        skipped=skipped,
    ).select(
        "date",
        "subject",
        "observed",
        "comparison",
        limit.cast(pl.Float64),
        status=pl.when(is_skipped)
        .then(pl.lit("skipped"))
        .when(holds)
        .then(pl.lit("passed"))
        .otherwise(pl.lit("failed")),
        detail=pl.when(is_skipped).then("skipped").when(holds).then("found").otherwise(pl.col("found") + f"; {advice}"),
    )


def because(reason: str, condition: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(pl.lit(reason))


def utc(moment: str) -> pl.Expr:
    return pl.col(moment).dt.strftime("%F %R UTC")
