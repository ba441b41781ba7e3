"""Gathers the records of many files into batches for the stager, and counts each file's."""

from collections.abc import Iterable, Sequence
from functools import partial

from audit_assets.lake.ledger import Reading
from audit_assets.pipeline.background import Defer
from audit_assets.pipeline.stager import MASKED_CHARS, BadRow, Batch, Stager
from audit_assets.readers.record import BadRecord, Record
from audit_assets.readers.staging import as_block, encode_record

BATCH_RECORDS = 50_000
# Records become columns while they are still in the processor's cache.
_BLOCK_RECORDS = 2000
_BATCH_BYTES = 32 * 2**20
_BATCH_BAD_RECORDS = 10_000


class Gatherer:
    def __init__(self, stager: Stager, defer: Defer) -> None:
        self._stager, self._defer = stager, defer
        self._batch = Batch()
        self._records: list[Record] = []
        self._encoded: list[bytes] = []
        self._bytes = 0
        self._bad: list[BadRow] = []

    def add(self, reading: Reading, entries: Iterable[tuple[int, Sequence[Record | BadRecord]]]) -> None:
        """One file. This loop runs for every record there is."""
        batch = self._batch.beginning(reading)
        for line, records in entries:
            if not records:
                reading.records += 1
                reading.ignored += 1
            for record in records:
                reading.records += 1
                if isinstance(record, BadRecord):
                    self._quarantine(reading, line, record)
                    continue
                self._records.append(record)
                self._encoded.append(encoded := encode_record(record))
                batch.lines.append(line)
                self._bytes += len(encoded)
                if self._bytes >= _BATCH_BYTES or len(batch.lines) >= BATCH_RECORDS:
                    self._hand_over_records()
                    batch = self._batch.beginning(reading)
                elif len(self._records) >= _BLOCK_RECORDS:
                    self._end_block()

    def finish(self) -> None:
        self._hand_over_records()
        self._hand_over_bad_records()

    def _quarantine(self, reading: Reading, line: int, record: BadRecord) -> None:
        reading.quarantined += 1
        self._bad.append(BadRow(reading, reading.quarantined, line, record.reason, record.excerpt[:MASKED_CHARS]))
        if len(self._bad) >= _BATCH_BAD_RECORDS:
            self._hand_over_bad_records()

    def _end_block(self) -> None:
        if self._records:
            self._batch.blocks.append(as_block(self._records, self._encoded))
        self._records, self._encoded = [], []

    def _hand_over_records(self) -> None:
        self._end_block()
        if self._batch.lines:
            self._defer(partial(self._stager.write_records, self._batch))
        self._batch, self._bytes = Batch(), 0

    def _hand_over_bad_records(self) -> None:
        if self._bad:
            self._defer(partial(self._stager.write_bad_records, self._bad))
        self._bad = []
