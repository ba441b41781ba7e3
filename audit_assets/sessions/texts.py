"""Stores text once. A staged record has a key in place of each text, and `payloads` has the text.

A text is always in at least one of three places:

- its batch's file of texts, until every day of that batch has been built;
- `payloads`, under the day of its record;
- a *spare* file of that day, which has what `payloads` does not: what only a copy said, or what is filed under an
  earlier day. `prune` and `forget` edit a sealed day's `payloads`, so all the texts that it still needs are spare.

A key is a hash of the text, so any file that has the text will do.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import polars as pl

from audit_assets.engine.checks import first_changed, require_intact
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.manifest import TEXTS_FOLDER
from audit_assets.lake.store import Store
from audit_assets.masking.hashing import in_hex, short_digest
from audit_assets.sessions.ordering import conversation_of_session
from audit_assets.tables.events import PAYLOADS, TEXT_NAMES

KEYS = {name: f"{name}_key" for name in TEXT_NAMES}
NAMED_AFTER = ("session_id", "trace_id", "thread")
"""What a conversation may be named after."""

_SCHEMA = pl.Schema({"key": pl.UInt64(), "text": pl.String()})
_STRETCH_ROWS, _STRETCHES_AT_ONCE = PAYLOADS.row_group, 4
_FEW_FILES = 8


def key_of(text: pl.Expr, salt: str) -> pl.Expr:
    """Salted, since two texts with one unsalted hash are easy to write."""
    return short_digest(text, int(salt[:15], 16))


def _filled(rows: pl.DataFrame) -> list[str]:
    return [name for name in TEXT_NAMES if rows[name].count()]


def texts_in(rows: pl.DataFrame, salt: str, *kept: str) -> pl.DataFrame:
    """The `key` and `text` of each text in records or payloads."""
    columns = (rows.select(*kept, text=name).drop_nulls("text") for name in _filled(rows))
    texts = pl.concat([rows.clear().select(*kept, text=TEXT_NAMES[0]), *columns])
    return texts.select(*kept, key=key_of(pl.col("text"), salt), text="text")


def keys_in(records: pl.DataFrame, *kept: str) -> pl.DataFrame:
    return pl.concat(records.select(*kept, key=name).drop_nulls("key") for name in KEYS.values())


def without_texts(records: pl.DataFrame, salt: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records with keys in place of their texts, and those texts."""
    names = _filled(records)
    keyed = records.with_columns(key_of(pl.col(name), salt).alias(KEYS[name]) for name in names)
    texts = (keyed.select(key=KEYS[name], text=name).drop_nulls() for name in names)
    return keyed.drop(names), pl.concat([_SCHEMA.to_frame(), *texts])


def write_texts(store: Store, name: str, texts: pl.DataFrame, is_brief: bool = False) -> None:
    """A file that `is_brief` should be gone by the end of the run, so on a disk it is not worth compressing."""
    if not texts.is_empty():
        distinct = texts.select(_SCHEMA.names()).filter(pl.col("key").is_first_distinct())
        write = store.temp_draft if is_brief and not store.is_remote else store.temp_frame
        store.put(write(distinct), f"{TEXTS_FOLDER}/{name}")


def scan_texts(store: Store, files: Sequence[str]) -> pl.LazyFrame:
    return store.scan(files, _SCHEMA)


def write_spares(store: Store, texts: pl.DataFrame, builds: Mapping[date, str]) -> None:
    """`texts` have their `day`. They are kept until it is built from another fingerprint than that in `builds`."""
    for (day,), of_day in texts.partition_by("day", as_dict=True).items():
        # So that a unit which runs twice leaves one file.
        content = hashlib.sha256(str(of_day["key"].unique().sort().to_list()).encode()).hexdigest()[:16]
        write_texts(store, f"{day}.{builds[day]}.{content}.parquet", of_day)


def spare_of(name: str) -> tuple[date, str] | None:
    """The day and the fingerprint, if the file is a spare one."""
    found = re.fullmatch(r"(\d{4}-\d\d-\d\d)\.(\w+)\.\w+\.parquet", name)
    return (date.fromisoformat(found[1]), found[2]) if found else None


def spares_by_day(names: Iterable[str]) -> dict[date, dict[str, str]]:
    """Each day's spare files among these, in order, with the fingerprint of each."""
    by_day: dict[date, dict[str, str]] = {}
    for name in sorted(names):
        if spare := spare_of(name):
            day, build = spare
            by_day.setdefault(day, {})[name] = build
    return by_day


def not_in_payloads(records: pl.DataFrame, payloads: pl.DataFrame, salt: str) -> pl.DataFrame:
    held = texts_in(payloads, salt, "date").select("key", day="date")
    return texts_in(records, salt, "day").join(held, on=["day", "key"], how="anti")


