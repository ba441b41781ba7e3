"""Brings other owners to the sessions whose events have expired.

Their tables do not say which values were logged, so the lake keeps the names of those that were not.
"""

from collections.abc import Iterable
from datetime import date
from functools import partial

import msgspec
import polars as pl

from audit_assets.config import Settings
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.conditions import TAG
from audit_assets.lake.lake import Lake
from audit_assets.lake.publish import edit_day
from audit_assets.lake.seals import is_listed
from audit_assets.masking.hashing import keyed_digest
from audit_assets.sessions.batches import scan_records, scan_threads
from audit_assets.sessions.ordering import conversation_of_session, number_of_session
from audit_assets.sessions.owners import OWNED_TABLES, Owners
from audit_assets.sessions.threads import with_conversations
from audit_assets.tables.expressions import tag_pairs

_FOLDER = "_state/filled"
_SCHEMA = pl.Schema({"whose": pl.String, "name": pl.String})


def note_filled(lake: Lake, days: Iterable[date]) -> None:
    """Before events expire: the names that a session has in its tables and in none of its events."""
    for day in days:
        logged = _names(lake, lake.scan("events", [day]))
        has_events = lake.scan("events", [day]).select(_whose(lake, ["event_id"]).unique()).collect()
        filled = _names_in_tables(lake, day).join(logged, on=_SCHEMA.names(), how="anti")
        _note(lake, day, filled.join(has_events, on="whose", how="semi"))


def refill(lake: Lake, days: Iterable[date], settings: Settings) -> None:
    """It may be stopped and repeated: a name is noted before a table has it."""
    if not (days := [day for day in days if settings.owners or not _noted(lake, day).is_empty()]):
        return
    owners = Owners.of(lake, settings)
    files = _files_of_sealed_sessions(lake)
    for day in days:
        noted, tables = _noted(lake, day), [table for table in OWNED_TABLES if day in lake.manifest.of(table)]
        edit = partial(_refilled, lake, lake.manifest.sealed_for("events")[day], noted, owners, files)
        after = pl.concat(_names(lake, edit(lake.scan(table, [day]).collect()).lazy()) for table in tables)
        _note(lake, day, after.join(_names_in_tables(lake, day), on=_SCHEMA.names(), how="anti"))
        for table in tables:
            edit_day(lake, TABLES[table], day, edit)


def _refilled(
    lake: Lake, seals: str, noted: pl.DataFrame, owners: Owners, files: pl.DataFrame, rows: pl.DataFrame
) -> pl.DataFrame:
    placed = (
        rows.with_columns(_whose(lake, rows.columns), conversation=conversation_of_session, part=number_of_session)
        .join(noted.group_by("whose").agg(filled=pl.col("name").sort()), on="whose", how="left", maintain_order="left")
        .join(files, on=["conversation", "part"], how="left", maintain_order="left")
    )
    kinds = placed.select("tags", "filled").drop_nulls().unique()
    kinds = kinds.with_columns(logged=pl.Series([_without(*kind) for kind in kinds.rows()], dtype=pl.String))
    logged = placed.join(kinds, on=["tags", "filled"], how="left", maintain_order="left").with_columns(
        pl.when(~pl.col("filled").list.contains("user").fill_null(False)).then("user_id"),
        pl.when(pl.col("filled").is_null()).then("tags").otherwise("logged"),
    )
    filled, is_sealed = owners.fill(logged, logged["source_file"]), is_listed(lake.store, seals, rows.columns)
    return rows.with_columns(
        pl.when(is_sealed).then(filled[name]).otherwise(name).alias(name) for name in ("user_id", "tags")
    )


def _without(tags: str, names: list[str]) -> str | None:
    kept = {key: value for key, value in msgspec.json.decode(tags).items() if TAG + key not in names}
    return msgspec.json.encode(kept, order="sorted").decode() if kept else None


def _files_of_sealed_sessions(lake: Lake) -> pl.DataFrame:
    """The first `source_file` of each `part` of a `conversation`, which its emptied records keep."""
    store, batches = lake.store, lake.manifest.batches
    threads = with_conversations(scan_threads(store, batches).collect()).select("thread", "conversation").unique()
    return (
        scan_records(store, batches)
        .filter(pl.col("sealed_as") > 0)
        .join(threads.lazy(), on="thread")
        .group_by("conversation", part=pl.col("sealed_as").cast(pl.String))
        .agg(pl.col("source_file").sort_by("ts", "position", "source_file", nulls_last=True).first())
        .collect()
    )


def _whose(lake: Lake, columns: Iterable[str]) -> pl.Expr:
    """A hash, since a session's id may name a user who is forgotten later."""
    ids = pl.coalesce("session_id", "event_id") if "event_id" in columns else pl.col("session_id")
    return keyed_digest(ids, lake.manifest.salt).alias("whose")


def _names(lake: Lake, rows: pl.LazyFrame) -> pl.DataFrame:
    """`user` and `tag:KEY`, for each session that has a row with one."""
    whose = _whose(lake, rows.collect_schema())
    stated = rows.select(whose, "tags", has_user=pl.col("user_id").is_not_null()).unique().collect()
    tags = stated.with_row_index("row").join(tag_pairs(stated["tags"]), on="row")
    users = stated.filter("has_user").select("whose", name=pl.lit("user"))
    return pl.concat([users, tags.select("whose", name=TAG + pl.col("key"))]).unique()


def _names_in_tables(lake: Lake, day: date) -> pl.DataFrame:
    return pl.concat(_names(lake, lake.scan(table, [day])) for table in OWNED_TABLES).unique()


def _noted(lake: Lake, day: date) -> pl.DataFrame:
    content = lake.store.read(f"{_FOLDER}/{day}.parquet")
    return pl.read_parquet(content) if content else pl.DataFrame(schema=_SCHEMA)


def _note(lake: Lake, day: date, names: pl.DataFrame) -> None:
    """What a log left out stays left out, so names are only ever added."""
    if not names.is_empty():
        lake.store.write_frame(f"{_FOLDER}/{day}.parquet", pl.concat([_noted(lake, day), names]).unique())
