"""Takes out of the lake whatever the settings, and the list of forgotten users, no longer allow in it."""

from datetime import date
from functools import partial
from typing import NamedTuple

import msgspec
import polars as pl

from audit_assets.config import Settings
from audit_assets.config.cost import Owner
from audit_assets.engine.run import Run
from audit_assets.engine.settings import remembered, stored_budgets
from audit_assets.engine.staleness import fingerprint
from audit_assets.errors import AuditError
from audit_assets.lake.annotations import edit_annotations
from audit_assets.lake.catalog import ANNOTATIONS, TABLES
from audit_assets.lake.journal import flush_journal
from audit_assets.lake.lake import Lake, file_of
from audit_assets.lake.publish import Publication, edit_days
from audit_assets.lake.seals import add_seals, edit_seals, seals_of
from audit_assets.lake.store import Store
from audit_assets.masking.forgetting import Eraser
from audit_assets.privacy.late import finish_sealed_calls
from audit_assets.privacy.policy import MASKING_REVISION, Policy, as_hashes, kept_strictness
from audit_assets.sessions.batches import Edit, Revision, scan_records
from audit_assets.sessions.conversations import units_of
from audit_assets.sessions.events import number_records
from audit_assets.sessions.ordering import conversation_of_session, number_of_session
from audit_assets.sessions.owners import OWNED_TABLES, Protector
from audit_assets.sessions.threads import connected, with_conversations
from audit_assets.tables.journal import PIPELINE_RUNS, QUALITY_CHECKS

REPORT = "report.html"
"""The lake's own report. It quotes sessions and cannot be edited, so it goes whenever text or an id does."""


class Owned(NamedTuple):
    records: pl.DataFrame
    """Each one's `copy_id`, `conversation` and `sealed_as`."""
    batches: set[str]

    @property
    def is_record(self) -> pl.Expr:
        return pl.col("copy_id").is_in(self.records["copy_id"].implode())

    @property
    def is_sealed_session(self) -> pl.Expr:
        sealed = self.records.select(pl.format("{} {}", "sealed_as", "conversation")).to_series().drop_nulls()
        return pl.format("{} {}", number_of_session, conversation_of_session).is_in(sealed.implode())

    @property
    def is_conversation(self) -> pl.Expr:
        return conversation_of_session.is_in(self.records["conversation"].implode())


def _owned_by(lake: Lake, index: pl.DataFrame, policy: Policy) -> Owned | None:
    """The records of the forgotten users. `index` has whole conversations."""
    stand_ins, files = policy.eraser.stand_ins, _files_of_the_forgotten(lake.store, index, policy)
    is_named = pl.col("user_id").is_in(stand_ins).fill_null(False)
    is_wanted = is_named | pl.col("thread").is_in(files["thread"].implode())
    if not index.select(is_wanted.any()).item():
        return None
    threads = with_conversations(index).with_columns(is_wanted=is_wanted)
    is_in_their_file = pl.col("source_file").is_in(files["source_file"].unique().implode())
    is_theirs_by_path = (is_in_their_file.any() & (pl.col("user_id").count() == 0)).over("run")
    # To give feedback on another's session does not make it one's own.
    is_first = pl.col("user_id").sort_by("ts", "position", nulls_last=True).first(ignore_nulls=True).is_in(stand_ins)
    is_sealed_with = pl.col("sealed_as").is_not_null() & is_named.any().over("conversation", "sealed_as")
    found, batches = [], set()
    for unit in units_of(lake, threads):
        records = number_records(unit.records(lake.store))
        theirs = records.filter(is_named | is_first.over("run") | is_sealed_with | is_theirs_by_path)
        found.append(theirs.select("copy_id", "conversation", "sealed_as"))
        batches |= unit.batches
    return Owned(pl.concat(found), batches)


