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
from audit_assets.privacy.policy import MODES, Policy
from audit_assets.sessions.batches import Revision, scan_records, scan_threads
from audit_assets.sessions.texts import KEYS, TextFinder, damaged_days, keys_in, lost_text, texts_in, write_spares

_RECORDS_AT_ONCE = 20_000


def salvage_texts(run: Run, accepts_loss: bool = False) -> None:
    """What is found is kept in spare files until the days have been built again."""
    lake = run.lake
    damaged = damaged_days(lake)
    days = sorted(lake.manifest.of("payloads")) if accepts_loss else damaged
    if not days or (lost := _lost(lake, days)).is_empty():
        return
    for texts in chain(_left_in(lake, damaged), _in_logs(run, set(lost["file_id"]))):
        found = texts.join(lost.select("day", "key"), on="key")
        write_spares(lake.store, found, dict.fromkeys(days, "salvage"))
        if (lost := lost.join(found, on="key", how="anti")).is_empty():
            return
    if not accepts_loss:
        raise lost_text(lake.store, min(lost["day"]))
    revision = Revision(lake)
    revision.forgo_lost_texts(lost["batch"])
    revision.commit()


def _lost(lake: Lake, days: Sequence[date]) -> pl.DataFrame:
    """The `day`, `batch`, `file_id` and `key` of each text that cannot be found."""
    store, finder, is_of_the_days = lake.store, TextFinder(lake), pl.col("day").is_in(days)
    batches = scan_threads(store, lake.manifest.batches).filter(is_of_the_days).select("batch").unique().collect()
    lost = []
    for batch in batches["batch"]:
        records = scan_records(store, [batch]).filter(is_of_the_days).with_columns(batch=pl.lit(batch))
        places = records.select("day", "batch", "file_id", "session_id", "trace_id", "thread", *KEYS.values()).collect()
        _, missing = finder.of(places).find(store, keys_in(places))
        lost.append(keys_in(places, "day", "batch", "file_id").join(missing, on="key"))
    return pl.concat(lost) if lost else pl.DataFrame()


def _left_in(lake: Lake, days: Iterable[date]) -> Iterator[pl.DataFrame]:
    for day in days:
        with suppress(AuditError, pl.exceptions.PolarsError):
            yield from (texts_in(rows, lake.manifest.salt) for rows in chunks_of(lake, "payloads", day))


def _in_logs(run: Run, file_ids: set[str]) -> Iterator[pl.DataFrame]:
    policy = Policy.of(run.lake, run.settings)
    records, settings = _records_in(_files(run, file_ids), policy), policy.settings
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        staged = policy.protect(staged_frame([as_block(some)], settings.hash_key, settings.text_key))
        # The rest of its conversation may have had a record masked further.
        masked = policy.tighten(staged, pl.lit(MODES.index("masked")))
        yield texts_in(pl.concat([staged, masked]), run.lake.manifest.salt)


def _files(run: Run, file_ids: set[str]) -> list[SourceFile]:
    """From the run's sources, or from where they were read on this machine."""
    paths = (entry.source_file for entry in load_ledger(run.lake) if entry.file_id in file_ids)
    files: set[SourceFile] = set()
    for source in (*run.settings.sources, *filter(os.path.isfile, paths)):
        with suppress(AuditError):
            files.update(list_sources([source], run.lake.store.url))
    return sorted(file for file in files if file_id(file.url) in file_ids)


def _records_in(files: Sequence[SourceFile], policy: Policy) -> Iterator[Record]:
    # Every run comes by here, and few need the readers.
    from audit_assets.formats.json_text.framing import NotALogError
    from audit_assets.ingest.reading import read_file

    for file, stream in opened(files):
        if not isinstance(stream, str):
            with suppress(NotALogError), wrap_storage_errors("read", file.url):
                for _, found in read_file(file, stream, policy.settings)[1]:
                    yield from (record for record in found if isinstance(record, Record))
