"""The `incidents` table: runs of failures that a tool's or model's usual rate does not explain.

Failures with few successes between them form a burst. A burst is trimmed to its worst stretch, and kept if a
likelihood-ratio test tells it from the usual rate. Bursts with no real recovery between them are one incident.
Calls are not weighted here: the usual rate comes from the same sample, and only what was seen is evidence.
"""

from datetime import timedelta

import polars as pl

from audit_assets.metrics.calls import all_calls
from audit_assets.tables.expressions import is_failed, is_ok, is_rejected, ratio, seconds, weighted
from audit_assets.tables.metrics import INCIDENTS

BASELINE_DAYS = 14
DAYS_FOLLOWED = 3
"""How long after the day it began an incident's end is looked for."""

_FEWEST_FAILURES = 5
_FEWEST_SESSIONS = 3
_LEAST_EVIDENCE = 11.0
"""A log-likelihood ratio. The tests show the false alarms and the misses that it gives."""
_SUCCESSES_THAT_END_A_BURST = 20
_QUIET_THAT_ENDS_A_BURST = (3, timedelta(minutes=30))
_SHORTEST_RECOVERY = timedelta(minutes=15)

_SUBJECT = ["kind", "name"]
_failed = pl.col("failed")


def incidents(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame, call_health: pl.LazyFrame) -> pl.DataFrame:
    calls = (
        all_calls(llm_calls, tool_calls)
        .filter(pl.col("ts").is_not_null(), pl.col("name").is_not_null(), is_ok | (is_failed & ~is_rejected))
        .select("date", *_SUBJECT, "ts", "session_id", "seq", "agent", "error_class", "weight", failed=is_failed)
        .collect()
        .filter(_failed.sum().over(_SUBJECT) >= _FEWEST_FAILURES)
    )
    if calls.is_empty():
        return pl.DataFrame(schema=INCIDENTS.schema)
    calls = (
        calls.join(_baselines(call_health, calls["date"].unique()), on=["date", *_SUBJECT])
        .sort(*_SUBJECT, "ts", "session_id", "seq")
        .with_row_index("row")
        .with_columns(subject=pl.struct(_SUBJECT).rle_id(), successes_so_far=(~_failed).cum_sum())
        .with_columns(next_ts=pl.col("ts").shift(-1).over("subject"))
    )
    bursts = _significant(calls, _worst_stretches(_bursts(calls)))
    return _describe(calls, _joined(calls, bursts))


def _baselines(call_health: pl.LazyFrame, days: pl.Series) -> pl.DataFrame:
    """Each subject's calls and failures on each day and in the weeks before it."""
    failures = pl.col("observed_failures") - pl.col("observed_rejections")
    age = (pl.col("date") - pl.col("earlier")).dt.total_days()
    return (
        call_health.drop_nulls("hour")
        .group_by(*_SUBJECT, earlier="date")
        .agg(failures=failures.sum(), calls=(failures + pl.col("observed_successes")).sum())
        .join(days.to_frame().lazy(), how="cross")
        .filter(age.is_between(0, BASELINE_DAYS))
        .group_by("date", *_SUBJECT)
        .agg(usual_failures=pl.col("failures").sum(), usual_calls=pl.col("calls").sum())
        .with_columns(usual_rate=(pl.col("usual_failures") + 0.5) / (pl.col("usual_calls") + 1))
        .collect()
    )


def _bursts(calls: pl.DataFrame) -> pl.DataFrame:
    """The failures, numbered by burst. The more a tool usually fails, the fewer successes end one."""
    successes, quiet = pl.col("successes_so_far").diff(), pl.col("ts").diff()
    fewest, longest = _QUIET_THAT_ENDS_A_BURST
    enough = (0.5 / pl.col("usual_rate")).clip(5, _SUCCESSES_THAT_END_A_BURST)
    opens = (pl.col("subject").diff() != 0) | (successes >= enough) | ((successes >= fewest) & (quiet >= longest))
    return (
        calls.filter(_failed)
        .with_columns(burst=opens.fill_null(True).cum_sum(), successes_before=successes.fill_null(0))
        .filter(pl.len().over("burst") >= _FEWEST_FAILURES)
    )


