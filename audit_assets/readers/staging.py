"""Turns records into a frame, with all that must be worked out before any of it is masked."""

from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from audit_assets.governance.hashing import digest, keyed_digest
from audit_assets.readers.record import Record
from audit_assets.tables.declaration import TIMESTAMP
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.sparse import sparse

_DTYPES: dict[Any, pl.DataType] = {
    int | None: pl.Int64(),
    float | None: pl.Float64(),
    bool | None: pl.Boolean(),
    list[str] | None: pl.List(pl.String),
}
_SCHEMA = pl.Schema({field.name: _DTYPES.get(field.type, pl.String()) for field in msgspec.structs.fields(Record)})

encode_record = msgspec.json.Encoder().encode


def staged_frame(encoded: Sequence[bytes], hash_key: str) -> pl.DataFrame:
    """One row for each encoded record.

    `record_id` is the same for all copies of a record; `copy_id` only for copies that are equal in every field.
    """

    def hashed(text: pl.Expr) -> pl.Expr:
        return keyed_digest(text, hash_key)

    # Polars reads sparse JSON several times faster than it builds a frame from Python objects.
    records = sparse(pl.read_ndjson(b"\n".join(encoded), schema=_SCHEMA))
    known = [column.name for column in records if column.count()]
    return records.with_columns(
        pl.col("ts", "ended_at").cast(TIMESTAMP),
        record_id=hashed(pl.col("identity")),
        copy_id=hashed(digest(pl.lit(pl.Series(encoded, dtype=pl.Binary)))),
        thread=hashed(pl.coalesce("thread", "session\t" + pl.col("session_id"))),
        input_hash=hashed(pl.col("input")),
        output_hash=hashed(pl.col("output")),
        context_hash=pl.coalesce("context_hash", hashed(pl.col("context"))),
        known_fields=pl.sum_horizontal(pl.col(known).is_not_null()),
        text_bytes=pl.sum_horizontal(pl.col(TEXT_NAMES).str.len_bytes()),
        error_class=pl.lit(None, pl.String),
        template=pl.lit(None, pl.String),
    ).drop("identity")
