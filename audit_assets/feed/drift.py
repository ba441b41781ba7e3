"""Fields that appear, vanish or change type, against the week before."""

import polars as pl

from audit_assets.feed.fields import RARE, WHOLE
from audit_assets.feed.verdicts import Evidence, agent, because, verdicts

BASELINE_DAYS = 7

_USUAL = 0.9
_FEWEST_SAMPLES = 10
_GROUP = ["agent", "source", "name"]
_ADVICE = "see whether the producer or the tool was changed on purpose"


def field_drift(evidence: Evidence) -> pl.DataFrame:
    """A failure for each field that changed, and one result for each agent that has none."""
    counts = evidence.fields.with_columns(agent, pl.col("name").fill_null("(unnamed)"))
    is_whole = pl.col("field") == WHOLE
    objects = counts.filter(is_whole, pl.col("type") == "object").select("date", *_GROUP, trials="present")
    fields = counts.group_by("date", *_GROUP, "field").agg(pl.col("present").sum())
    presence = _shares(evidence.days, fields.filter(~is_whole), objects, _GROUP, "field")
    typed = counts.filter(pl.col("source") != "event")
    types = _shares(evidence.days, typed, fields.rename({"present": "trials"}), [*_GROUP, "field"], "type")

    changes = _changes(presence, types)
    compared = pl.concat(rows.select("date", "agent") for rows in (presence, types)).unique()
    unchanged = (
        evidence.own_health.select("date", agent)
        .join(changes, on=["date", "agent"], how="anti")
        .join(compared.with_columns(changed=0), on=["date", "agent"], how="left")
    )
    failures = verdicts(
        changes,
        subject=pl.format("{}: {}", "agent", "path"),
        observed=pl.col("share"),
        comparison="=",
        expected=pl.col("usual_share"),
        found=pl.format("{} {}", "change", "where"),
        advice=_ADVICE,
        skipped=pl.lit(None, pl.String),
    )
    rest = verdicts(
        unchanged,
        observed=pl.col("changed"),
        comparison="=",
        expected=0,
        found=pl.lit("no field changed"),
        advice=_ADVICE,
        skipped=because(
            f"under {_FEWEST_SAMPLES} like events, on the day or in the week before", pl.col("changed").is_null()
        ),
    )
    return pl.concat([failures, rest])


def _shares(days: pl.DataFrame, counts: pl.DataFrame, trials: pl.DataFrame, by: list[str], trait: str) -> pl.DataFrame:
    """For each day and each value of `trait`, the `share` of the trials that have it, and its `usual_share` before."""
    key = ["judged", *by, trait]
    windows = days.select(judged="date", date=pl.date_ranges(pl.col("date") - pl.duration(days=BASELINE_DAYS), "date"))
    windows = windows.explode("date")
    daily = (
        windows.join(trials, on="date")
        .join(windows.join(counts, on="date").select(key).unique(), on=["judged", *by])
        .join(counts.select("date", *by, trait, "present"), on=["date", *by, trait], how="left")
    )
    is_before = pl.col("date") < pl.col("judged")
    # The day of a release has some of each shape. In the baseline, it would hide the change from the next day too.
    is_mixed = (pl.col("present") / pl.col("trials")).is_between(RARE, _USUAL, closed="left").fill_null(False)
    is_release = is_mixed & pl.col("date").eq_missing(pl.when(is_before).then("date").max().over(key))

    def share(is_on_side: pl.Expr) -> pl.Expr:
        present, tried = (pl.col(name).filter(is_on_side).sum() for name in ("present", "trials"))
        return pl.when(tried >= _FEWEST_SAMPLES).then(present / tried)

    shares = daily.filter(~is_release).group_by(key).agg(share=share(~is_before), usual_share=share(is_before))
    return shares.drop_nulls().rename({"judged": "date"})


def _changes(presence: pl.DataFrame, types: pl.DataFrame) -> pl.DataFrame:
    """One row for each field that changed, however many kinds of event carry it."""
    share, usual = pl.col("share"), pl.col("usual_share")
    has_come, has_gone = (share >= _USUAL) & (usual < RARE), (share < RARE) & (usual >= _USUAL)
    moved = presence.filter(has_come | has_gone).with_columns(
        change=pl.when(has_come).then(pl.lit("appeared in")).otherwise(pl.lit("vanished from"))
    )
    was, now = (pl.col("type").sort_by(side, "type").last().over("date", *_GROUP, "field") for side in (usual, share))
    retyped = types.with_columns(change=pl.format("changed from {} to {} in", was, now)).filter(has_come | has_gone)
    is_result = pl.col("source") == "tool_result"
    path = (
        pl.when(is_result)
        .then(pl.format("{}.{}", "name", "field"))
        .when(pl.col("source") == "attributes")
        .then("attributes." + pl.col("field"))
        .otherwise("field")
    )
    alike = (
        pl.col("name").filter(pl.col("change") == pl.col("change").first()).unique(maintain_order=True).str.join(", ")
    )
    return (
        pl.concat([moved, retyped], how="diagonal")
        .sort("change", "name", "type")
        .group_by("date", "agent", path=path)
        .agg(
            pl.col("change", "share", "usual_share").first(),
            where=alike + pl.when(is_result.first()).then(pl.lit(" results")).otherwise(pl.lit(" events")),
        )
    )
