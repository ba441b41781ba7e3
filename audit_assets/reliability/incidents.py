"""The `incidents` table: runs of failures that a tool's or model's usual rate does not explain.

Failures with few successes between them form a burst. A burst is trimmed to its worst stretch, and kept if a
likelihood-ratio test tells it from the usual rate. Stretches with no real recovery between them are one incident.
The test does not weight calls: the usual rate comes from the same sample, and only what was seen is evidence.
"""

from datetime import timedelta

import polars as pl

from audit_assets.reliability.tables import INCIDENTS
from audit_assets.tables.expressions import ratio, seconds

_BASELINE_DAYS = 14
_FEWEST_FAILURES = 5
_FEWEST_SESSIONS = 3
_LEAST_ODDS_RATIO = 3
_LEAST_EVIDENCE = 11.0
"""A log-likelihood ratio. The tests show the false alarms and the misses that it gives."""
_FAILURES_THAT_RAISE_THE_BAR = 50
"""Every everyday failure is a chance of a false alarm, so beyond this many the bar rises with their logarithm."""
_SUCCESSES_THAT_END_A_BURST = (5, 20)
_QUIET_THAT_ENDS_A_BURST = (3, timedelta(minutes=30))
_SHORTEST_RECOVERY = timedelta(minutes=15)

_SUBJECT = ["kind", "name"]
_DAY = [*_SUBJECT, "date"]
_successes_within = pl.col("seen_so_far").last() - pl.col("seen_so_far").first()


def incidents(failed_calls: pl.LazyFrame, call_health: pl.LazyFrame) -> pl.DataFrame:
    """Over the whole lake, since an outage may last any time. Stretches are `first` and `last` rows of failures."""
    failed = failed_calls.filter("is_failure", pl.col("ts").is_not_null()).collect()
    if len(failed) < _FEWEST_FAILURES:
        return pl.DataFrame(schema=INCIDENTS.schema)
    days = _days(call_health)
    failures = _timeline(failed, days)
    found = _stretches(failures, days, known=None)
    if not found.is_empty():
        # One long outage would pass for the usual rate, and hide another beside it.
        found = _stretches(failures, days, known=_within(failures, found))
    return _describe(failures, _joined(failures, found))


def _days(call_health: pl.LazyFrame) -> pl.DataFrame:
    return (
        call_health.drop_nulls(["hour", "name"])
        .group_by(_DAY)
        .agg(
            pl.col("successes").sum(),
            pl.col("first_success_at").min(),
            seen=pl.col("observed_successes").sum(),
        )
        .sort(_DAY)
        .collect()
    )


