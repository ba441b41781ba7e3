"""Deletes the files of texts that `payloads` has made needless, and any text that no record has any longer."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from audit_assets.engine.run import Run
from audit_assets.engine.staleness import all_stale_days
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import TEXTS_FOLDER
from audit_assets.sessions.batches import batches_on, scan_records, scan_threads
from audit_assets.sessions.texts import KEYS, keys_in, scan_texts, spares_by_day, write_texts


def release_texts(run: Run) -> None:
    """After a commit, however the run has gone. What a killed run leaves, the next one releases."""
    lake = run.lake
    if not (names := lake.store.names_in(TEXTS_FOLDER)):
        return
    stale = all_stale_days(lake, [stage for stage in run.stages if "payloads" in stage.outputs], run.settings.first_day)
    builds = {day: built.built_from for day, built in lake.manifest.of("payloads").items() if day not in stale}
    batches = {batch for batch in lake.manifest.batches if f"{batch}.parquet" in names}
    waiting = scan_threads(lake.store, batches).filter(~pl.col("day").is_in(list(builds))).select("batch").unique()
    needless = [f"{batch}.parquet" for batch in batches.difference(waiting.collect()["batch"])]
    for day, spares in spares_by_day(names).items():
        if day in builds:
            needless += [name for name, build in spares.items() if build != builds[day]]
        else:
            needless += _trimmed(lake, day, spares)
    for name in needless:
        lake.store.delete(f"{TEXTS_FOLDER}/{name}")


def _trimmed(lake: Lake, day: date, spares: Iterable[str]) -> list[str]:
    """Text that is to be gone cannot wait for a build that may never come. Returns the files that have none left."""
    store, emptied = lake.store, []
    records = scan_records(store, batches_on(lake, [day])["batch"]).filter(day=day)
    keys = keys_in(records.select(KEYS.values()).collect())
    for name in spares:
        texts = scan_texts(store, [f"{TEXTS_FOLDER}/{name}"]).collect()
        if (kept := texts.join(keys, on="key", how="semi")).is_empty():
            emptied.append(name)
        elif len(kept) < len(texts):
            write_texts(store, name, kept)
    return emptied
