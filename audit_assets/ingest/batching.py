"""Gathers the records of many files into batches, and masks and stores each while the next is decoded."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import NamedTuple

import msgspec
import polars as pl

from audit_assets.formats.columnar import Block
from audit_assets.formats.columns import columns_in
from audit_assets.formats.reader import Line, UsageCheck
from audit_assets.formats.record import BadRecord, Columns, Record
from audit_assets.formats.staging import block_of, columns_of, size_of, staged_frame
from audit_assets.ingest.versions import Earlier, find_obsolete
from audit_assets.lake.ledger import LedgerEntry
from audit_assets.lake.store import Store
from audit_assets.privacy.policy import Policy
from audit_assets.sessions.batches import scan_records, write_bad_records, write_batch
from audit_assets.sessions.sealing import is_sealed, marked_late
from audit_assets.tables.expressions import day_of

Defer = Callable[[Callable[[], None]], None]


# Text is masked before it is cut, so that no secret is cut to a length that the patterns miss.
MASKED_CHARS, _EXCERPT_CHARS = 4000, 200
_BAD_SCHEMA = pl.Schema(
    {"read_id": pl.String, "number": pl.Int64, "source_line": pl.Int64, "reason": pl.String, "excerpt": pl.String}
)


BATCH_RECORDS = 50_000
# Records become columns while they are still in the processor's cache.
_BLOCK_RECORDS = 2000
_BATCH_BYTES = 32 * 2**20
_BATCH_BAD_RECORDS = 10_000


class _Background(threading.local):
    """Polars compiles each of masking's patterns again in every thread, so a worker keeps one from unit to unit."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)


_background = _Background()


@contextmanager
def in_background() -> Iterator[Defer]:
    """Gives a function that starts a job as soon as the one before has ended. All have ended on leaving."""
    if pl.thread_pool_size() == 1:
        # With no core to spare, a second thread only takes turns with this one, which costs a tenth.
        yield lambda job: job()
        return
    running: list[Future[None]] = []

    def finish() -> None:
        if running:
            running[-1].result()
            running.clear()

    def defer(job: Callable[[], None]) -> None:
        finish()
        running.append(_background.thread.submit(job))

    try:
        yield defer
        finish()
    finally:
        wait(running)


@dataclass(slots=True)
class Batch:
    blocks: list[pl.DataFrame] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    entries: list[LedgerEntry] = field(default_factory=list)
    first_rows: list[int] = field(default_factory=list)
    """Where each reading's records begin."""

    def begin(self, entry: LedgerEntry) -> None:
        self.entries.append(entry)
        self.first_rows.append(len(self.lines))


class BadRow(NamedTuple):
    entry: LedgerEntry
    number: int
    line: int
    reason: str
    excerpt: str