def _timeline(failed_calls: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """Each subject's failures in order, with the count of all its successes up to each."""
    earlier = days.select(
        *_DAY,
        earlier=(pl.col("successes").cum_sum() - pl.col("successes")).over(_SUBJECT),
        seen_earlier=(pl.col("seen").cum_sum() - pl.col("seen")).over(_SUBJECT),
        later_success_at=pl.col("first_success_at").shift(-1).backward_fill().over(_SUBJECT),
    )
    return (
        failed_calls.join(earlier, on=_DAY)
        .sort(*_SUBJECT, "ts", "observed_successes_before", "event_id")
        .with_row_index("row")
        .with_columns(
            subject=pl.struct(_SUBJECT).rle_id(),
            successes_so_far=pl.col("earlier") + pl.col("successes_before"),
            seen_so_far=pl.col("seen_earlier") + pl.col("observed_successes_before"),
            next_success_at=pl.coalesce("next_success_at", "later_success_at"),
        )
    )


def _stretches(failures: pl.DataFrame, days: pl.DataFrame, known: pl.DataFrame | None) -> pl.DataFrame:
    """`known` is the failures of incidents already found, which are left out of the usual rate."""
    failures = failures.with_columns(is_usual=True if known is None else ~pl.col("row").is_in(known["row"].implode()))
    usual = days.join(failures.group_by(_DAY).agg(pl.col("is_usual").sum()), on=_DAY, how="left").select(
        *_DAY, "seen", failures=pl.col("is_usual").fill_null(0).cast(pl.Int64)
    )
    around = _totals_around(usual.select(*_DAY, since="date", until="date"), usual, _DAY)
    rates = around.select(*_DAY, usual_rate=(pl.col("all_failures") + 0.5) / (pl.sum_horizontal("^all_.*$") + 1))
    worst = _worst_stretches(_bursts(failures.join(rates, on=_DAY, maintain_order="left")))
    return _significant(_within(failures, worst), usual)


def _totals_around(spans: pl.DataFrame, usual: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Each span's subject's successes and usual failures, from some weeks before it to as many after."""
    margin = timedelta(days=_BASELINE_DAYS)
    return (
        spans.with_columns(near=pl.date_ranges(pl.col("since") - margin, pl.col("until") + margin))
        .explode("near")
        .join(usual.rename({"date": "near"}), on=[*_SUBJECT, "near"])
        .group_by(key)
        .agg(all_failures=pl.col("failures").sum(), all_successes=pl.col("seen").sum())
    )


def _bursts(failures: pl.DataFrame) -> pl.DataFrame:
    """The failures, numbered by burst. The more a tool usually fails, the fewer successes end one."""
    successes, quiet = pl.col("seen_so_far").diff(), pl.col("ts").diff()
    fewest, longest = _QUIET_THAT_ENDS_A_BURST
    enough = (0.5 / pl.col("usual_rate")).clip(*_SUCCESSES_THAT_END_A_BURST)
    opens = (pl.col("subject").diff() != 0) | (successes >= enough) | ((successes >= fewest) & (quiet >= longest))
    return failures.with_columns(burst=opens.fill_null(True).cum_sum(), gap=successes.fill_null(0)).filter(
        pl.len().over("burst") >= _FEWEST_FAILURES
    )


def _worst_stretches(failures: pl.DataFrame) -> pl.DataFrame:
    """Each burst, without the everyday failures that happen to lie beside it."""
    usual = pl.col("usual_rate").first().over("burst")
    least = _LEAST_ODDS_RATIO * usual / (1 + (_LEAST_ODDS_RATIO - 1) * usual)
    raised = pl.max_horizontal(least, (pl.len() / (pl.len() + _successes_within + 1)).over("burst"))
    # Each call scores the log of how much likelier it is at the raised rate. The best run of scores is the stretch.
    gain, loss = (raised / usual).log(), ((1 - raised) / (1 - usual)).log()
    before = pl.col("score") - pl.col("gain")
    return (
        failures.with_columns(gain=gain, step=gain + loss * pl.col("gap"))
        .with_columns(score=pl.col("step").cum_sum().over("burst"))
        .with_columns(low=before.cum_min().over("burst"))
        .with_columns(first=pl.when(before <= pl.col("low")).then("row").forward_fill().over("burst"))
        .group_by("burst")
        .agg(pl.col("first", "row").get((pl.col("score") - pl.col("low")).arg_max()))
        .select("first", last="row")
    )


def _significant(members: pl.DataFrame, usual: pl.DataFrame) -> pl.DataFrame:
    stretches = members.group_by("first", "last", *_SUBJECT).agg(
        since=pl.col("date").first(),
        until=pl.col("date").last(),
        failures=pl.len().cast(pl.Int64),
        successes=_successes_within,
        counted_as_usual=pl.col("is_usual").sum(),
        sessions=pl.col("session_id").n_unique(),
    )
    failures, successes = pl.col("failures"), pl.col("successes")
    other_failures = pl.col("all_failures") - pl.col("counted_as_usual")
    other_successes = pl.col("all_successes") - successes
    apart = _fit(failures, successes) + _fit(other_failures, other_successes)
    # One session's retries are not independent evidence, so only its first failure counts in full.
    evidence = (apart - _fit(failures + other_failures, successes + other_successes)) * pl.col("sessions") / failures
    around = _totals_around(stretches.select("first", *_SUBJECT, "since", "until"), usual, ["first"])
    return (
        stretches.join(around, on="first")
        .filter(
            failures >= _FEWEST_FAILURES,
            pl.col("sessions") >= _FEWEST_SESSIONS,
            failures * other_successes > _LEAST_ODDS_RATIO * successes * other_failures,
            evidence >= _LEAST_EVIDENCE + (other_failures / _FAILURES_THAT_RAISE_THE_BAR).clip(1).log(),
        )
        .select("first", "last", usual_failure_rate=ratio(other_failures, other_failures + other_successes))
        .sort("first")
    )


def _fit(failures: pl.Expr, successes: pl.Expr) -> pl.Expr:
    """The log-likelihood of some calls at their own failure rate."""
    calls = failures + successes
    return pl.sum_horizontal(pl.when(count > 0).then(count * (count / calls).log()) for count in (failures, successes))


def _joined(failures: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    """At high volume a partial outage has many runs of successes, none of them a recovery."""
    start, previous_end = failures[stretches["first"]], failures[stretches["last"]].shift()
    goes_on = (start["subject"] == previous_end["subject"]) & (start["ts"] - previous_end["ts"] < _SHORTEST_RECOVERY)
    return (
        stretches.group_by(incident=(~goes_on.fill_null(False)).cum_sum())
        .agg(pl.col("first").min(), pl.col("last").max(), pl.col("usual_failure_rate").first())
        .drop("incident")
    )


def _within(failures: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    rows = stretches.with_columns(row=pl.int_ranges("first", pl.col("last") + 1, dtype=pl.UInt32)).explode("row")
    return rows.join(failures, on="row", maintain_order="left")


def _describe(failures: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    return (
        _within(failures, stretches)
        .group_by("first")
        .agg(
            pl.col(*_DAY, "usual_failure_rate").first(),
            started_at=pl.col("ts").first(),
            ended_at=pl.col("next_success_at").last(),
            last_failure_at=pl.col("ts").last(),
            calls=pl.col("weight").sum() + pl.col("successes_so_far").last() - pl.col("successes_so_far").first(),
            failures=pl.col("weight").sum(),
            observed_failures=pl.len(),
            observed_sessions=pl.col("session_id").n_unique(),
            error_class=pl.col("error_class").mode().min(),
            example_session_id=pl.col("session_id").first(),
            agents=pl.col("agent").drop_nulls().unique().sort(),
        )
        .with_columns(duration_s=seconds(pl.col("ended_at") - pl.col("started_at")))
        .pipe(in_order)
    )


def in_order(found: pl.DataFrame) -> pl.DataFrame:
    return found.sort("started_at", *_SUBJECT)
