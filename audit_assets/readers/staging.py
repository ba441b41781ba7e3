"""Turns records into the frame that is stored: hashed first, then masked."""

from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from audit_assets.governance.hashing import digest, keyed_digest
from audit_assets.governance.masking import Masker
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

_TAGS = ("tags", "session_tags")
# Masking these would merge what must stay apart, so sensitive ones get pseudonyms.
_NAMES = [
    name
    for name, dtype in _SCHEMA.items()
    if dtype == pl.String
    and name not in {"identity", "thread", "kind", "phase", "status", "trace_url", *_TAGS, *TEXT_NAMES}
]

encode_record = msgspec.json.Encoder().encode


def staged_frame(encoded: Sequence[bytes], masker: Masker) -> pl.DataFrame:
    """One row for each encoded record, with nothing sensitive left in it.

    `record_id` is the same for all copies of a record; `copy_id` only for copies that are equal in every field.
    """

    def hashed(text: pl.Expr) -> pl.Expr:
        return keyed_digest(text, masker.hash_key)

    # Polars reads sparse JSON several times faster than it builds a frame from Python objects.
    records = pl.read_ndjson(b"\n".join(encoded), schema=_SCHEMA).with_columns(
        pl.col("ts", "ended_at").cast(TIMESTAMP),
        record_id=hashed(pl.col("identity")),
        copy_id=hashed(digest(pl.lit(pl.Series(encoded, dtype=pl.Binary)))),
        thread=hashed(pl.coalesce("thread", "session\t" + pl.col("session_id"))),
        input_hash=hashed(pl.col("input")),
        output_hash=hashed(pl.col("output")),
        context_hash=pl.coalesce("context_hash", hashed(pl.col("context"))),
    )
    records = masker.mask_memories(records)
    tools = records["requested_tools"].explode().drop_nulls().unique()
    return records.drop("identity").with_columns(
        *(masker.mask(records[name]) for name in (*TEXT_NAMES, "trace_url")),
        *(masker.pseudonymize(records[name]) for name in _NAMES),
        *(masker.pseudonymize_tags(records[name]) for name in _TAGS),
        pl.col("requested_tools").list.eval(pl.element().replace(tools, masker.pseudonymize(tools))),
    )
