"""The stages that run the rules, in units of whole sessions with their text, and the judge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib.metadata import version
from itertools import groupby

import polars as pl
from msgspec.structs import replace

from audit_assets.config import Settings
from audit_assets.config.contracts import Contract, Demotion, in_force, in_order
from audit_assets.engine.stage import Input, Rows, Stage
from audit_assets.engine.staleness import input_days
from audit_assets.engine.units import Shard, shards_of, table_stage
from audit_assets.engine.workers import Unit
from audit_assets.findings.audits import audit_sessions
from audit_assets.findings.catalog import catalog
from audit_assets.findings.decisions import decision_quality
from audit_assets.findings.embeddings import embed
from audit_assets.findings.judge.grading import judge_stage
from audit_assets.findings.steps import HISTORY_DAYS, History, steps_of
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import Lake
from audit_assets.lake.store import Store
from audit_assets.tables.declaration import each_rounded

UNIT_EVENTS = 100_000
_BY_SESSION = ("payloads", "llm_calls", "tool_calls", "sessions")


def stages(settings: Settings, timezone: str) -> list[Stage]:
    decisions = table_stage("findings", partial(decision_quality), Input("session_audits"), Input("sessions"))
    return [_rules_stage(settings), decisions, judge_stage(settings)]


def _rules_stage(settings: Settings) -> Stage:
    entries = catalog(settings)
    looks_back = any(rule.reads_earlier_events for entry in entries for _, rule in entry.in_force)
    inputs = (
        Input("events", days_before=HISTORY_DAYS if looks_back else 0),
        *(Input(table, days_before=HISTORY_DAYS) for table in ("tasks", "tool_calls")),
        *(Input(table) for table in _BY_SESSION if table != "tool_calls"),
    )
    rules = [(entry.name, entry.default, entry.by_agent, entry.plugin and entry.plugin.code_hash) for entry in entries]
    terms = [replace(contract, note="", demotion=Demotion()) for contract in in_order(settings.contracts)]
    depends_on = (
        *(rules, settings.tools, settings.aliases, settings.masking.personal_data, version("genai-prices")),
        *(terms, settings.prices, settings.support.handoff_tools),
    )
    outputs = ("findings", "facts", "cache_rewrites", "session_audits")
    return Stage(outputs, "findings", inputs, partial(_units, settings), depends_on)


@dataclass(frozen=True)
class _AuditUnit:
    settings: Settings
    files: Mapping[str, Sequence[str]]
    """Of the unit's own days, by table."""
    history: Mapping[str, Sequence[str]]
    shards: Mapping[str, Shard]
    """For a part of a big day: where its sessions are in each table."""

    def __call__(self, store: Store) -> Rows:
        own = {table: store.scan(files, TABLES[table].schema) for table, files in self.files.items()}
        own |= {table: own[table].slice(*shard) for table, shard in self.shards.items()}
        history = {table: store.scan(files, TABLES[table].schema) for table, files in self.history.items()}
        steps = steps_of(own, History(history["tasks"], history["events"]), self.settings, embed)
        if steps.rows.is_empty():
            return {}
        built = audit_sessions(steps, own["sessions"], history["tool_calls"], catalog(self.settings))
        return each_rounded(built)


def _units(settings: Settings, lake: Lake, stage: Stage, days: Sequence[date]) -> Iterator[Unit[Rows]]:
    reach = {source.table: input_days(lake.manifest, stage, source, days) for source in stage.inputs}
    for own_settings, group in _groups(settings, lake, days):
        files = {table: lake.files(table, group) for table in ("events", *_BY_SESSION)}
        history = {
            table: lake.files(table, (filed for day in group for filed in reach[table][day]))
            for table in ("tasks", "events", "tool_calls")
        }
        for shards in _parts(lake, group[0]):
            yield _AuditUnit(own_settings, files, history, shards)


def _groups(settings: Settings, lake: Lake, days: Sequence[date]) -> Iterator[tuple[Settings, list[date]]]:
    """Days go together only under the same contracts, so that a rule is off on the days before its terms began."""

    def contracts_of(day: date) -> list[Contract]:
        reached = (day, *lake.manifest.later_days(day))
        held = [contract for each in reached for contract in in_force(settings.contracts, each).values()]
        return [contract for contract in settings.contracts if contract in held]

    for contracts, alike in groupby(days, contracts_of):
        for group in lake.manifest.in_groups("events", alike, UNIT_EVENTS):
            yield replace(settings, contracts=tuple(contracts), timezone=lake.timezone), group


def _parts(lake: Lake, day: date) -> list[dict[str, Shard]]:
    """Tables list sessions in much the same order, so each part needs only a slice of each, not a search of it."""
    shards = [shard for shard in shards_of(lake, day, UNIT_EVENTS) if shard]
    if not shards:
        return [{}]

    def numbered(table: str) -> pl.LazyFrame:
        return (
            lake.scan(table, [day]).select("session_id", "seq" if table == "events" else "date").with_row_index("row")
        )

    part = pl.lit(pl.Series([shard.first_row for shard in shards])).search_sorted(pl.col("row"), "right") - 1
    homes = numbered("events").filter(seq=1).collect(engine="streaming").select("session_id", part=part)
    parts = [{"events": shard} | dict.fromkeys(_BY_SESSION, Shard(0, 0)) for shard in shards]
    for table in _BY_SESSION:
        rows = numbered(table).join(homes.lazy(), on="session_id").group_by("part")
        spans = rows.agg(first=pl.col("row").min(), last=pl.col("row").max()).collect(engine="streaming")
        for number, first, last in spans.iter_rows():
            parts[number][table] = Shard(first, last - first + 1)
    return parts
