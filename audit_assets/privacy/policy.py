"""How much of each record's text the lake may keep, and for how long."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self, get_args

import msgspec
import polars as pl

from audit_assets.config import Masking, PayloadMode, Settings
from audit_assets.engine.settings import eraser_of, given_or_remembered
from audit_assets.lake.lake import Lake
from audit_assets.masking.forgetting import Eraser
from audit_assets.masking.hashing import keyed_digest
from audit_assets.masking.masker import Masker
from audit_assets.sessions.error_classes import describe_failures
from audit_assets.sessions.ordering import is_afterword
from audit_assets.tables.columns import QUOTE_NAMES
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.expressions import first_known
from audit_assets.tables.vocabulary import Kind

PRUNED_TABLES = ("payloads", "events")


_LONGEST_NAME, _LONGEST_TAG = 1000, 300
_NAMES = ("session_id", "task_id", "agent", "service", "agent_version", "subagent", "user_id", "intent", "model")


MODES: tuple[PayloadMode, ...] = get_args(PayloadMode)
"""From the loosest to the strictest. A mode's place here is its strictness."""
_FULL, _MASKED, _HASHES = range(len(MODES))

MASKING_REVISION = 4
"""Raise it when masking finds more, so that stored text is masked again."""
# These are set after a record is masked, and must go on matching the ledger.
_OF_THE_FILE = ("file_id", "source_file", "source_format")

_agent, _date = pl.col("agent"), pl.col("date")
kept_strictness = pl.col("kept_as").replace_strict(MODES, range(len(MODES)), return_dtype=pl.Int64)


def days_kept(settings: Settings, table: str) -> dict[str | None, int | None]:
    """By agent, with None for all others. Text never outlives its event."""

    def own(payloads_days: int | None, events_days: int | None) -> int | None:
        limits = [events_days or settings.retention.events_days]
        limits += [payloads_days or settings.retention.payloads_days] if table == "payloads" else []
        return min(filter(None, limits), default=None)

    return {None: own(None, None)} | {
        name: own(agent.payloads_days, agent.events_days) for name, agent in settings.agents.items()
    }


def is_expired(settings: Settings, table: str, today: date, agent: pl.Expr = _agent, day: pl.Expr = _date) -> pl.Expr:
    """With a limit of N, today and the N days before it are kept."""
    limits = days_kept(settings, table)
    others = limits.pop(None)
    names = Masker(settings.masking, settings.text_key).pseudonymize(pl.Series(list(limits), dtype=pl.String))
    limit = agent.replace_strict(names, pl.Series(list(limits.values()), dtype=pl.Int64), default=others)
    return ((pl.lit(today) - day).dt.total_days() > limit).fill_null(False)


def with_expiry(records: pl.DataFrame, settings: Settings, today: date, group: str) -> pl.DataFrame:
    """Add `is_expired` for the text of staged records. One that names no agent has that of its `group`.

    An agent that is called within a trace works on its caller's data, so it has the caller's limit too.
    """
    caller = pl.when(pl.col("trace_id").is_not_null()).then(first_known("agent").over("trace_id", order_by="ts"))
    of_group = pl.coalesce(first_known("agent"), first_known("service")).over(group, order_by="ts")
    agents = records.select(own=pl.coalesce("agent", caller, of_group), caller=pl.coalesce(caller, "agent", of_group))
    expired = (is_expired(settings, "payloads", today, pl.lit(agent), pl.col("day")) for agent in agents)
    return records.with_columns(is_expired=pl.any_horizontal(expired))