@dataclass(frozen=True)
class Texts:
    """Where the texts of some records are, in the order to look."""

    salt: str
    files: Sequence[str]
    """Those of their batches, and the spare ones of their days."""
    stretches: Sequence[tuple[str, int]]
    """The file and first row of each stretch of `payloads` that has one of their conversations."""
    payloads: Sequence[str]
    """Whole files, for a conversation that has changed its name."""

    def restored(self, store: Store, records: pl.DataFrame, may_lack: bool = False) -> pl.DataFrame:
        """The records with their texts. A batch of format 1 has them in place already."""
        texts, missing = self.find(store, keys_in(records))
        if not (missing.is_empty() or may_lack):
            raise lost_text(store, min(keys_in(records, "day").join(missing, on="key")["day"]))

        def text_of(name: str) -> pl.Expr:
            found = records.select(key=KEYS[name]).join(texts, on="key", how="left", maintain_order="left")
            return pl.coalesce(name, found["text"])

        keyed = (name for name, key in KEYS.items() if records[key].count())
        return records.with_columns(map(text_of, keyed)).drop(KEYS.values())

    def find(self, store: Store, keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The `key` and `text` of those that are found, and the keys of the others."""
        found, missing = [_SCHEMA.to_frame()], keys.unique()
        for texts in self._candidates(store, missing) if len(missing) else ():
            found.append(texts.join(missing.lazy(), on="key", how="semi").collect(engine="streaming").unique("key"))
            if (missing := missing.join(found[-1], on="key", how="anti")).is_empty():
                break
        return pl.concat(found), missing

    def _candidates(self, store: Store, keys: pl.DataFrame) -> Iterator[pl.LazyFrame]:
        yield scan_texts(store, self.files if len(self.files) <= _FEW_FILES else _having(store, self.files, keys))
        yield from self._in(store, self.stretches)
        for file in self.payloads:
            rows = store.scan([file]).select(pl.len()).collect().item()
            yield from self._in(store, [(file, start) for start in range(0, rows, _STRETCH_ROWS)])

    def _in(self, store: Store, stretches: Sequence[tuple[str, int]]) -> Iterator[pl.LazyFrame]:
        for first in range(0, len(stretches), _STRETCHES_AT_ONCE):
            scans = (
                store.scan([file], PAYLOADS.schema).select(TEXT_NAMES).slice(start, _STRETCH_ROWS)
                for file, start in stretches[first : first + _STRETCHES_AT_ONCE]
            )
            # In one query, Polars would share the scan among the slices, and read the file from its start.
            yield texts_in(pl.concat(scan.collect() for scan in scans), self.salt).lazy()


def _having(store: Store, files: Sequence[str], keys: pl.DataFrame) -> list[str]:
    """A big day may have a spare file from each of its units. Of those with a common text, the first will do."""
    held = pl.concat(scan_texts(store, [file]).select("key", file=number) for number, file in enumerate(files))
    firsts = held.join(keys.lazy(), on="key", how="semi").group_by("key").min().select("file").unique()
    return [files[number] for number in sorted(firsts.collect(engine="streaming")["file"])]


def lost_text(store: Store, day: date) -> AuditError:
    return AuditError(
        f"Some text is neither in {store.url}/{file_of('payloads', day)} nor under {TEXTS_FOLDER}. Restore those, name"
        " the logs that it came from in a run, or go on without it with `agent-audit run --accept-loss`."
    )


class TextFinder:
    """Says where texts are. It holds until `payloads` is next built."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._names = lake, lake.store.names_in(TEXTS_FOLDER)
        self._spares = spares_by_day(self._names)
        self._stretches: dict[date, pl.DataFrame] = {}

    def has_file(self, batch: str) -> bool:
        return f"{batch}.parquet" in self._names

    def of(self, index: pl.DataFrame) -> Texts:
        """For the records that these rows of the index stand for."""
        batches = sorted(filter(self.has_file, index["batch"].unique()))
        released = index.filter(~pl.col("batch").is_in(batches))
        days = sorted(released["day"].unique())
        spares = [f"{TEXTS_FOLDER}/{name}" for day in days for name in self._spares.get(day, ())]
        days = [day for day in days if day in self._days_with_payloads]
        ids = released.select(NAMED_AFTER).with_columns(in_hex("thread"))
        names = pl.concat(ids.select(name=short_digest(pl.col(name))) for name in NAMED_AFTER)
        stretches = [
            (file_of("payloads", day), start)
            for day in days
            for start in self._stretches_of(day).join(names, on="name", how="semi")["start"].unique().sort()
        ]
        own = [f"{TEXTS_FOLDER}/{batch}.parquet" for batch in batches]
        return Texts(self._lake.manifest.salt, own + spares, stretches, self._lake.files("payloads", days))

    @cached_property
    def _days_with_payloads(self) -> set[date]:
        """A run that was killed may have replaced an empty file and not recorded that."""
        built = self._lake.manifest.of("payloads")
        return {day for day in built if built[day].rows or built[day].is_dirty}.difference(damaged_days(self._lake))

    def _stretches_of(self, day: date) -> pl.DataFrame:
        """The `start` of each stretch of the day's `payloads`, with a hash of each conversation's `name` in it."""
        lake = self._lake
        if day not in self._stretches:
            if not lake.manifest.of("payloads")[day].is_dirty and first_changed(lake, "payloads", [day]):
                # Reporting that commits, and the caller may be halfway through a change.
                lake.roll_back()
                require_intact(lake, "payloads", [day])
            rows = lake.scan("payloads", [day]).with_row_index("row")
            sessions = rows.select("session_id", start=pl.col("row") // _STRETCH_ROWS * _STRETCH_ROWS).unique()
            names = sessions.select("start", name=short_digest(conversation_of_session))
            self._stretches[day] = names.collect(engine="streaming")
        return self._stretches[day]


def damaged_days(lake: Lake) -> list[date]:
    """Those whose file of `payloads` is missing, or is known not to be the one that was written."""
    built = lake.manifest.of("payloads")
    present = lake.store.names_in("payloads") if built else set()
    return sorted(day for day in built if built[day].is_corrupt or f"{day}.parquet" not in present)
