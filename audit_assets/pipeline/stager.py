"""Gathers the records of many files into batches, and keeps each file's account."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

import msgspec
import polars as pl

from audit_assets.governance.policy import Policy
from audit_assets.lake.batches import scan_records, write_bad_records, write_batch
from audit_assets.lake.ledger import Reading
from audit_assets.lake.store import Store
from audit_assets.readers.record import BadRecord, Record
from audit_assets.readers.staging import encode_record, staged_frame
from audit_assets.sessions.sealing import marked_late
from audit_assets.sessions.threads import index_threads
from audit_assets.tables.expressions import day_of

BATCH_RECORDS = 100_000
_BATCH_BYTES = 64 * 2**20
# Text is masked before it is cut, so that no secret is cut to a length that the patterns miss.
_MASKED_CHARS, _EXCERPT_CHARS = 4000, 200
_BAD_SCHEMA = pl.Schema(
    {"read_id": pl.String, "number": pl.Int64, "source_line": pl.Int64, "reason": pl.String, "excerpt": pl.String}
)


class Stager:
    def __init__(
        self, store: Store, policy: Policy, timezone: str, sealed_through: date, previous: Mapping[str, Reading]
    ) -> None:
        self._store, self._policy, self._previous = store, policy, previous
        self._timezone, self._sealed_through = timezone, sealed_through
        self._readings: list[Reading] = []
        self._encoded: list[bytes] = []
        self._lines: list[int] = []
        self._files: list[int] = []
        self._bytes = 0
        self._bad: list[tuple[str, int, int, str, str]] = []
        self._seen_before: Counter[int] = Counter()

    def begin(self, reading: Reading) -> None:
        self._readings.append(reading)

    def add(self, line: int, records: Sequence[Record | BadRecord]) -> None:
        reading = self._readings[-1]
        reading.records += len(records) or 1
        reading.ignored += not records
        for record in records:
            if isinstance(record, BadRecord):
                reading.quarantined += 1
                self._bad.append(
                    (reading.read_id, reading.quarantined, line, record.reason, record.excerpt[:_MASKED_CHARS])
                )
            else:
                self._encoded.append(encode_record(record))
                self._lines.append(line)
                self._files.append(len(self._readings) - 1)
                self._bytes += len(self._encoded[-1])
        if len(self._encoded) >= BATCH_RECORDS or self._bytes >= _BATCH_BYTES:
            self._write_records()
        if len(self._bad) >= BATCH_RECORDS // 10:
            self._write_bad_records()

    def finish(self) -> list[Reading]:
        """The new readings, and the earlier ones of files that have since been replaced."""
        self._write_records()
        self._write_bad_records()
        replaced = []
        for number, (reading, name) in enumerate(zip(self._readings, self._masked_names(), strict=True)):
            reading.source_file, reading.batches = name, sorted(set(reading.batches))
            previous = self._previous.get(reading.file_id)
            if previous and self._seen_before[number] < previous.accepted:
                # Records have gone from the file, so it was rotated or truncated, not extended or mended.
                replaced.append(msgspec.structs.replace(previous, is_replaced=True))
            elif previous:
                reading.staged += previous.staged
        return [*replaced, *self._readings]

    def _write_records(self) -> None:
        if not self._encoded:
            return
        files = pl.DataFrame(
            {
                "file_id": [reading.file_id for reading in self._readings],
                "source_file": self._masked_names(),
                "undated_day": [reading.undated_day for reading in self._readings],
            }
        ).with_row_index("file")
        day = day_of("ts", self._timezone)
        records = (
            self._policy.protect(staged_frame(self._encoded, self._policy.settings.hash_key))
            .hstack(files[self._files])
            .with_columns(
                source_line=pl.Series(self._lines), day=pl.coalesce(day, day.min().over("thread"), "undated_day")
            )
        )
        self._encoded, self._lines, self._files, self._bytes = [], [], [], 0
        self._count(records)
        fresh = self._without_unchanged(records)
        if not fresh.is_empty():
            stored = marked_late(fresh.drop("file", "undated_day"), self._sealed_through)
            batch = write_batch(self._store, stored, index_threads(stored))
            for number, staged in fresh.group_by("file").len().iter_rows():
                self._readings[number].staged += staged
                self._readings[number].batches.append(batch)

    def _count(self, records: pl.DataFrame) -> None:
        by_file = records.group_by("file").agg(pl.len(), pl.col("day").first(), pl.col("ts").max())
        for number, accepted, first_day, last_ts in by_file.iter_rows():
            reading = self._readings[number]
            reading.date = reading.date if reading.accepted else first_day
            reading.accepted += accepted
            reading.last_event_at = max(filter(None, (reading.last_event_at, last_ts)), default=None)

    def _without_unchanged(self, records: pl.DataFrame) -> pl.DataFrame:
        """Drop what an earlier reading of the same file staged, so that a growing log touches only its new days."""
        ids = records["file_id"].unique()
        batches = {batch for file in ids if file in self._previous for batch in self._previous[file].batches}
        if not batches:
            return records
        stored = pl.concat(
            scan_records(self._store, [batch]).select("file_id", "record_id", "copy_id", batch=pl.lit(batch))
            for batch in batches
        )
        earlier = stored.filter(pl.col("record_id").is_in(records["record_id"].implode())).collect()
        again = (
            records.select("file", "file_id", "record_id").with_row_index().join(earlier, on=["file_id", "record_id"])
        )
        for number, seen, in_batches in (
            again.group_by("file").agg(pl.col("index").n_unique(), pl.col("batch").unique()).iter_rows()
        ):
            self._seen_before[number] += seen
            self._readings[number].batches += in_batches
        # A line that is now there once more than before is a new copy, and is counted as one.
        copy = ("file_id", "copy_id")
        occurrence = pl.int_range(pl.len()).over(copy).alias("occurrence")
        staged = earlier.select(*copy, occurrence)
        numbered = records.with_columns(occurrence)
        return numbered.join(staged, on=[*copy, "occurrence"], how="anti", maintain_order="left").drop("occurrence")

    def _write_bad_records(self) -> None:
        if not self._bad:
            return
        bad = pl.DataFrame(self._bad, schema=_BAD_SCHEMA, orient="row")
        self._bad = []
        expired = [reading.read_id for reading in self._readings if reading.date <= self._sealed_through]
        masked = self._policy.protect_bad_records(bad, expired).with_columns(
            pl.col("reason", "excerpt").str.head(_EXCERPT_CHARS)
        )
        batch, affected = write_bad_records(self._store, masked), set(bad["read_id"])
        for reading in self._readings:
            if reading.read_id in affected:
                reading.bad_batches.append(batch)

    def _masked_names(self) -> pl.Series:
        names = pl.Series([reading.source_file for reading in self._readings], dtype=pl.String)
        return self._policy.masker.mask_paths(self._policy.eraser.erase_mentions(names))
