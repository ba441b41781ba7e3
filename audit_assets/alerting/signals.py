"""The `signals` table: all that the rules need of a day, in a size that does not grow with its traffic."""

import math

import polars as pl

from audit_assets.alerting.samples import DEFINITIONS, samples, sources
from audit_assets.tables.alerts import SIGNALS
from audit_assets.tables.expressions import start_of_day

DAY_MINUTES = 1440

_LATENCY_BIN = math.log(1.1)


def signals(low_confidence: float, timezone: str, **tables: pl.LazyFrame) -> pl.DataFrame:
    """Each signal's rows are in order of time, and the same input gives the same order."""
    parts = [pl.DataFrame(schema=SIGNALS.schema)]
    # One source at a time, since a big day's calls fill memory.
    for source in sources(tables, low_confidence, timezone).values():
        parts += _of_source(source, timezone)
    return pl.concat(parts)


def _of_source(source: pl.LazyFrame, timezone: str) -> list[pl.DataFrame]:
    # A hash tells sessions apart in less space, and a category stands for a name.
    session = pl.when(pl.col("session_id").is_not_null()).then(pl.col("session_id").hash())
    narrow = source.drop("event_id").with_columns(pl.col("impact").cast(pl.Int8), session_id=session)
    rows = narrow.cast({pl.String: pl.Categorical}).collect(engine="streaming")
    # Most logs lack most signals, and even an empty query takes a millisecond.
    if rows.is_empty():
        return []
    rows = _in_order_of_time(rows)
    return [_counted(name, rows, timezone) for name in DEFINITIONS if name in rows and rows[name].count()]


def _in_order_of_time(rows: pl.DataFrame) -> pl.DataFrame:
    """It uses `rows` up, a column at a time. `sort` would hold them three times over."""
    order = rows.select(pl.arg_sort_by("ts", maintain_order=True)).to_series()
    return pl.DataFrame([rows.drop_in_place(name).rechunk().gather(order) for name in rows.columns])


def _counted(name: str, rows: pl.DataFrame, timezone: str) -> pl.DataFrame:
    signal, value = DEFINITIONS[name], pl.col("value")
    split = {"rate": value, "p95": ((value.clip(0.1).log() / _LATENCY_BIN).round() * _LATENCY_BIN).exp()}
    labels = {"subject": signal.subject, "detail": signal.detail, "split": signal.form in split}
    apart = [label for label, is_used in labels.items() if is_used]
    # One session's retries are not independent evidence.
    sort = pl.struct("date", "session_id", *apart, pl.col("ts").dt.truncate("10m")).hash()
    return (
        samples(name, {signal.source: rows.lazy()})
        .with_columns(split=split.get(signal.form), minute=step_of("ts", signal.step_minutes, timezone))
        .with_columns(is_new=sort.is_first_distinct() | pl.col("session_id").is_null())
        .group_by("date", "minute", "agent", *apart, maintain_order=True)
        .agg(
            total=(value * pl.col("weight")).sum(),
            samples=pl.col("weight").sum(),
            observed_samples=pl.len(),
            new_sessions=pl.col("is_new").sum(),
            impact=pl.col("impact").max(),
        )
        .with_columns(
            signal=pl.lit(name),
            value=pl.col("split") if signal.form in split else pl.col("total") / pl.col("samples"),
            **dict.fromkeys(labels.keys() - apart),
        )
        .select(SIGNALS.schema.names())
        .cast(SIGNALS.schema)
        # Streamed, weights would be added in another order each time.
        .collect(engine="in-memory")
    )


def step_of(moment: str, minutes: int | pl.Expr, timezone: str) -> pl.Expr:
    """The start of the step that a moment is in. Steps are counted from the start of its `date`."""
    start = start_of_day(timezone)
    return start + pl.duration(minutes=(pl.col(moment) - start).dt.total_minutes() // minutes * minutes)