class BatchWriter:
    def __init__(
        self,
        store: Store,
        policy: Policy,
        salt: str,
        timezone: str,
        sealed_through: date,
        earlier: Mapping[str, Earlier],
    ) -> None:
        self._store, self._policy, self._salt, self._earlier = store, policy, salt, earlier
        self._previous = {file: each.entry for file, each in earlier.items()}
        self._timezone, self._sealed_through = timezone, sealed_through
        self._seen = [pl.DataFrame(schema={"file_id": pl.String, "copy_id": pl.UInt64})]

    def write_records(self, batch: Batch) -> None:
        files = pl.DataFrame(
            {
                "file_id": [entry.file_id for entry in batch.entries],
                "source_file": self._masked_names(batch.entries),
                "file_format": pl.Series([entry.format for entry in batch.entries], dtype=pl.String),
                "undated_day": [entry.undated_day for entry in batch.entries],
            }
        ).with_row_index("file")
        rows = pl.int_range(len(batch.lines), eager=True)
        day, settings = day_of("ts", self._timezone), self._policy.settings
        records = (
            self._policy.protect(staged_frame(batch.blocks, settings.hash_key, settings.text_key))
            .hstack(files[pl.Series(batch.first_rows).search_sorted(rows, side="right") - 1])
            .with_columns(pl.coalesce("source_format", "file_format"), source_line=pl.Series(batch.lines), day=day)
            .drop("file_format")
        )
        if records["day"].has_nulls():
            records = records.with_columns(pl.coalesce("day", pl.col("day").min().over("thread"), "undated_day"))
        _count(records, batch.entries)
        fresh = self._without_unchanged(records, batch.entries)
        if not fresh.is_empty():
            stored = self._marked_late(fresh.drop("file", "undated_day"))
            is_due = (stored["day"] >= (settings.first_day or date.min)).all()
            name = write_batch(self._store, stored, self._salt, is_due)
            for number, staged in fresh.group_by("file").len().iter_rows():
                batch.entries[number].staged += staged
                batch.entries[number].batches.append(name)

    def write_bad_records(self, rows: Sequence[BadRow]) -> None:
        entries = {row.entry.read_id: row.entry for row in rows}
        bad = pl.DataFrame([(row.entry.read_id, *row[1:]) for row in rows], schema=_BAD_SCHEMA, orient="row")
        expired = [read_id for read_id, entry in entries.items() if entry.date <= self._sealed_through]
        masked = self._policy.protect_bad_records(bad, expired).with_columns(
            pl.col("reason", "excerpt").str.head(_EXCERPT_CHARS)
        )
        name = write_bad_records(self._store, masked)
        for entry in entries.values():
            entry.bad_batches.append(name)

    def ledger_rows(self, entries: Sequence[LedgerEntry]) -> list[LedgerEntry]:
        """Once all is written: the new entries, and the earlier ones of files that have since been replaced."""
        find_obsolete(self._store, entries, self._earlier, pl.concat(self._seen), self._salt)
        replaced = []
        for entry, name in zip(entries, self._masked_names(entries), strict=True):
            entry.source_file, entry.batches = name, sorted(set(entry.batches))
            entry.unreadable = self._masked_keys(entry.unreadable)
            previous = self._previous.get(entry.file_id)
            still_there = entry.accepted - entry.staged + entry.replaced
            if previous and still_there < previous.accepted and not entry.has_only_grown:
                # Records have gone from the file, so it was rotated or truncated, not extended or mended.
                replaced.append(msgspec.structs.replace(previous, is_replaced=True))
            elif previous:
                entry.staged += previous.staged
        return [*replaced, *entries]

    def _marked_late(self, records: pl.DataFrame) -> pl.DataFrame:
        """Another reader may give a sealed record other ids, but finds it in the same place."""
        records = records.with_columns(sealed_as=pl.lit(None, pl.Int64), is_late=False)
        files = records.filter(pl.col("day") <= self._sealed_through)["file_id"].unique()
        if not (
            batches := {batch for file in files if file in self._previous for batch in self._previous[file].batches}
        ):
            return records
        place = pl.struct("file_id", "source_line", "day", "ts")
        taken = scan_records(self._store, batches).filter(is_sealed).select(place).collect().to_series()
        return marked_late(records, place.is_in(taken.implode()))

    def _masked_keys(self, counts: dict[str, int]) -> dict[str, int]:
        if not counts:
            return counts
        keys = self._policy.masker.mask(self._policy.eraser.erase_mentions(pl.Series(list(counts))))
        return dict(zip(keys, counts.values(), strict=True))

    def _without_unchanged(self, records: pl.DataFrame, entries: Sequence[LedgerEntry]) -> pl.DataFrame:
        """Drop what an earlier reading of the same file staged, so that a growing log touches only its new days."""
        ids = records["file_id"].unique()
        batches = {batch for file in ids if file in self._previous for batch in self._previous[file].batches}
        if not batches:
            return records
        self._seen.append(records.filter(pl.col("file_id").is_in(list(self._previous))).select("file_id", "copy_id"))
        stored = pl.concat(
            scan_records(self._store, [batch]).select("file_id", "record_id", "copy_id", batch=pl.lit(batch))
            for batch in batches
        )
        earlier = stored.filter(pl.col("record_id").is_in(records["record_id"].implode())).collect()
        again = records.select("file", "file_id", "record_id").unique().join(earlier, on=["file_id", "record_id"])
        for number, in_batches in again.group_by("file").agg(pl.col("batch").unique()).iter_rows():
            entries[number].batches += in_batches
        # A line that is now there once more than before is a new copy, and is counted as one.
        copy = ("file_id", "copy_id")
        occurrence = pl.int_range(pl.len()).over(copy).alias("occurrence")
        staged = earlier.select(*copy, occurrence)
        numbered = records.with_columns(occurrence)
        return numbered.join(staged, on=[*copy, "occurrence"], how="anti", maintain_order="left").drop("occurrence")

    def _masked_names(self, entries: Sequence[LedgerEntry]) -> pl.Series:
        names = pl.Series([entry.source_file for entry in entries], dtype=pl.String)
        return self._policy.masker.mask_paths(self._policy.eraser.erase_mentions(names))


