"""Which sessions should a person read?"""

from datetime import timedelta

import polars as pl

from audit_assets.lake.annotations import read_annotations
from audit_assets.queries.scope import Scope
from audit_assets.review.labels import consensus
from audit_assets.review.odd_paths import most_varied, odd_paths
from audit_assets.review.sampling import draw
from audit_assets.tables.labels import LABELS, REVIEW_SAMPLES
from audit_assets.tables.vocabulary import Category, Severity

_WEEK = timedelta(7)
_BASELINE = timedelta(28)
_POLICY = [Category.SAFETY.value, Category.CONTRACT.value]


def review_week(scope: Scope) -> Scope:
    """The scope's last seven days, unless it names its first."""
    last = scope.rows("sessions").select(pl.col("date").max()).collect().item()
    if last is None or scope.since != Scope.since:
        return scope
    return Scope(scope.lake, last - _WEEK + timedelta(1), last, scope.agent)


def review_queue(scope: Scope, odd: int = 3, with_policy: bool = False) -> pl.DataFrame:
    """A row for each session and way it was picked: `picked_as` is `odd_path`, `policy` or `random`.

    `reasons` says why. `label` is what people make of the session, and null while it waits for one.
    """
    picks = {"odd_path": _odd(scope, odd)}
    picks |= {"policy": _policy_hits(scope)} if with_policy else {}
    picks |= {"random": _drawn(scope)}
    picked = pl.concat(
        rows.select("session_id", picked_as=pl.lit(way), reasons="reasons") for way, rows in picks.items()
    )
    sessions = scope.rows("sessions").select("session_id", "date", "started_at", "agent", "outcome", "cost_usd")
    said = consensus(read_annotations(scope.lake.store, LABELS))
    return (
        picked.lazy()
        .join(sessions, on="session_id", maintain_order="left")
        .join(said.lazy(), on="session_id", how="left", maintain_order="left")
        .collect()
    )


def random_sample(scope: Scope, size: int) -> pl.DataFrame:
    """The rows to record in `review_samples`. The same sessions give the same sample, and a larger one extends it."""
    sessions = scope.rows("sessions")
    days = sessions.select(since=pl.col("date").min(), until=pl.col("date").max(), agent=pl.lit(scope.agent, pl.String))
    return days.collect().join(draw(sessions, size), how="cross", maintain_order="right")


def _odd(scope: Scope, count: int) -> pl.DataFrame:
    """What is usual is learnt from the scope and the four weeks before it."""
    since = max(scope.since, Scope.since + _BASELINE) - _BASELINE
    days = [day for day in scope.lake.manifest.of("sessions") if since <= day <= scope.until]
    kinds = scope.lake.scan("tasks", days).group_by("session_id").agg(pl.col("task_kind").sort_by("task_number").last())
    successes = (
        Scope(scope.lake, since, scope.until, scope.agent)
        .rows("sessions")
        .filter(outcome="success")
        .select("session_id", "date", "agent", "weight")
        .join(kinds, on="session_id", how="left")
        .collect()
    )
    confidences = scope.lake.scan("events", days).drop_nulls("confidence")
    odd = odd_paths(successes, scope.lake.scan("tool_calls", days), confidences)
    in_scope = successes.filter(pl.col("date") >= scope.since)
    return most_varied(odd.join(in_scope, on="session_id", how="semi", maintain_order="left"), count)


def _policy_hits(scope: Scope) -> pl.DataFrame:
    """The worst first, with each rule's first finding in the session."""
    gravity = pl.col("severity").cast(pl.Enum(Severity)).to_physical()
    reason = pl.concat_str(
        pl.format("{} ({}) at step {}", "rule", "severity", "seq"), "evidence", separator=": ", ignore_nulls=True
    )
    return (
        scope.rows("findings")
        .filter(pl.col("category").is_in(_POLICY))
        .sort(gravity, "seq", "rule", descending=[True, False, False])
        .unique(["session_id", "rule"], keep="first", maintain_order=True)
        .group_by("session_id")
        .agg(reasons=reason, gravity=gravity.max())
        .sort("gravity", "session_id", descending=[True, False])
        .collect()
    )


def _drawn(scope: Scope) -> pl.DataFrame:
    """In the order of their lots, which is that of every sample."""
    samples = read_annotations(scope.lake.store, REVIEW_SAMPLES)
    in_order = samples.sort("sample_rate", "place").unique("session_id", keep="first", maintain_order=True)
    return in_order.with_columns(reasons=pl.lit(["Drawn at random."]))
