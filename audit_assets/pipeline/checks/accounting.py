"""The checks that block: nothing is lost or counted twice, and cost adds up whichever way it is summed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import polars as pl

from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import load_ledger
from audit_assets.lake.manifest import RECORDS
from audit_assets.metrics.attribution import DIMENSIONS
from audit_assets.pipeline.checks.check import Check, Comparison
from audit_assets.tables import TABLES
from audit_assets.tables.expressions import known_sum, weighted

_CALL_TABLES = ("llm_calls", "tool_calls")
_ROWS_AT_ONCE = 2_000_000


def _daily(rows: pl.LazyFrame, total: pl.Expr, day: str = "date") -> dict[date, float | None]:
    return dict(rows.group_by(day).agg(total).collect(engine="streaming").iter_rows())


def _calls(lake: Lake, days: Sequence[date], *columns: str) -> pl.LazyFrame:
    return pl.concat(lake.scan(table, days).select(columns) for table in _CALL_TABLES)


def _files_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    files = lake.scan("source_files", days)
    fates = [
        files.select("date", records=pl.col("accepted") + pl.col("ignored")),
        lake.scan("quarantine", days).select("date", records=pl.lit(1, pl.Int64)),
    ]
    settled, found = _daily(pl.concat(fates), known_sum("records")), _daily(files, known_sum("records"))
    for day in days:
        yield Comparison(day, "records accepted, ignored or in quarantine", settled.get(day), found.get(day))
    staged = sum(partition.rows for partition in lake.manifest.of(RECORDS).values())
    by_files = sum(reading.staged for reading in load_ledger(lake))
    yield Comparison(days[-1], "records staged in the whole lake", staged or None, by_files or None)


def _records_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    fates = pl.sum_horizontal("used", "duplicates", "too_early", "too_late")
    placed, staged = _daily(lake.scan("record_counts", days), fates.sum()), lake.manifest.of(RECORDS)
    for day in days:
        yield Comparison(day, "records used, dropped as copies or left out", placed.get(day), staged[day].rows or None)


def _sessions_reconcile(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    over_calls = _daily(_calls(lake, days, "date", "cost_usd"), known_sum("cost_usd"))
    over_sessions = _daily(lake.scan("sessions", days), known_sum("cost_usd"))
    for day in days:
        yield Comparison(day, "cost over sessions", over_sessions.get(day), over_calls.get(day))


def _dimensions_reconcile(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    reaching = lake.manifest.days_reaching("events")
    filed = [other for day in days for other in reaching.get(day, ())]
    over_calls = _daily(_calls(lake, filed, "call_date", "cost_usd", "weight"), weighted("cost_usd"), day="call_date")
    attributed = lake.scan("cost_attribution", days).group_by("date", "dimension").agg(known_sum("cost_usd"))
    totals = dict.fromkeys((day, dimension) for day in days for dimension in DIMENSIONS)
    totals |= {(day, dimension): cost for day, dimension, cost in attributed.collect().iter_rows()}
    for (day, dimension), cost in totals.items():
        yield Comparison(day, f"cost by {dimension}", cost, over_calls.get(day))


def _calls_have_sessions(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    for group in lake.manifest.in_groups("events", days, _ROWS_AT_ONCE):
        calls, sessions = _calls(lake, group, "date", "session_id"), lake.scan("sessions", group)
        placed = _daily(calls.join(sessions, on=["date", "session_id"], how="semi"), pl.len())
        every = _daily(calls, pl.len())
        for day in group:
            yield Comparison(day, "calls that are in a session", placed.get(day), every.get(day))


def _keys_are_unique(table: str, lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    partitions, key = lake.manifest.of(table), TABLES[table].key
    # A session that moves must leave its old day. The rows of the other tables move with their session.
    groups = [sorted(partitions)] if table == "sessions" else lake.manifest.in_groups(table, days, _ROWS_AT_ONCE)
    repeated: Counter[date] = Counter()
    rows: Counter[date] = Counter()
    for group in groups:
        keys = lake.scan(table, group).select("date", key=pl.struct(key))
        # Hashes are a tenth of the size. Only the keys that share one are compared.
        hashes = keys.select("date", pl.col("key").hash()).collect()
        rows.update(dict(hashes["date"].value_counts().iter_rows()))
        ordered = hashes["key"].sort()
        if not (shared := ordered.filter(ordered == ordered.shift())).is_empty():
            suspects = keys.filter(pl.col("key").hash().is_in(shared.implode())).collect()
            repeated.update(dict(suspects.filter(pl.col("key").is_duplicated())["date"].value_counts().iter_rows()))
    for day in days:
        observed, expected = (repeated[day], 0) if rows[day] else (None, None)
        yield Comparison(day, f"rows that share their {', '.join(key)}", observed, expected)


def unique_keys(table: str) -> Check:
    return Check("unique_keys", table, "No two rows have the same key.", partial(_keys_are_unique, table))


CHECKS = (
    Check(
        "records_accounted_for",
        "source_files",
        "Each record of each file was accepted, ignored or quarantined.",
        _files_accounted_for,
    ),
    Check(
        "records_accounted_for", "events", "Each staged record is in one event, or is a copy.", _records_accounted_for
    ),
    Check("calls_have_sessions", "sessions", "Each model and tool call is in a session.", _calls_have_sessions),
    Check("cost_reconciles", "sessions", "Cost over sessions equals cost over calls.", _sessions_reconcile),
    Check(
        "cost_reconciles", "cost_attribution", "Each dimension sums to the day's weighted cost.", _dimensions_reconcile
    ),
    *map(unique_keys, ("events", *_CALL_TABLES, "tasks", "sessions", "cost_attribution")),
)
