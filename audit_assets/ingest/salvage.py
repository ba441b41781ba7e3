"""Finds again the text that a missing or damaged file of `payloads` had: in what is left of it, then in the logs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain, islice

import polars as pl

from audit_assets.engine.run import Run
from audit_assets.errors import AuditError
from audit_assets.formats.record import Record
from audit_assets.formats.staging import as_block, staged_frame
from audit_assets.ingest.sources import SourceFile, list_sources, opened
from audit_assets.lake.filesystems import wrap_storage_errors
from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import file_id, load_ledger
from audit_assets.lake.publish import chunks_of
from audit_assets.privacy.policy import Policy
from audit_assets.sessions.batches import Revision, batches_on, in_groups, scan_records
from audit_assets.sessions.texts import (
    KEYS,
    NAMED_AFTER,
    TextFinder,
    damaged_days,
    key_of,
    keys_in,
    lost_text,
    texts_in,
    write_spares,
)

_RECORDS_AT_ONCE, _FILES_AT_ONCE = 20_000, 100
_RECORD = ["copy_id", "kept_as"]


def salvage_texts(run: Run, accepts_loss: bool = False) -> None:
    """What is found is kept in spare files until the days have been built again."""
    lake = run.lake
    damaged = damaged_days(lake)
    days = sorted(lake.manifest.of("payloads")) if accepts_loss else damaged
    if not days or (lost := _lost(lake, days)).is_empty():
        return
    builds = dict.fromkeys(days, "salvage")
    for texts in _left_in(lake, damaged):
        write_spares(lake.store, texts.unique("key").join(lost.select("day", "key").unique(), on="key"), builds)
        lost = lost.join(texts, on="key", how="anti")
    # By record, since masking may have changed and the texts' keys with it.
    wanted, keys = lost.select(*_RECORD, "day").unique(), []
    policy = Policy.of(lake, run.settings)
    for logged in _in_logs(run, policy, set(lost["file_id"])) if len(wanted) else ():
        found = policy.protect_as_kept(logged.unique("copy_id").join(wanted, on="copy_id"))
        write_spares(lake.store, texts_in(found, lake.manifest.salt, "day"), builds)
        keys.append(found.select(*_RECORD, **{KEYS[name]: key_of(pl.col(name), lake.manifest.salt) for name in KEYS}))
        if (wanted := wanted.join(found, on="copy_id", how="anti")).is_empty():
            break
    if len(wanted) and not accepts_loss:
        raise lost_text(lake.store, min(wanted["day"]))
    revision, new = Revision(lake), pl.concat(keys).unique(_RECORD) if keys else None
    revision.replace_keys(lost["batch"], lambda records: records if new is None else records.update(new, on=_RECORD))
    revision.commit()


def _lost(lake: Lake, days: Sequence[date]) -> pl.DataFrame:
    """The `key` of each text that cannot be found, with its record and where that is."""
    store, finder, is_of_the_days = lake.store, TextFinder(lake), pl.col("day").is_in(days)
    columns, lost = (*_RECORD, "day", "batch", "file_id"), []

    def read(batch: str) -> tuple[str, pl.DataFrame]:
        records = scan_records(store, [batch]).filter(is_of_the_days).with_columns(batch=pl.lit(batch))
        return batch, records.select(*columns, *NAMED_AFTER, *KEYS.values()).collect()

    for group in in_groups(map(read, batches_on(lake, days)["batch"].unique())):
        records = pl.concat(each for _, each in group)
        _, missing = finder.of(records).find(store, keys_in(records))
        lost.append(keys_in(records, *columns).join(missing, on="key"))
    return pl.concat(lost) if lost else pl.DataFrame()


def _left_in(lake: Lake, days: Iterable[date]) -> Iterator[pl.DataFrame]:
    for day in days:
        with suppress(AuditError, pl.exceptions.PolarsError):
            yield from (texts_in(rows, lake.manifest.salt) for rows in chunks_of(lake, "payloads", day))


def _in_logs(run: Run, policy: Policy, file_ids: set[str]) -> Iterator[pl.DataFrame]:
    records, settings = _records_in(_files(run, file_ids), policy), policy.settings
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield staged_frame([as_block(some)], settings.hash_key, settings.text_key)


def _files(run: Run, file_ids: set[str]) -> list[SourceFile]:
    """First those that the records came from, then the run's other sources: a log may have been rotated or moved."""
    paths = (entry.source_file for entry in load_ledger(run.lake) if entry.file_id in file_ids)
    files: set[SourceFile] = set()
    for source in (*run.settings.sources, *filter(os.path.isfile, paths)):
        with suppress(AuditError):
            files.update(list_sources([source], run.lake.store.url))
    return sorted(files, key=lambda file: (file_id(file.url) not in file_ids, file))


def _records_in(files: Sequence[SourceFile], policy: Policy) -> Iterator[Record]:
    # Every run comes by here, and few need the readers.
    from audit_assets.formats.json_text.framing import NotALogError
    from audit_assets.ingest.reading import read_file

    groups = (files[first : first + _FILES_AT_ONCE] for first in range(0, len(files), _FILES_AT_ONCE))
    for file, stream in chain.from_iterable(map(opened, groups)):
        if not isinstance(stream, str):
            with suppress(NotALogError), wrap_storage_errors("read", file.url):
                for _, found in read_file(file, stream, policy.settings)[1]:
                    yield from (record for record in found if isinstance(record, Record))