def without_quotes(rows: pl.DataFrame, is_gone: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(pl.when(~is_gone).then(name).alias(name) for name in QUOTE_NAMES if name in rows.columns)


def shortened(records: pl.DataFrame) -> pl.DataFrame:
    """For records that have been masked, so that no secret is cut to a length that the patterns miss."""
    names = (_edited(records[name], _LONGEST_NAME, _short_name) for name in _NAMES)
    tags = (_edited(records[name], _LONGEST_TAG, _short_tags) for name in ("tags", "session_tags"))
    return records.with_columns(*names, *tags)


def _edited(values: pl.Series, longest: int, edit: Callable[[str], str]) -> pl.Series:
    long = values.filter(values.str.len_bytes() > longest).unique()
    return values if long.is_empty() else values.replace(long, pl.Series(map(edit, long)))


def _short_tags(encoded: str) -> str:
    tags = {_cut(key, _LONGEST_TAG): _cut(value, _LONGEST_TAG) for key, value in msgspec.json.decode(encoded).items()}
    return msgspec.json.encode(tags, order="sorted").decode()


def _short_name(name: str) -> str:
    return _cut(name, _LONGEST_NAME)


def _cut(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{text[: longest - 13]}…{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def as_hashes(is_chosen: pl.Expr) -> pl.Expr:
    return pl.when(is_chosen).then(_HASHES)


@dataclass(frozen=True)
class Policy:
    settings: Settings
    eraser: Eraser

    @classmethod
    def of(cls, lake: Lake, settings: Settings) -> Self:
        return cls(given_or_remembered(lake, settings), eraser_of(lake, settings))

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.settings.masking, self.settings.text_key)

    @cached_property
    def _credentials(self) -> Masker:
        return Masker(Masking(False, self.settings.masking.patterns))

    @property
    def loosest(self) -> PayloadMode:
        return min(self.settings.payload_modes, key=MODES.index)

    @property
    def is_uniform(self) -> bool:
        return len(self.settings.payload_modes) == 1 and not self.eraser.forgotten

    @property
    def keeps_excerpts(self) -> bool:
        """Whose a record is cannot be told if it cannot be read."""
        return "hashes" not in self.settings.payload_modes and not self.eraser.forgotten

    def strictness(self, group: str, unnamed: PayloadMode) -> pl.Expr:
        """The strictest mode of any agent in the group. `unnamed` is that of a group that names no agent."""
        named = {name: agent.payloads for name, agent in self.settings.agents.items() if agent.payloads}
        stored_names = self.masker.pseudonymize(pl.Series(list(named), dtype=pl.String))
        own = dict(zip(stored_names, map(MODES.index, named.values()), strict=True))

        def asked_by(column: str, otherwise: PayloadMode | None) -> pl.Expr:
            default = None if otherwise is None else MODES.index(otherwise)
            asked = pl.col(column).replace_strict(own, default=default, return_dtype=pl.Int64)
            return pl.when(pl.col(column).is_not_null()).then(asked).max().over(group)

        return pl.max_horizontal(
            pl.coalesce(asked_by("agent", self.settings.payloads), asked_by("service", unnamed), MODES.index(unnamed)),
            asked_by("service", None),
        )

    def protect(self, records: pl.DataFrame) -> pl.DataFrame:
        """New records, hashed but with their text as logged, as they may be staged.

        A thread's agent may be named in other records than these, so one that names none keeps what any agent may.
        """
        is_full = self.loosest == "full"
        records = _masked(records, self._credentials if is_full else self.masker).with_columns(
            kept_as=pl.lit("full" if is_full else "masked")
        )
        records = shortened(self.eraser.erase(self.masker.pseudonymize_records(records)))
        if self.is_uniform and self.loosest != "hashes":
            return records
        # Whose the earlier records of a thread are shows only once its whole conversation is known.
        starts = pl.when(kind=Kind.SESSION_START.value).then(pl.lit(""))
        named = pl.when(~is_afterword).then(pl.coalesce("user_id", starts))
        user = pl.coalesce("user_id", named.forward_fill().over("thread", order_by=["ts", "position"]))
        forgotten = as_hashes(user.is_in(self.eraser.stand_ins))
        return self.tighten(records, pl.max_horizontal(self.strictness("thread", self.loosest), forgotten))

    def protect_as_kept(self, records: pl.DataFrame) -> pl.DataFrame:
        """New records, with their text masked as each one's `kept_as` says."""
        is_full = pl.col("kept_as") == "full"
        parts = (_masked(records.filter(is_full), self._credentials), self._mask(records.filter(~is_full)))
        return self.eraser.erase(pl.concat(parts))

    def mask_again(self, records: pl.DataFrame) -> pl.DataFrame:
        """Staged records, as they would be staged now."""
        names = self.masker.pseudonymize_records(records.drop(*_OF_THE_FILE, "template"))
        masked = self._mask_text(shortened(records.with_columns(names)))
        return self._credentials.mask_memories(masked)

    def mask_table_again(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The same for the rows of a table that cannot be built again."""
        ids = (self.masker.pseudonymize(rows[name]) for name in ("session_id", "user_id", "task_id") if name in rows)
        tags = [self.masker.pseudonymize_tags(rows["tags"])] if "tags" in rows else []
        return self._mask_text(rows).with_columns(*ids, *tags)

    def protect_bad_records(self, bad: pl.DataFrame, expired: Collection[str] = ()) -> pl.DataFrame:
        """`expired` has the `read_id` of each file of a sealed day."""
        keeps_excerpt = ~pl.col("read_id").is_in(list(expired)) & self.keeps_excerpts
        bad = self.eraser.erase(bad.with_columns(pl.when(keeps_excerpt).then("excerpt")), is_nobodys=True)
        return bad.with_columns(self.masker.mask(bad[name]) for name in ("reason", "excerpt"))

    def tighten(self, records: pl.DataFrame, strictness: pl.Expr) -> pl.DataFrame:
        """The records, with no more text than each one's strictness allows."""
        rows = records.with_row_index("row").with_columns(asked=strictness.fill_null(_FULL))
        for level, edit in ((_MASKED, self._mask), (_HASHES, self._reduce_to_hashes)):
            is_due = (kept_strictness < level) & (pl.col("asked") >= level)
            if not (due := rows.filter(is_due)).is_empty():
                edited = edit(due).with_columns(kept_as=pl.lit(MODES[level]))
                rows = pl.concat([rows.filter(~is_due), edited.select(rows.columns)]).sort("row")
        return rows.select(records.columns)

    def tighten_table(self, rows: pl.DataFrame, strictness: pl.Expr) -> pl.DataFrame:
        """The same for the rows of a table. One of no session has the default mode."""
        asked = strictness.fill_null(MODES.index(self.settings.payloads))
        if "kept_as" not in rows.columns:
            hashed = self._hashed_failure(rows)
            return without_quotes(rows, asked == _HASHES).with_columns(
                pl.when(asked == _HASHES).then(value).otherwise(name).alias(name) for name, value in hashed.items()
            )
        rows = rows.filter(asked < _HASHES)
        is_due = kept_strictness < asked
        texts = rows.select(pl.when(is_due).then(pl.col(TEXT_NAMES)).name.keep())
        return rows.with_columns(
            *(pl.coalesce(self.masker.mask(texts[name]), name) for name in TEXT_NAMES),
            kept_as=pl.when(is_due).then(pl.lit("masked")).otherwise("kept_as"),
        )

    def _hashed_failure(self, rows: pl.DataFrame) -> dict[str, pl.Expr]:
        """Hashes that failures still group by, for the template and for a type that is prose rather than a code."""
        kept = {"template": "^hash-[0-9a-f]{16}$", "error_type": r"^[A-Za-z0-9_.:-]{1,80}$"}
        return {
            name: pl.when(pl.col(name).str.contains(pattern))
            .then(name)
            .otherwise("hash-" + keyed_digest(pl.col(name), self.settings.text_key).str.head(16))
            for name, pattern in kept.items()
            if name in rows.columns
        }

    def _mask_text(self, rows: pl.DataFrame) -> pl.DataFrame:
        quotes = (self.masker.mask(rows[name]) for name in (*QUOTE_NAMES, "template") if name in rows)
        rows = rows.with_columns(quotes)
        if "kept_as" not in rows:
            return rows
        is_full = pl.col("kept_as") == "full"
        whole = self._credentials.mask_columns(rows.select(pl.when(is_full).then(pl.col(TEXT_NAMES)).name.keep()))
        rest = self.masker.mask_columns(rows.select(pl.when(~is_full).then(pl.col(TEXT_NAMES)).name.keep()))
        for texts in (*whole, *rest):
            rows = rows.with_columns(pl.coalesce(texts, texts.name))
        return rows

    def _mask(self, records: pl.DataFrame) -> pl.DataFrame:
        return _masked(records, self.masker)

    def _reduce_to_hashes(self, records: pl.DataFrame) -> pl.DataFrame:
        """What the metrics need from the text is worked out while it is still there."""
        described = describe_failures(records, self.settings.errors)
        return described.with_columns(
            **self._hashed_failure(described), **dict.fromkeys(TEXT_NAMES, pl.lit(None, pl.String))
        )


def _masked(records: pl.DataFrame, masker: Masker) -> pl.DataFrame:
    records = masker.mask_memories(records)
    return records.with_columns(masker.mask_columns(records.select(TEXT_NAMES)))
