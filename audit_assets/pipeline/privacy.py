"""Takes out of the lake whatever the settings, and the list of forgotten users, no longer allow in it."""

from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.governance.forgetting import Eraser
from audit_assets.governance.policy import Policy, kept_strictness
from audit_assets.lake.journal import file_notes
from audit_assets.lake.lake import Lake
from audit_assets.lake.publish import edit_day
from audit_assets.pipeline.revision import Revision
from audit_assets.pipeline.sealed import sealed_days
from audit_assets.pipeline.staleness import fingerprint
from audit_assets.sessions.threads import with_conversations
from audit_assets.tables import TABLES
from audit_assets.tables.journal import JOURNAL


def policy_of(lake: Lake, settings: Settings) -> Policy:
    return Policy(settings, Eraser(tuple(lake.manifest.forgotten), settings.hash_key + lake.manifest.salt))


def is_enforced(lake: Lake, settings: Settings) -> bool:
    return lake.manifest.enforced == _terms(policy_of(lake, settings))


def enforce(revision: Revision, policy: Policy) -> None:
    """Apply a changed policy to all that is stored. Days that can be built again are left stale for that."""
    lake, terms = revision.lake, _terms(policy)
    if lake.manifest.enforced == terms:
        return
    has_new_ids = terms["forgotten"] != lake.manifest.enforced.get("forgotten") and bool(policy.eraser.forgotten)
    if has_new_ids:
        _erase_from_kept_days(lake, policy)
        revision.edit_records(lake.manifest.batches, policy.eraser.erase)
        names = policy.eraser.erase_mentions(pl.Series([each.source_file for each in revision.ledger], dtype=pl.String))
        for reading, name in zip(revision.ledger, names, strict=True):
            reading.source_file = name
    if lake.manifest.batches:
        _tighten(revision, policy, revision.index().collect())
    if not policy.keeps_excerpts:
        revision.edit_bad_records(policy.protect_bad_records)
    lake.manifest.enforced = terms
    revision.commit()


def tighten_conversations(revision: Revision, policy: Policy, index: pl.DataFrame) -> None:
    """A record may be staged before, or apart from, the one that names its agent or its user."""
    if not policy.is_uniform:
        _tighten(revision, policy, index)


def _tighten(revision: Revision, policy: Policy, index: pl.DataFrame) -> None:
    asked = policy.strictness("conversation", policy.settings.payloads)
    too_loose = with_conversations(index).with_columns(asked=asked).filter(kept_strictness < pl.col("asked"))
    threads = too_loose.unique("thread")
    strictness = pl.col("thread").replace_strict(threads["thread"], threads["asked"], default=None)
    revision.edit_records(too_loose["batch"], partial(policy.tighten, strictness=strictness))


def _terms(policy: Policy) -> dict[str, str]:
    modes = {name: agent.payloads for name, agent in policy.settings.agents.items() if agent.payloads}
    return {"modes": fingerprint(policy.settings.payloads, modes), "forgotten": fingerprint(policy.eraser.forgotten)}


def _erase_from_kept_days(lake: Lake, policy: Policy) -> None:
    """Sealed days and the journal are never built again, so they are edited."""
    file_notes(lake)
    journal = {table.name: sorted(lake.manifest.of(table.name)) for table in JOURNAL}
    for table, days in (sealed_days(lake, policy.settings) | journal).items():
        for day in days:
            edit_day(lake, TABLES[table], day, partial(_erased, lake, policy, table, day))


def _erased(lake: Lake, policy: Policy, table: str, day: date, rows: pl.DataFrame) -> pl.DataFrame:
    is_theirs = pl.col("user_id").is_in(policy.eraser.stand_ins).fill_null(False)
    if table == "payloads":
        owners = policy.eraser.erase(lake.scan("events", [day]).select("event_id", "user_id").collect())
        rows = rows.join(owners.filter(is_theirs), on="event_id", how="anti", maintain_order="left")
    rows = policy.eraser.erase(rows)
    if {"user_id", "template"} <= set(rows.columns):
        return rows.with_columns(pl.when(is_theirs).then(policy.hashed_template()).otherwise("template"))
    return rows