def _worst_stretches(failures: pl.DataFrame) -> pl.DataFrame:
    """The `first` and `last` row of each burst, without the everyday failures that happen to lie beside it."""
    usual = pl.col("usual_rate").first().over("burst")
    own = (pl.len() / (pl.col("row").max() - pl.col("row").min() + 2)).over("burst")
    # Each call scores the log of how much likelier it is at the burst's rate. The best run of scores is the stretch.
    gain, loss = (own / usual).log(), ((1 - own) / (1 - usual)).log()
    before = pl.col("score") - pl.col("gain")
    return (
        failures.with_columns(gain=gain, step=gain + loss * pl.col("successes_before"))
        .filter(pl.col("gain") > 0)
        .with_columns(score=pl.col("step").cum_sum().over("burst"))
        .with_columns(low=before.cum_min().over("burst"))
        .with_columns(first=pl.when(before <= pl.col("low")).then("row").forward_fill().over("burst"))
        .group_by("burst")
        .agg(pl.col("first", "row").get((pl.col("score") - pl.col("low")).arg_max()))
        .select("first", last="row")
    )


def _significant(calls: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    is_in_baseline = pl.col("date") == pl.col("date").first()
    inside, outside = (pl.col("failures"), pl.col("calls")), (pl.col("other_failures"), pl.col("other_calls"))
    together = (inside[0] + outside[0], inside[1] + outside[1])
    # One session's retries are not independent evidence, so only its first failure counts in full.
    evidence = (_fit(*inside) + _fit(*outside) - _fit(*together)) * pl.col("sessions") / pl.col("failures")
    return (
        _calls_within(calls, stretches)
        .group_by("first", "last")
        .agg(
            calls=pl.len().cast(pl.Int64),
            failures=_failed.sum().cast(pl.Int64),
            sessions=pl.col("session_id").filter(_failed).n_unique(),
            other_calls=pl.col("usual_calls").first() - is_in_baseline.sum(),
            other_failures=pl.col("usual_failures").first() - (is_in_baseline & _failed).sum(),
        )
        .with_columns(usual_failure_rate=ratio(*outside))
        .filter(
            pl.col("failures") >= _FEWEST_FAILURES,
            pl.col("sessions") >= _FEWEST_SESSIONS,
            ratio(*inside) > 2 * pl.col("usual_failure_rate"),
            evidence >= _LEAST_EVIDENCE,
        )
        .select("first", "last", "usual_failure_rate")
        .sort("first")
    )


def _fit(failures: pl.Expr, calls: pl.Expr) -> pl.Expr:
    """The log-likelihood of the calls at their own failure rate."""
    return pl.sum_horizontal(
        pl.when(count > 0).then(count * (count / calls).log()) for count in (failures, calls - failures)
    )


def _joined(calls: pl.DataFrame, bursts: pl.DataFrame) -> pl.DataFrame:
    """At high volume a partial outage has many runs of successes, none of them a recovery."""
    start, previous_end = calls[bursts["first"]], calls[bursts["last"]].shift()
    goes_on = (start["subject"] == previous_end["subject"]) & (start["ts"] - previous_end["ts"] < _SHORTEST_RECOVERY)
    return (
        bursts.group_by(incident=(~goes_on.fill_null(False)).cum_sum())
        .agg(pl.col("first").min(), pl.col("last").max(), pl.col("usual_failure_rate").first())
        .drop("incident")
    )


def _calls_within(calls: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    rows = stretches.with_columns(row=pl.int_ranges("first", pl.col("last") + 1, dtype=pl.UInt32)).explode("row")
    return rows.join(calls, on="row", maintain_order="left")


def _describe(calls: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    return (
        _calls_within(calls, stretches)
        .group_by("first")
        .agg(
            pl.col("date", *_SUBJECT, "usual_failure_rate").first(),
            started_at=pl.col("ts").first(),
            ended_at=pl.col("next_ts").last(),
            last_failure_at=pl.col("ts").last(),
            calls=pl.col("weight").sum(),
            failures=weighted(_failed),
            observed_failures=_failed.sum(),
            observed_sessions=pl.col("session_id").filter(_failed).n_unique(),
            error_class=pl.col("error_class").drop_nulls().mode().min(),
            example_session_id=pl.col("session_id").first(),
            agents=pl.col("agent").filter(_failed).drop_nulls().unique().sort(),
        )
        .with_columns(duration_s=seconds(pl.col("ended_at") - pl.col("started_at")))
        .sort("started_at", *_SUBJECT)
    )
