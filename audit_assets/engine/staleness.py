"""Which days are stale: those whose inputs or settings are not the ones they were built from."""

import hashlib
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache

import msgspec

from audit_assets.engine.stage import Input, Stage
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import RECORDS, Manifest

LOGIC_REVISION = 8
"""Raise it when a change to any stage should rebuild the days that exist."""


def due_days(lake: Lake, stage: Stage, first_day: date | None, forced: Sequence[date] = ()) -> dict[date, str]:
    """What a run builds. An unfinished day is not stale, so it holds up no prune and sets off no sensor."""
    return stale_days(lake, stage, first_day, [*stage.unfinished(lake), *forced])


def stale_days(lake: Lake, stage: Stage, first_day: date | None, also: Sequence[date] = ()) -> dict[date, str]:
    """The stage's stale days in order, each with the fingerprint it will have once built."""
    manifest = lake.manifest
    days = _days_of(manifest, stage, first_day)
    read = [(source.table, input_days(manifest, stage, source, days)) for source in stage.inputs if not source.is_whole]
    whole = [
        sorted((day, built.digest) for day, built in manifest.of(source.table).items())
        for source in stage.inputs
        if source.is_whole
    ]
    basis = fingerprint(LOGIC_REVISION, stage.settings, whole)
    # On S3 a listing is a request, and a table that is stale anyway needs none.
    present = cache(lake.store.names_in)

    stale = {}
    for day in days:
        due = fingerprint(
            basis, [[manifest.of(table)[other].digest for other in wanted[day]] for table, wanted in read]
        )
        for table in stage.outputs:
            built = manifest.of(table).get(day)
            is_fresh = built is not None and built.built_from == due and f"{day}.parquet" in present(table)
            if day in also or not is_fresh:
                stale[day] = due
    return stale


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]


def input_days(manifest: Manifest, stage: Stage, source: Input, days: Sequence[date]) -> dict[date, list[date]]:
    """For each of `days`, the days of `source` that building it reads."""
    if source.is_whole:
        return dict.fromkeys(days, sorted(manifest.of(source.table)))
    if source.by_when_it_happened:
        reaching = manifest.days_reaching(source.table)
    else:
        reaching = {day: [day] for day in manifest.of(source.table)}
    found, is_per_session = {}, not stage.inputs[0].by_when_it_happened
    for day in days:
        last = max([day, *manifest.later_days(day)]) if is_per_session and source.days_after else day
        offsets = range(-source.days_before, (last - day).days + source.days_after + 1)
        found[day] = sorted({filed for offset in offsets for filed in reaching.get(day + timedelta(offset), ())})
    return found


def days_read(manifest: Manifest, stage: Stage, days: Sequence[date]) -> dict[str, set[date]]:
    """By table, all that building the days reads."""
    return {source.table: set().union(*input_days(manifest, stage, source, days).values()) for source in stage.inputs}


def _days_of(manifest: Manifest, stage: Stage, first_day: date | None) -> list[date]:
    """The days of its first input, and any it has had before: a day whose rows have moved away must be emptied."""
    first = stage.inputs[0]
    days = manifest.days_reaching(first.table) if first.by_when_it_happened else manifest.of(first.table)
    earliest = first_day if first_day and first.table == RECORDS else date.min
    # Even if it is too early, one day is built, so that each table has a file.
    wanted = [day for day in days if day >= earliest] or sorted(days)[-1:]
    return sorted({*wanted, *manifest.of(stage.name)})


def all_stale_days(lake: Lake, stages: Sequence[Stage], first_day: date | None) -> dict[date, str]:
    """Each day with the first stage at which it is stale. Building that makes later ones stale in turn."""
    first: dict[date, str] = {}
    for stage in stages:
        first = dict.fromkeys(stale_days(lake, stage, first_day), stage.name) | first
    return dict(sorted(first.items()))
