"""Turns records into a frame, with all that must be worked out before any of it is masked."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import astuple

from audit_assets.governance.hashing import digest, keyed_digest
from audit_assets.readers.record import Record
from audit_assets.tables.declaration import TIMESTAMP
from audit_assets.tables.events import TEXT_NAMES

_DTYPES: dict[Any, pl.DataType] = {
    int | None: pl.Int64(),
    float | None: pl.Float64(),
    bool | None: pl.Boolean(),
    list[str] | None: pl.List(pl.String),
}
_SCHEMA = pl.Schema({field.name: _DTYPES.get(field.type, pl.String()) for field in msgspec.structs.fields(Record)})

# So many records fit in the processor's cache, which makes turning them into columns three times as fast.
_BLOCK = 256

encode_record = msgspec.msgpack.Encoder().encode
"""All of a record's content, to measure and to hash."""


def staged_frame(listed: Sequence[Record], encoded: Sequence[bytes], hash_key: str) -> pl.DataFrame:
    """One row for each record.

    `record_id` is the same for all copies of a record; `copy_id` only for copies that are equal in every field.
    """

    def hashed(text: pl.Expr) -> pl.Expr:
        return keyed_digest(text, hash_key)

    known = _known_columns(listed)
    records = pl.DataFrame(known).select(
        name if name in known else pl.lit(None, dtype).alias(name) for name, dtype in _SCHEMA.items()
    )
    return records.with_columns(
        pl.col("ts", "ended_at").cast(TIMESTAMP),
        record_id=hashed(pl.col("identity")),
        copy_id=hashed(digest(pl.lit(pl.Series(encoded, dtype=pl.Binary)))),
        thread=hashed(pl.coalesce("thread", "session\t" + pl.col("session_id"))),
        input_hash=hashed(pl.col("input")),
        output_hash=hashed(pl.col("output")),
        context_hash=pl.coalesce("context_hash", hashed(pl.col("context"))),
        known_fields=pl.sum_horizontal(pl.col(*known).is_not_null()),
        text_bytes=pl.sum_horizontal(pl.col(TEXT_NAMES).str.len_bytes()),
        error_class=pl.lit(None, pl.String),
        template=pl.lit(None, pl.String),
    ).drop("identity")


def _known_columns(records: Sequence[Record]) -> dict[str, pl.Series]:
    """Those that have a value. Any one producer leaves most of them empty."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    for first in range(0, len(records), _BLOCK):
        block = records[first : first + _BLOCK]
        empty = (None,) * len(block)
        for name, stated in zip(_SCHEMA, zip(*map(astuple, block), strict=True), strict=True):
            if stated != empty:
                columns[name][first : first + _BLOCK] = stated
    return {name: pl.Series(name, stated, _SCHEMA[name], strict=False) for name, stated in columns.items()}
