"""The shares of records, calls and spans that the audit could not use in full."""

import polars as pl

from audit_assets.feed.verdicts import Evidence, because, verdicts
from audit_assets.tables.expressions import ratio


def quarantined_share(evidence: Evidence) -> pl.DataFrame:
    worst = pl.col("source_file").sort_by("quarantined", "source_file").last()
    days = evidence.files.group_by("date").agg(pl.col("records", "quarantined").sum(), worst=worst)
    return verdicts(
        days,
        subject=pl.lit(None, pl.String),
        observed=ratio("quarantined", "records"),
        expected=evidence.settings.feed.max_quarantined_share,
        found=pl.format(
            "{} of {} records could not be read{}", "quarantined", "records", _most("in", "worst", "quarantined")
        ),
        advice="see the reasons in `quarantine`",
        skipped=because("no records", pl.col("records") == 0),
    )


def unpriced_share(evidence: Evidence) -> pl.DataFrame:
    most = _most("to", "unpriced_model", "unpriced_calls")
    return verdicts(
        evidence.own_health,
        observed=ratio("unpriced_calls", "llm_calls"),
        expected=evidence.settings.feed.max_unpriced_share,
        found=pl.format("{} of {} model calls have no price{}", "unpriced_calls", "llm_calls", most),
        advice="have the log state the model and its tokens, or if it does, add a price",
        skipped=because("no model calls", pl.col("llm_calls") == 0),
    )


def orphaned_share(evidence: Evidence) -> pl.DataFrame:
    return verdicts(
        evidence.own_health,
        observed=ratio("orphaned_spans", "child_spans"),
        expected=evidence.settings.feed.max_orphaned_share,
        found=pl.format("{} of {} spans name a parent that the lake lacks", "orphaned_spans", "child_spans"),
        advice="look for a missing file, or an exporter that drops spans",
        skipped=because("no span names a parent", pl.col("child_spans") == 0),
    )


def unfinished_share(evidence: Evidence) -> pl.DataFrame:
    return verdicts(
        evidence.own_health,
        observed=ratio("unfinished_calls", "calls"),
        expected=evidence.settings.feed.max_unfinished_share,
        found=pl.format("{} of {} calls have a start and no end", "unfinished_calls", "calls"),
        advice="look for crashes, or a log that was cut short",
        skipped=because("no calls", pl.col("calls") == 0),
    )


def _most(preposition: str, culprit: str, count: str) -> pl.Expr:
    return pl.when(pl.col(count) > 0).then(f", most {preposition} " + pl.col(culprit)).fill_null("")