def _files_of_the_forgotten(store: Store, index: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """Each `thread` with a `source_file` whose path, by `[[owners]]`, names a forgotten user."""
    owners = _naming_users(policy)
    files = scan_records(store, index["batch"] if owners else ()).select("thread", "source_file").unique().collect()
    if not owners:
        return files
    users = Protector(policy.masker, policy.eraser).users_by_path(owners, files["source_file"])
    return files.join(users.filter(pl.col("user_id").is_in(policy.eraser.stand_ins)), on="source_file", how="semi")


def _naming_users(policy: Policy) -> list[Owner]:
    """None until somebody is forgotten."""
    return [owner for owner in policy.settings.owners if "user" in owner.names and policy.eraser.forgotten]


def _sealed_days(run: Run) -> dict[str, list[date]]:
    """By table, for those that have any. A restatement cannot be built again either."""
    manifest = run.lake.manifest
    return {"restatements": sorted(manifest.of("restatements"))} | {
        table: sorted(days)
        for stage in run.stages
        for table in stage.outputs
        if (days := manifest.of(table).keys() & manifest.sealed_for(stage.needs(table)))
    }


def require_sealed_files(run: Run, accepts_loss: bool = False) -> None:
    """A missing day is left empty only if the user says so, or if it held nothing but text, which was to expire."""
    lake = run.lake
    for table, days in _sealed_days(run).items():
        present = lake.store.names_in(table)
        lost = [day for day in days if f"{day}.parquet" not in present]
        with_rows = [day for day in lost if lake.manifest.of(table)[day].rows and table != "payloads"]
        if with_rows and not accepts_loss:
            raise AuditError(
                f"{lake.store.url}/{file_of(table, with_rows[0])} is missing, and cannot be built again."
                " Restore it, or go on without its rows with `agent-audit run --accept-loss`."
            )
        if with_rows and table == "events":
            # As if they had expired, so that their sessions and calls are kept.
            add_seals(lake, table, seals_of(lake, "payloads", with_rows))
        if lost:
            nothing = Publication(lake, TABLES[table], lost)
            nothing.prepare()
            lake.commit()
            nothing.publish({})
            lake.commit()


policy_of = Policy.of


def is_enforced(lake: Lake, settings: Settings) -> bool:
    return lake.manifest.enforced == _terms(policy_of(lake, settings))


def enforce(run: Run, revision: Revision) -> None:
    """Apply a changed policy to all that is stored. Days that can be built again are left stale for that."""
    lake, policy = run.lake, policy_of(run.lake, run.settings)
    require_sealed_files(run)
    finish_sealed_calls(lake, run.settings)
    terms = _terms(policy)
    if lake.manifest.enforced == terms:
        return
    if lake.manifest.batches:
        lake.store.delete(REPORT)
    if policy.eraser.forgotten and terms["forgotten"] != lake.manifest.enforced.get("forgotten"):
        _erase_ids(revision, policy.eraser)
        if "budgets" in lake.manifest.settings:
            lake.manifest.settings["budgets"] = msgspec.to_builtins(
                stored_budgets(lake, remembered(lake, run.settings))
            )
    if lake.manifest.batches and terms["masking"] != lake.manifest.enforced.get("masking"):
        _mask_again(run, revision, policy)
    if lake.manifest.batches:
        index = revision.index().collect()
        owned = _owned_by(lake, index, policy)
        _edit_sealed_days(run, policy, _with_strictness(index, policy).unique("conversation"), owned)
        for table in ANNOTATIONS.values():
            if owned and "session_id" in table.schema:
                edit_annotations(lake.store, table, partial(policy.eraser.erase_own, is_theirs=owned.is_conversation))
        _tighten(revision, policy, index, owned)
    if not policy.keeps_excerpts:
        revision.edit_bad_records(policy.protect_bad_records)
    for name in OWNED_TABLES if run.settings.owners else ():
        # What owners add is in no record, so no edit of those has made it stale.
        for built in lake.manifest.of(name).values():
            built.built_from = ""
    lake.manifest.enforced = terms
    revision.commit()


def tighten_conversations(revision: Revision, policy: Policy, index: pl.DataFrame) -> None:
    """A record may be staged before, or apart from, the one that names its agent or its user."""
    if policy.eraser.forgotten:
        index = _follow_renamed(revision, policy.eraser, index)
    if not policy.is_uniform:
        _tighten(revision, policy, index, _owned_by(revision.lake, index, policy))


def _follow_renamed(revision: Revision, eraser: Eraser, index: pl.DataFrame) -> pl.DataFrame:
    """A new trace that names no user joins the session that `forget` renamed. Returns the index as it then is."""
    unowned = with_conversations(index).filter(pl.col("user_id").count().over("conversation") == 0)
    old = unowned["session_id"].drop_nulls().unique()
    names = pl.DataFrame({"old": old, "session_id": eraser.erase_mentions(old, is_own=True)})
    names = names.filter(pl.col("old") != pl.col("session_id"))
    if not names.is_empty():
        names = names.lazy().join(revision.index(), on="session_id", how="semi").collect()
    if names.is_empty():
        return index
    renamed = pl.col("session_id").replace(names["old"], names["session_id"])
    batches = unowned.filter(pl.col("session_id").is_in(names["old"].implode()))["batch"]
    revision.edit_records(batches, lambda records: records.with_columns(renamed))
    return connected(revision.index(), index)


def _terms(policy: Policy) -> dict[str, str]:
    modes = {name: agent.payloads for name, agent in policy.settings.agents.items() if agent.payloads}
    # With the key, so that nobody who lacks it can test a guess at a pattern.
    patterns = policy.settings.masking.patterns and (policy.settings.masking.patterns, policy.eraser.key)
    return {
        "modes": fingerprint(policy.settings.payloads, modes),
        "forgotten": fingerprint(policy.eraser.forgotten, *_naming_users(policy)),
        "masking": fingerprint(MASKING_REVISION, policy.settings.masking.personal_data, patterns),
    }


def _mask_again(run: Run, revision: Revision, policy: Policy) -> None:
    lake = revision.lake
    _edit_sealed(run, policy.mask_table_again)
    revision.edit_records(lake.manifest.batches, policy.mask_again)
    revision.edit_bad_records(policy.protect_bad_records)


def _erase_ids(revision: Revision, eraser: Eraser) -> None:
    lake = revision.lake
    flush_journal(lake)
    for table in (PIPELINE_RUNS, QUALITY_CHECKS):
        edit_days(lake, table, lake.readable_days(table.name), partial(eraser.erase, is_nobodys=True))
    for table in ANNOTATIONS.values():
        edit_annotations(lake.store, table, eraser.erase)
    revision.edit_records(lake.manifest.batches, eraser.erase)
    names = eraser.erase_mentions(pl.Series([entry.source_file for entry in revision.ledger], dtype=pl.String))
    for entry, name in zip(revision.ledger, names, strict=True):
        entry.source_file = name
    revision.commit()


def _with_strictness(index: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    return with_conversations(index).with_columns(asked=policy.strictness("conversation", policy.settings.payloads))


def _tighten(revision: Revision, policy: Policy, index: pl.DataFrame, owned: Owned | None) -> None:
    too_loose = _with_strictness(index, policy).filter(kept_strictness < pl.col("asked"))
    threads = too_loose.unique("thread")
    strictness = pl.col("thread").replace_strict(threads["thread"], threads["asked"], default=None)

    def edit(records: pl.DataFrame) -> pl.DataFrame:
        if owned is None:
            return policy.tighten(records, strictness)
        asked = pl.max_horizontal(strictness, as_hashes(owned.is_record))
        return policy.tighten(policy.eraser.erase_own(records, owned.is_record), asked)

    revision.edit_records({*too_loose["batch"], *(owned.batches if owned else ())}, edit)


def _edit_sealed_days(run: Run, policy: Policy, conversations: pl.DataFrame, owned: Owned | None) -> None:
    def edit(rows: pl.DataFrame) -> pl.DataFrame:
        rows = policy.eraser.erase(rows)
        if "session_id" not in rows.columns:
            return rows
        asked = conversation_of_session.replace_strict(
            conversations["conversation"], conversations["asked"], default=None
        )
        if owned is None:
            return policy.tighten_table(rows, asked)
        tightened = policy.tighten_table(rows, pl.max_horizontal(asked, as_hashes(owned.is_sealed_session)))
        return policy.eraser.erase_own(tightened, owned.is_sealed_session)

    _edit_sealed(run, edit)


def _edit_sealed(run: Run, edit: Edit) -> None:
    lake = run.lake
    # A session whose id changes is listed under both until every table has the new one.
    edit_seals(lake, lambda seals: seals.vstack(edit(seals)))
    for table, days in _sealed_days(run).items():
        edit_days(lake, TABLES[table], days, edit)
    edit_seals(lake, edit)
