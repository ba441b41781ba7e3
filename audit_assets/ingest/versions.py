"""Takes out of the lake the records that a file's new version replaces. What has only gone from the file stays."""

import hashlib
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

import polars as pl

from audit_assets.lake.ledger import LedgerEntry
from audit_assets.lake.store import Store
from audit_assets.sessions.batches import Revision, scan_obsolete, scan_records, write_obsolete
from audit_assets.sessions.sealing import is_sealed
from audit_assets.sessions.texts import KEYS, key_of
from audit_assets.tables.vocabulary import FILE_SESSION, IdKind

COMPARED = (
    *("file_id", "copy_id", "record_id", "id_kind", "session_id", "producer_id", "kind", "phase", "ts", "ended_at"),
    *("position", "source_line", "name", "input_hash", "output_hash"),
)

_written_at = pl.coalesce("ended_at", "ts")
_is_timed = pl.col("ts").is_not_null()
# A session that is named for its file's first record changes its name when that is corrected.
_session = pl.col("session_id").str.replace(f"^{FILE_SESSION}.*", FILE_SESSION)
_is_random = pl.col("producer_id").str.contains(r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-|[0-9A-Za-z]{16}").fill_null(False)


_WITNESS_BYTES = 4096


def replaced(gone: pl.DataFrame, new: pl.DataFrame, unchanged: pl.DataFrame, is_misread: bool = False) -> pl.DataFrame:
    """Those of the records that are `gone` from their files whose place a `new` one has taken.

    If they were misread, their ids and sessions may have been too, and are not relied on.
    """
    gone, new = gone.with_row_index("row"), new.with_row_index("row")
    by_id = _with_the_same_id(gone, new, unchanged)
    others = gone.join(by_id, on="row", how="anti").filter(
        pl.col("id_kind").eq_missing(IdKind.CONTENT.value) | is_misread
    )
    new = new.join(gone, on=["file_id", "record_id"], how="anti")
    place = [*([] if is_misread else [_session]), pl.col("kind", "phase")]
    found = (
        by_id,
        _matched(
            _not_rotated(others.filter(_is_timed), gone, new, unchanged), new, [*place, _written_at], by_rank=True
        ),
        _at_the_same_step(others.filter(~_is_timed), new, unchanged, place),
        _runs_with_the_same_steps(gone, new),
    )
    return gone.join(pl.concat(found), on="row", how="semi").drop("row")


def _matched(gone: pl.DataFrame, new: pl.DataFrame, key: list[pl.Expr], by_rank: bool = False) -> pl.DataFrame:
    def keyed(records: pl.DataFrame) -> pl.DataFrame:
        keys = records.sort("source_line", "position").select("row", key=pl.struct("file_id", *key))
        return keys.with_columns(rank=pl.int_range(pl.len()).over("key") if by_rank else 0)

    return keyed(gone).join(keyed(new), on=["key", "rank"], how="semi", nulls_equal=True).select("row")


def _with_the_same_id(gone: pl.DataFrame, new: pl.DataFrame, unchanged: pl.DataFrame) -> pl.DataFrame:
    """A counter starts again after a rotation. So it needs the same time, or its line in a file that has stayed."""
    record_id = pl.col("record_id")
    is_unique = pl.col("id_kind").ne_missing(IdKind.PRODUCER.value) | _is_random
    in_a_kept_file = gone.join(unchanged.filter(_is_timed), on="file_id", how="semi")
    return pl.concat(
        [
            _matched(gone.filter(is_unique), new, [record_id]),
            _matched(
                gone.filter(_is_random, _is_timed, id_kind=IdKind.PRODUCER.value),
                new,
                [pl.col("producer_id", "kind", "phase"), _written_at],
            ),
            *(_matched(gone, new, [record_id, time]) for time in (pl.col("ts"), _written_at)),
            _matched(in_a_kept_file, new, [record_id, pl.col("source_line")]),
        ]
    )


def _not_rotated(records: pl.DataFrame, gone: pl.DataFrame, new: pl.DataFrame, unchanged: pl.DataFrame) -> pl.DataFrame:
    """A file that begins where it used to end was rotated, though its two ends may share a second."""
    was = gone.group_by("file_id").agg(began=_written_at.min(), ended=_written_at.max())
    now = pl.concat(each.select("file_id", at=_written_at) for each in (new, unchanged)).group_by("file_id").min()
    rotated = was.join(now, on="file_id").filter(pl.col("at") >= pl.col("ended"), pl.col("at") > pl.col("began"))
    return records.join(rotated, on="file_id", how="anti")


def _at_the_same_step(
    gone: pl.DataFrame, new: pl.DataFrame, unchanged: pl.DataFrame, place: list[pl.Expr]
) -> pl.DataFrame:
    """With no times, most of a session must say what it did. Else another run has been written over it."""
    step, session = [*place, pl.col("position")], ["file_id", "session_id"]
    alike = _matched(gone, new, [*step, pl.col("name", "input_hash", "output_hash", "thought")])
    votes = pl.concat(
        [
            gone.select(*session, is_alike=pl.col("row").is_in(alike["row"].implode())),
            unchanged.select(*session, is_alike=True),
        ]
    )
    rewritten = votes.group_by(session).mean().filter(pl.col("is_alike") > 0.5)
    return _matched(gone.join(rewritten, on=session, how="semi"), new, step)


def _runs_with_the_same_steps(gone: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """A run that is named for its whole content has a new name once its reward or its usage is corrected."""
    step = pl.struct("producer_id", "name").filter(pl.col("producer_id").is_not_null())
    steps = step.hash().sum().over("file_id", "session_id").alias("steps")
    old, corrected = (records.filter(~_is_timed).with_columns(steps) for records in (gone, new))
    return old.filter(pl.col("steps") != 0).join(corrected, on=["file_id", "steps"], how="semi").select("row")


class Earlier(NamedTuple):
    """What the lake has of a file that is read again."""

    entry: LedgerEntry
    rotated_batches: Sequence[str]
    """Those with what the file held before it was last rotated or cut short."""
    is_misread: bool
    """Its reader or mapping has changed since."""


def witness(stream: IO[bytes], size: int, key: str) -> str:
    """A hash of the two ends of the file's first `size` bytes, which appending leaves as they are."""
    hashed = hashlib.sha256(f"{key} {size}".encode())
    for start in (max(size - _WITNESS_BYTES, 0), 0):
        stream.seek(start)
        hashed.update(stream.read(min(size, _WITNESS_BYTES)))
    stream.seek(0)
    return hashed.hexdigest()[:32]


def is_still(stream: IO[bytes], size: int) -> bool:
    return not stream.closed and stream.seek(0, io.SEEK_END) == size


def find_obsolete(
    store: Store, entries: Sequence[LedgerEntry], earlier: Mapping[str, Earlier], seen: pl.DataFrame, salt: str
) -> None:
    """Set each reading's `obsolete` and `replaced`. `seen` has the `file_id` and `copy_id` of all that it found."""
    again = {entry.file_id: entry for entry in entries if entry.file_id in earlier and entry.accepted}
    current = {batch for file in again for batch in earlier[file].entry.batches}
    rotated = {batch for file in again if earlier[file].is_misread for batch in earlier[file].rotated_batches}
    if not current | rotated:
        return
    old = _records_of(store, current | rotated, list(again), salt)
    gone = old.join(seen.lazy(), on=["file_id", "copy_id"], how="anti").filter(~is_sealed).collect()
    if gone.is_empty():
        return
    in_place = pl.DataFrame(
        [(file, batch) for file in again for batch in earlier[file].entry.batches], ["file_id", "batch"], orient="row"
    ).cast(pl.String)
    rows = dict(old.join(in_place.lazy(), on=["file_id", "batch"]).group_by("file_id").len().collect().iter_rows())
    # All that these held is still in them, so a record that they no longer give was misread or half written.
    whole = [
        file
        for file, entry in again.items()
        if entry.has_only_grown and rows.get(file, 0) <= earlier[file].entry.accepted
        if not earlier[file].is_misread or entry.quarantined <= earlier[file].entry.quarantined
    ]
    found = [gone.join(in_place, on=["file_id", "batch"], how="semi").filter(pl.col("file_id").is_in(whole))]
    rest = gone.join(found[0], on=["file_id", "batch", "copy_id"], how="anti")
    misread = [file for file in again if earlier[file].is_misread]
    is_rotated = ~pl.struct("file_id", "batch").is_in(in_place.to_struct().implode())
    for (is_misread, was_rotated), some in rest.group_by(is_misread=pl.col("file_id").is_in(misread), old=is_rotated):
        files = some["file_id"].unique().to_list()
        added = {batch for file in files for batch in again[file].batches} - current - rotated
        new = _records_of(store, added, files, salt).filter(~is_sealed).collect()
        unchanged = old.filter(pl.col("file_id").is_in(files)).join(seen.lazy(), on=["file_id", "copy_id"], how="semi")
        kept = unchanged.collect()
        # Earlier releases took a correction for a rotation, and have staged both versions.
        candidates = pl.concat([new, kept]) if was_rotated else new
        found.append(replaced(some, candidates, kept.clear() if was_rotated else kept, is_misread and not was_rotated))
    obsolete = pl.concat(found).select("batch", "file_id", "copy_id", is_misread=pl.col("file_id").is_in(misread))
    if not obsolete.is_empty():
        name = write_obsolete(store, obsolete)
        for file, count in obsolete.group_by("file_id").len().iter_rows():
            again[file].obsolete, again[file].replaced = name, count


def _records_of(store: Store, batches: set[str], files: list[str], salt: str) -> pl.LazyFrame:
    thought = pl.coalesce(KEYS["thought"], key_of(pl.col("thought"), salt)).alias("thought")
    scans = (
        scan_records(store, [batch] if batch else []).select(*COMPARED, thought, "sealed_as", batch=pl.lit(batch))
        for batch in sorted(batches) or [""]
    )
    return pl.concat(scans).filter(pl.col("file_id").is_in(files))


def remove_obsolete(revision: Revision, entries: Sequence[LedgerEntry]) -> None:
    """Before the entries' own batches are added. An exact copy of a misread record goes too, whatever its file."""
    names = {entry.obsolete for entry in entries if entry.obsolete}
    for entry in entries:
        entry.obsolete = None
    if not names:
        return
    obsolete = scan_obsolete(revision.lake.store, names).collect()
    misread = obsolete.filter("is_misread")["copy_id"].unique()
    # Not if a file that has just been read still gives it.
    fresh = {entry.file_id for entry in entries if not entry.is_replaced}
    by_batch = obsolete.partition_by("batch", as_dict=True)
    rotated = {batch for entry in revision.ledger if entry.is_replaced for batch in entry.batches}
    in_place = {(each.file_id, batch) for each in entries if not each.is_replaced for batch in each.batches}

    def choose(batch: str) -> pl.Expr:
        own = by_batch.get((batch,), obsolete.clear()).select(pl.concat_str("file_id", "copy_id")).to_series()
        is_listed = pl.concat_str("file_id", "copy_id").is_in(own.implode())
        spared = [file for file in fresh if batch not in rotated or (file, batch) in in_place]
        is_copy = pl.col("copy_id").is_in(misread.implode()) & ~pl.col("file_id").is_in(spared)
        return (is_listed | is_copy) & ~is_sealed

    batches = revision.lake.manifest.batches if len(misread) else obsolete["batch"].unique().to_list()
    discount(revision.ledger, revision.remove_records(batches, choose))


def discount(ledger: Sequence[LedgerEntry], removed: Counter[str]) -> None:
    """Take the records that are gone off their files' counts."""
    for entry in sorted(ledger, key=lambda entry: entry.is_replaced):
        taken = min(entry.staged, removed[entry.file_id])
        entry.staged -= taken
        removed[entry.file_id] -= taken