def _count(records: pl.DataFrame, entries: Sequence[LedgerEntry]) -> None:
    first_day = pl.col("day").get(pl.col("source_line").arg_min())
    shows_usage = pl.any_horizontal(pl.col(UsageCheck.SIGNS).cast(pl.Boolean)).any()
    by_file = records.group_by("file").agg(pl.len(), first_day, pl.col("ts").max(), shows_usage)
    for number, accepted, day, last_ts, has_usage in by_file.iter_rows():
        entry = entries[number]
        entry.has_usage |= has_usage
        entry.date = entry.date if entry.accepted else day
        entry.accepted += accepted
        entry.last_event_at = max(filter(None, (entry.last_event_at, last_ts)), default=None)


class Batcher:
    def __init__(self, writer: BatchWriter, defer: Defer) -> None:
        self._writer, self._defer = writer, defer
        self._batch = Batch()
        self._records: list[Record] = []
        self._columns: list[Columns] = []
        self._rows_in_blocks = 0
        self._bytes = 0
        self._bad: list[BadRow] = []

    def add(self, entry: LedgerEntry, lines: Iterable[Line | Block]) -> None:
        """One file. This loop runs for every record there is."""
        self._batch.begin(entry)
        for each in lines:
            if isinstance(each, Block):
                self._add_block(entry, each)
                continue
            line, records = each
            if not records:
                entry.records += 1
                entry.ignored += 1
            for record in records:
                entry.records += 1
                if isinstance(record, BadRecord):
                    self._quarantine(entry, line, record)
                    continue
                self._records.append(record)
                self._batch.lines.append(line)
                self._bytes += size_of(record)
                self._make_room(entry)

    def _add_block(self, entry: LedgerEntry, block: Block) -> None:
        self._end_records()
        entry.records += len(block.lines) * max(len(block.records), 1)
        entry.ignored += 0 if block.records else len(block.lines)
        for columns in map(columns_in, block.records):
            self._columns.append(columns)
            self._batch.lines += block.lines
            self._bytes += size_of(columns)
        self._make_room(entry)

    def _make_room(self, entry: LedgerEntry) -> None:
        if self._bytes >= _BATCH_BYTES or len(self._batch.lines) >= BATCH_RECORDS:
            self._hand_over_records()
            self._batch.begin(entry)
        elif len(self._batch.lines) - self._rows_in_blocks >= _BLOCK_RECORDS:
            self._end_block()

    def finish(self) -> None:
        self._hand_over_records()
        self._hand_over_bad_records()

    def _quarantine(self, entry: LedgerEntry, line: int, record: BadRecord) -> None:
        entry.quarantined += 1
        self._bad.append(BadRow(entry, entry.quarantined, line, record.reason, record.excerpt[:MASKED_CHARS]))
        if len(self._bad) >= _BATCH_BAD_RECORDS:
            self._hand_over_bad_records()

    def _end_records(self) -> None:
        if self._records:
            self._columns.append(columns_of(self._records))
        self._records = []

    def _end_block(self) -> None:
        self._end_records()
        if self._columns:
            self._batch.blocks.append(block_of(self._columns))
        self._columns, self._rows_in_blocks = [], len(self._batch.lines)

    def _hand_over_records(self) -> None:
        self._end_block()
        if self._batch.lines:
            self._defer(partial(self._writer.write_records, self._batch))
        self._batch, self._bytes, self._rows_in_blocks = Batch(), 0, 0

    def _hand_over_bad_records(self) -> None:
        if self._bad:
            self._defer(partial(self._writer.write_bad_records, self._bad))
        self._bad = []
