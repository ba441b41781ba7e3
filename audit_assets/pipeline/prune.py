"""`prune`: expires payloads and events, and seals their days."""

from datetime import date

import polars as pl

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.governance.retention import PRUNED_TABLES, days_kept, is_expired
from audit_assets.lake.lake import Lake, open_lake
from audit_assets.lake.manifest import RECORDS
from audit_assets.lake.publish import edit_day
from audit_assets.pipeline.privacy import enforce, policy_of
from audit_assets.pipeline.progress import Progress, silent
from audit_assets.pipeline.revision import Revision
from audit_assets.pipeline.run import catch_up
from audit_assets.pipeline.run_log import Run, running
from audit_assets.pipeline.units import conversations_on
from audit_assets.sessions.events import sessionize
from audit_assets.sessions.sealing import emptied, is_sealed, session_numbers
from audit_assets.tables import TABLES

_RECORDS_AT_ONCE = 2_000_000


def prune(settings: Settings, is_dry_run: bool = False, progress: Progress = silent) -> pl.DataFrame:
    """Returns the rows that expire, counted by `table`, `date` and `agent`."""
    if not any(days_kept(settings, "payloads").values()):
        raise AuditError("Nothing is set to expire. Set `payloads_days` or `events_days` under [retention].")
    if is_dry_run:
        return _expired(open_lake(settings.lake), settings)
    with running(settings, "prune") as run:
        # A day is sealed as it stands, so it must be whole first.
        enforce(Revision(run.lake), policy_of(run.lake, settings))
        catch_up(run, progress)
        with run.step("prune") as step:
            expired = _expired(run.lake, settings)
            _expire(run, expired)
            step.days, step.rows_in, step.rows_out = expired["date"].n_unique(), int(expired["rows"].sum()), 0
        catch_up(run, progress)
        return expired


def _expired(lake: Lake, settings: Settings) -> pl.DataFrame:
    today, counts = lake.today(), []
    for table in PRUNED_TABLES:
        shortest = min(filter(None, days_kept(settings, table).values()), default=None)
        old = [
            day
            for day, built in lake.manifest.of(table).items()
            if built.rows and shortest and (today - day).days > shortest
        ]
        rows = lake.scan(table, old).filter(is_expired(settings, table, today))
        counts.append(rows.group_by("date", "agent").agg(rows=pl.len()).select(pl.lit(table).alias("table"), pl.all()))
    return pl.concat(counts).sort("table", "date", "agent").collect()


def _expire(run: Run, expired: pl.DataFrame) -> None:
    lake, manifest, revision = run.lake, run.lake.manifest, Revision(run.lake)
    last_day = max(expired["date"], default=date.min)
    newly_sealed = [day for day in sorted(manifest.of(RECORDS)) if manifest.sealed_through < day <= last_day]
    for days in manifest.in_groups(RECORDS, newly_sealed, _RECORDS_AT_ONCE):
        _seal(revision, run.settings, days)
    revision.tidy()
    for table in PRUNED_TABLES:
        days = sorted(set(expired.filter(table=table)["date"]))
        if days:
            manifest.pruned_through[table] = max(days[-1], manifest.pruned_through.get(table, date.min))
        # A prune that was killed may have replaced a file and not recorded that.
        unrecorded = [day for day, built in manifest.of(table).items() if built.is_in_doubt]
        keep = ~is_expired(run.settings, table, lake.today())
        for day in sorted({*days, *unrecorded}):
            edit_day(lake, TABLES[table], day, lambda rows, keep=keep: rows.filter(keep))  # type: ignore[misc]


def _seal(revision: Revision, settings: Settings, days: list[date]) -> None:
    """Empty the staged records of the days' sessions. That commits together with the days' being sealed."""
    lake, through = revision.lake, days[-1]
    numbers, live, batches = [], [], set()
    for records, in_batches in conversations_on(lake, days):
        sorted_out = sessionize(records, settings, lake.timezone)
        is_due = pl.col("date") <= through
        numbers.append(session_numbers(sorted_out.events.filter(is_due), sorted_out.numbered))
        live.append(session_numbers(sorted_out.events.filter(~is_due), sorted_out.numbered)["copy_id"])
        batches |= in_batches
    if batches:
        sealed, still_used = pl.concat(numbers).unique("copy_id"), pl.concat(live).implode()
        number = pl.col("copy_id").replace_strict(sealed["copy_id"], sealed["sealed_as"], default=None)
        is_left_over = ~is_sealed & (pl.col("day") <= through) & ~pl.col("copy_id").is_in(still_used)
        revision.edit_records(
            batches,
            lambda records: (
                records.with_columns(sealed_as=pl.coalesce("sealed_as", pl.when(~pl.col("is_late")).then(number)))
                .with_columns(pl.col("is_late") | is_left_over)
                .pipe(emptied)
            ),
        )
    expired = [reading.read_id for reading in revision.ledger if reading.date <= through]
    revision.edit_bad_records(lambda bad: policy_of(lake, settings).protect_bad_records(bad, expired))
    lake.manifest.pruned_through["payloads"] = through
    revision.commit()
