"""`withdraw`: takes back all that some files gave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from itertools import compress, takewhile

import polars as pl

from audit_assets.engine.build import catch_up
from audit_assets.engine.run import Progress, Run
from audit_assets.errors import AuditError
from audit_assets.ingest.versions import discount
from audit_assets.lake.filesystems import locate
from audit_assets.lake.lake import Lake
from audit_assets.lake.ledger import LedgerEntry, file_id, load_ledger
from audit_assets.masking.masker import ANY_MARKER
from audit_assets.privacy.enforcement import REPORT, enforce
from audit_assets.sessions.batches import Revision, scan_records
from audit_assets.sessions.sealing import is_sealed


@dataclass(frozen=True)
class Withdrawal:
    files: list[str]
    records: int
    days: list[date]
    records_sealed: int
    """Those that stay, since their sessions are pruned and cannot be built again."""


def plan_withdrawal(lake: Lake, patterns: Sequence[str]) -> Withdrawal:
    return _plan(lake, _entries_of(load_ledger(lake), patterns))


def withdraw_files(run: Run, patterns: Sequence[str], progress: Progress) -> Withdrawal:
    with run.step("withdraw") as step:
        revision = Revision(run.lake)
        enforce(run, revision)
        entries = _entries_of(revision.ledger, patterns)
        plan = _plan(run.lake, entries)
        _remove(revision, entries, plan.days)
        step.days, step.rows_in, step.rows_out = len(plan.days), plan.records, 0
    catch_up(run, progress)
    return plan


def allow_files(run: Run, patterns: Sequence[str]) -> list[str]:
    """The next run that finds these files reads them."""
    with run.step("withdraw"):
        revision = Revision(run.lake)
        entries = [entry for entry in _entries_of(revision.ledger, patterns) if entry.status == "withdrawn"]
        for entry in entries:
            entry.version, entry.witness = "", None
        revision.commit()
        return sorted({entry.source_file for entry in entries})


def _entries_of(ledger: Sequence[LedgerEntry], patterns: Sequence[str]) -> list[LedgerEntry]:
    """By the ledger, since the files may be gone. A path there may be masked, but the file's id is of the true one."""
    files: set[str] = set()
    for pattern in patterns:
        url = locate(pattern)
        exact, globs = file_id(url), (url, url.replace("**/", ""), f"{url}/*")
        found = {entry.file_id for entry in ledger if entry.file_id == exact} or {
            entry.file_id
            for entry, path in zip(ledger, _unmasked(ledger, url), strict=True)
            if path.startswith(f"{url}/") or any(_matches(path, glob) for glob in globs)
        }
        if not found:
            raise AuditError(f"The lake has read no file at {url}. The table source_files lists those that it has.")
        files |= found
    return [entry for entry in ledger if entry.file_id in files]


def _unmasked(ledger: Sequence[LedgerEntry], url: str) -> list[str]:
    """Each entry's path, with the true names of the folders that `url` begins with, if it is in them."""
    named = list(takewhile(lambda part: not re.search("[*?]", part), url.split("/")))
    paths = [entry.source_file.split("/") for entry in ledger]
    stored = ["/".join(parts[: len(named)]) for parts in paths]
    guesses = ["/".join([*named, *parts[len(named) :]]) for parts in paths]
    is_right = [file_id(guess) == entry.file_id for guess, entry in zip(guesses, ledger, strict=True)]
    # A pseudonym is one folder's, so it also places the files whose own names are masked. A marker may be any folder's.
    known = {folder for folder in set(compress(stored, is_right)) if not re.search(ANY_MARKER, folder)}
    return [
        guess if is_it or folder in known else entry.source_file
        for entry, folder, guess, is_it in zip(ledger, stored, guesses, is_right, strict=True)
    ]


def _matches(path: str, glob: str) -> bool:
    """As in a shell, only `**` reaches into folders."""
    return fnmatchcase(path, glob) and ("**" in glob or path.count("/") == glob.count("/"))


def _plan(lake: Lake, entries: Sequence[LedgerEntry]) -> Withdrawal:
    records = scan_records(lake.store, lake.manifest.batches).filter(_is_of(entries))
    counts = records.group_by("day").agg(going=(~is_sealed).sum(), staying=is_sealed.sum()).collect()
    return Withdrawal(
        sorted({entry.source_file for entry in entries}),
        int(counts["going"].sum()),
        counts.filter(pl.col("going") > 0)["day"].sort().to_list(),
        int(counts["staying"].sum()),
    )


def _is_of(entries: Sequence[LedgerEntry]) -> pl.Expr:
    return pl.col("file_id").is_in([entry.file_id for entry in entries])


def _remove(revision: Revision, entries: Sequence[LedgerEntry], days: list[date]) -> None:
    manifest = revision.lake.manifest
    is_going = _is_of(entries) & ~is_sealed
    discount(entries, revision.remove_records(manifest.batches, lambda _: is_going))
    for entry in entries:
        entry.status, entry.read_at, entry.withdrawn_days = "withdrawn", datetime.now(UTC), days
        entry.records = entry.accepted = entry.ignored = entry.quarantined = 0
        entry.last_event_at, entry.bad_batches, entry.unreadable = None, [], {}
    revision.lake.store.delete(REPORT)
    revision.commit()
