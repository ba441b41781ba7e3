"""Turns records into a frame, with all that must be worked out before any of it is masked."""

import operator
import zlib
from collections.abc import Sequence
from functools import reduce
from typing import Any

import msgspec
import polars as pl

from audit_assets.formats.record import Columns, Record, as_columns
from audit_assets.masking.hashing import digest_bytes, keyed_digest, leading_number, short_digest
from audit_assets.tables.declaration import TIMESTAMP
from audit_assets.tables.events import TEXT_NAMES

_DTYPES: dict[Any, pl.DataType] = {
    int | None: pl.Int64(),
    float | None: pl.Float64(),
    bool | None: pl.Boolean(),
    list[str] | None: pl.List(pl.String),
}
_SCHEMA = pl.Schema({field.name: _DTYPES.get(field.type, pl.String()) for field in msgspec.structs.fields(Record)})
STAGED_SCHEMA = pl.Schema(
    {name: dtype for name, dtype in _SCHEMA.items() if name != "identity"}
    | dict.fromkeys(("ts", "ended_at"), TIMESTAMP)
    | {"record_id": pl.Binary(), "thread": pl.Binary(), "copy_id": pl.UInt64()}
    | dict.fromkeys(("input_hash", "output_hash", "error_class", "template"), pl.String())
    | dict.fromkeys(("known_fields", "text_bytes"), pl.UInt32())
    | dict.fromkeys(("kept_as", "file_id", "source_file", "source_format"), pl.String())
    | {"source_line": pl.Int64(), "day": pl.Date(), "sealed_as": pl.Int64(), "is_late": pl.Boolean()}
)
"""A record as it is stored, once it has been masked and placed."""

_encode = msgspec.msgpack.Encoder().encode


def size_of(content: Any) -> int:
    """About how many bytes a record, a JSON value or some columns hold."""
    return len(_encode(content))


def columns_of(records: Sequence[Record]) -> Columns:
    return as_columns(records, Record.__struct_fields__)


def as_block(records: Sequence[Record]) -> pl.DataFrame:
    return block_of([columns_of(records)])


def block_of(parts: Sequence[Columns]) -> pl.DataFrame:
    """One part after another, with only the columns that have a value. Any one producer leaves most of them empty."""
    nulls = [[None] * len(part["kind"]) for part in parts]
    names = {name for part, empty in zip(parts, nulls, strict=True) for name in part if part[name] != empty}
    joined: dict[str, list[Any]] = {name: [] for name in _SCHEMA if name in names}
    for part, empty in zip(parts, nulls, strict=True):
        for name, column in joined.items():
            column += part.get(name, empty)
    return pl.DataFrame([_column(name, column, _SCHEMA[name]) for name, column in joined.items()])


def _column(name: str, stated: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    if dtype != pl.List:
        return pl.Series(name, stated, dtype, strict=False)
    # Polars is slow to take in a list, and the same few recur.
    distinct: dict[tuple[str, ...], int] = {}
    places = [None if each is None else distinct.setdefault(tuple(each), len(distinct)) for each in stated]
    return pl.Series(name, [*map(list, distinct)], dtype, strict=False).gather(pl.Series(places, dtype=pl.UInt32))


def staged_frame(blocks: Sequence[pl.DataFrame], hash_key: str = "", text_key: str = "") -> pl.DataFrame:
    """One row for each record.

    `record_id` is the same for all copies of a record; `copy_id` only for copies that are equal in every field.
    """

    def hashed(text: pl.Expr) -> pl.Expr:
        return digest_bytes(text, hash_key)

    stated = pl.concat(blocks, how="diagonal", rechunk=True)
    known = [name for name in stated.columns if name in _SCHEMA]
    records = stated.select(
        *(name if name in known else pl.lit(None, dtype).alias(name) for name, dtype in _SCHEMA.items())
    )
    return records.with_columns(
        pl.col("ts", "ended_at").cast(TIMESTAMP),
        record_id=hashed(pl.col("identity")),
        copy_id=leading_number(hashed(_content_hash(known).cast(pl.String))),
        thread=hashed(pl.coalesce("thread", "session\t" + pl.col("session_id"))),
        tie=pl.col("tie").str.extract(r"^(\w+:)") + keyed_digest(pl.col("tie").str.replace(r"^\w+:", ""), hash_key),
        input_hash=keyed_digest(pl.col("input"), text_key),
        output_hash=keyed_digest(pl.col("output"), text_key),
        context_hash=pl.coalesce("context_hash", keyed_digest(pl.col("context"), text_key)),
        known_fields=pl.sum_horizontal(pl.col(known).is_not_null()),
        text_bytes=pl.sum_horizontal(pl.col(TEXT_NAMES).str.len_bytes()),
        error_class=pl.lit(None, pl.String),
        template=pl.lit(None, pl.String),
    ).drop("identity")


def _content_hash(fields: Sequence[str]) -> pl.Expr:
    """A null adds nothing to it, so it is the same whichever fields the other records have."""
    texts = (
        pl.col(name).list.join("\t") if _SCHEMA[name] == pl.List else pl.col(name).cast(pl.String) for name in fields
    )
    hashes = (short_digest(text, zlib.crc32(name.encode())) for name, text in zip(fields, texts, strict=True))
    return reduce(operator.xor, (each.fill_null(0) for each in hashes))
