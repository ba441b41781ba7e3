"""How a table is declared. Its schema, Dagster metadata, expectations and dictionary page all come from this."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

TIMESTAMP = pl.Datetime("us", "UTC")
MAIN_TABLES = ("spend", "sessions", "tasks", "llm_calls", "tool_calls", "findings")
"""Where an analyst starts. The obvious sum over each is right."""


ROW_GROUP = 100_000
_SIGNIFICANT_DIGITS = 12


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    meaning: str
    allowed: tuple[str, ...] = ()
    """Its only values, if it has a fixed set."""
    is_signed: bool = False
    """Any other number is at least zero."""

    @property
    def type_name(self) -> str:
        return {TIMESTAMP: "Timestamp", pl.List(pl.String): "List of String"}.get(self.dtype, str(self.dtype))

    def meaning_here(self, meaning: str) -> "Column":
        return replace(self, meaning=meaning)

    def one_of(self, *allowed: str) -> "Column":
        return replace(self, allowed=tuple(map(str, allowed)))

    def signed(self) -> "Column":
        return replace(self, is_signed=True)


@dataclass(frozen=True)
class Table:
    name: str
    row: str
    """What one row is."""
    filed_under: str
    """Which day's file a row is in."""
    key: tuple[str, ...]
    required: tuple[str, ...]
    """The columns besides `date` that are never null."""
    columns: tuple[Column, ...]
    compression_level: int = 1
    """Of zstd. A higher one takes a fifth off prose, and nothing off numbers and hashes."""
    row_group: int = ROW_GROUP
    """To read one row is to decompress its whole group, but each group adds to the footer that every read parses."""

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @cached_property
    def metadata(self) -> dict[str, str]:
        """For the footer of its files. It is one entry, since Polars writes several in any order."""
        described = {"table": self.name, "row": self.row, "columns": {each.name: each.meaning for each in self.columns}}
        return {"description": json.dumps(described, separators=(",", ":"))}

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Exactly the declared columns and types: one odd file would break a glob over the table."""
        rows = rows[self.schema.names()]
        return rows if rows.schema == self.schema else rows.cast(self.schema)


def text(name: str, meaning: str) -> Column:
    return Column(name, pl.String(), meaning)


def count(name: str, meaning: str) -> Column:
    return Column(name, pl.Int64(), meaning)


def number(name: str, meaning: str) -> Column:
    return Column(name, pl.Float64(), meaning)


def flag(name: str, meaning: str) -> Column:
    return Column(name, pl.Boolean(), meaning)


def moment(name: str, meaning: str) -> Column:
    return Column(name, TIMESTAMP, meaning)


def day(name: str, meaning: str) -> Column:
    return Column(name, pl.Date(), meaning)


def texts(name: str, meaning: str) -> Column:
    return Column(name, pl.List(pl.String), meaning)


def rounded(rows: pl.DataFrame, digits: int = _SIGNIFICANT_DIGITS) -> pl.DataFrame:
    """Without the last bits, in which sums in parallel differ from run to run."""
    return rows.with_columns(pl.col(pl.Float64).round_sig_figs(digits))


def each_rounded(frames: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    return {name: rounded(rows) for name, rows in frames.items()}


def sparse(rows: pl.DataFrame) -> pl.DataFrame:
    """The same rows, with each column of nothing but nulls held as one value. It is then free to sort and filter."""
    empty = [column for column in rows if column.null_count() == len(rows)]
    return rows.with_columns(pl.lit(None, column.dtype).alias(column.name) for column in empty)
