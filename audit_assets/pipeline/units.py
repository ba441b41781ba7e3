"""Cuts a stage's work into units of bounded size, and loads what each needs."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date

import polars as pl

from audit_assets.config import Settings
from audit_assets.lake.batches import scan_bad_records, scan_records, scan_threads
from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import as_table, load_ledger
from audit_assets.pipeline.stage import Pieces, Stage
from audit_assets.pipeline.staleness import input_days
from audit_assets.sessions.events import build_events
from audit_assets.sessions.threads import connected, with_conversations

UNIT_RECORDS = 200_000
_UNIT_ROWS = 1_000_000
# Sums in parallel differ in their last bits from run to run. Rounded, equal inputs give equal files.
_SIGNIFICANT_DIGITS = 12


def from_tables(compute: Callable[..., pl.DataFrame]) -> Callable[..., Pieces]:
    """Runs a pure function of the stage's input tables. Small days are built together."""

    def build(lake: Lake, stage: Stage, days: Sequence[date]) -> Pieces:
        wanted = {source.table: input_days(lake.manifest, stage, source, days) for source in stage.inputs}
        for group in [list(days)] if stage.reads_whole_lake else lake.manifest.in_groups("events", days, _UNIT_ROWS):
            inputs = {
                table: lake.scan(table, (filed for day in group for filed in by_day[day]))
                for table, by_day in wanted.items()
            }
            rows = compute(**inputs).filter(pl.col("date").is_in(group))
            yield {stage.name: rows.with_columns(pl.col(pl.Float64).round_sig_figs(_SIGNIFICANT_DIGITS))}

    return build


def from_records(settings: Settings) -> Callable[..., Pieces]:
    def build(lake: Lake, stage: Stage, days: Sequence[date]) -> Pieces:
        counts = []
        for records, _ in conversations_on(lake, days):
            built = build_events(records, settings, lake.timezone)
            counts.append(built.pop("record_counts"))
            yield built
        if counts:
            yield {"record_counts": pl.concat(counts).group_by("date", "source_file").sum().sort("date", "source_file")}

    return build


def conversations_on(lake: Lake, days: Sequence[date]) -> Iterator[tuple[pl.DataFrame, set[str]]]:
    """The records of every conversation that has one on the days, and their batches, a run of conversations at a time.

    Units follow the order in which conversations began. Logs come roughly in that order, so a unit reads few batches.
    """
    for threads in _units_of_threads(lake, days) if lake.manifest.batches else ():
        members = threads.select("thread", "conversation", "is_named", "rank").unique()
        records = scan_records(lake.store, threads["batch"]).filter(pl.col("thread").is_in(members["thread"].implode()))
        yield records.collect().join(members, on="thread"), set(threads["batch"].unique())


def _units_of_threads(lake: Lake, days: Sequence[date]) -> list[pl.DataFrame]:
    index = scan_threads(lake.store, lake.manifest.batches)
    is_wanted = pl.col("day").is_in(list(days))
    threads = with_conversations(connected(index, index.filter(is_wanted).collect()))
    conversations = (
        threads.group_by("conversation")
        .agg(pl.col("first_ts").min(), pl.col("records").sum(), is_wanted=is_wanted.any())
        .filter("is_wanted")
        .sort("first_ts", "conversation")
        .select("conversation", rank=pl.int_range(pl.len()), unit=pl.col("records").cum_sum() // UNIT_RECORDS)
    )
    return threads.join(conversations, on="conversation").sort("unit").partition_by("unit")


def from_ledger(lake: Lake, stage: Stage, days: Sequence[date]) -> Pieces:
    wanted = set(days)
    readings = [reading for reading in load_ledger(lake) if reading.date in wanted]
    files = as_table(readings).sort("source_file", "modified_at")
    yield {"source_files": files}
    if batches := [batch for reading in readings for batch in reading.bad_batches]:
        bad = scan_bad_records(lake.store, batches).join(
            files.lazy().select("read_id", "date", "source_file"), on="read_id"
        )
        yield {"quarantine": bad.sort("source_file", "read_id", "number").collect()}
