"""Keeps the part of past evidence that alerts can still depend on, so that a run reads only the days after it.

It is a cache: its name is a fingerprint of the days that it stands for, and without it they are all read.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import date
from itertools import accumulate

import polars as pl

from audit_assets.alerting.gauges import live_part
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake
from audit_assets.pipeline.staleness import LOGIC_REVISION, fingerprint
from audit_assets.tables.alerts import ALERT_EVIDENCE

_FOLDER = "_state/live_evidence"
# The next logs mostly change these.
_DAYS_LEFT_OUT = 2


def live_evidence(lake: Lake, finished: Collection[date]) -> pl.DataFrame:
    """Evidence that gives the same alerts as the whole table does. For the holder of the lock."""
    store, built = lake.store, lake.manifest.of(ALERT_EVIDENCE.name)
    days = sorted(built)
    settled = days[:-_DAYS_LEFT_OUT]
    stamps = ((day, built[day].digest, day in finished) for day in settled)
    names = [f"{each}.parquet" for each in accumulate(stamps, fingerprint, initial=fingerprint(LOGIC_REVISION))]
    stored = store.names_in(_FOLDER)

    rows, days_in_rows = pl.DataFrame(schema=ALERT_EVIDENCE.schema), 0
    for name in stored.intersection(names):
        with suppress(AuditError, pl.exceptions.PolarsError):
            rows, days_in_rows = store.scan([f"{_FOLDER}/{name}"], rows.schema).collect(), names.index(name)
    if unread := settled[days_in_rows:]:
        rows = live_part(pl.concat([rows, lake.scan(ALERT_EVIDENCE.name, unread).collect()]), finished)
        store.write_frame(f"{_FOLDER}/{names[-1]}", rows)
    # An old one may name a user who has since been forgotten.
    for name in stored - {names[-1]}:
        store.delete(f"{_FOLDER}/{name}")
    return pl.concat([rows, lake.scan(ALERT_EVIDENCE.name, days[len(settled) :]).collect()])
