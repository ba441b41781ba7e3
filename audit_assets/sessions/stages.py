"""The stages from staged records to sessions, and their checks: nothing is lost or counted twice."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from importlib.metadata import version

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine.checks import ROWS_AT_ONCE, Check, Comparison, daily, unique_keys
from audit_assets.engine.stage import Input, Rows, Stage, happened
from audit_assets.engine.units import session_units, table_stage
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import RECORDS
from audit_assets.pricing.rates import PriceList
from audit_assets.sessions.activity import active_periods
from audit_assets.sessions.calls import llm_calls, tool_calls
from audit_assets.sessions.conversations import event_units
from audit_assets.sessions.events import total_record_counts
from audit_assets.sessions.owners import with_owners
from audit_assets.sessions.repricing import reprice_pruned_days
from audit_assets.sessions.tasks import sessions, tasks
from audit_assets.tables.expressions import day_of, known_sum

CALL_TABLES = ("llm_calls", "tool_calls")
CALLS_OF_THE_DAY = tuple(map(happened, CALL_TABLES))


def stages(settings: Settings, timezone: str) -> list[Stage]:
    events, idle = Input("events"), settings.sessions.idle_minutes
    rule_days = max((math.ceil(rule.within_hours / 24) for rule in settings.outcomes if rule.unless), default=0)
    per_session = partial(table_stage, "sessions", session_units)
    plain = [
        Stage(
            ("events", "payloads", "record_counts"),
            "events",
            (Input(RECORDS),),
            partial(event_units, settings),
            settings=(settings.errors, settings.sessions.max_days, settings.first_day),
            merges={"record_counts": total_record_counts},
            from_state=("record_counts",),
            reach=partial(_days_reached, timezone),
            checks=(_RECORDS_ACCOUNTED_FOR, unique_keys("events")),
        ),
        per_session(
            partial(llm_calls, prices=PriceList(settings.prices, settings.aliases), timezone=timezone),
            events,
            also=version("genai-prices"),
            before=lambda run: reprice_pruned_days(run.lake, run.settings),
            checks=(unique_keys("llm_calls"),),
        ),
        per_session(
            partial(tool_calls, tools=settings.tools, timezone=timezone),
            events,
            checks=(unique_keys("tool_calls"),),
        ),
        per_session(
            partial(tasks, support=settings.support, rules=settings.outcomes, idle_minutes=idle, timezone=timezone),
            events,
            Input("llm_calls"),
            Input("tool_calls", by_when_it_happened=rule_days > 0, days_after=rule_days),
            checks=(unique_keys("tasks"),),
        ),
        per_session(partial(active_periods, monitors=settings.monitors, idle_minutes=idle), events),
        per_session(
            partial(sessions),
            *(events, Input("tasks"), Input("active_periods")),
            # A session that moves must leave its old day. The rows of the other tables move with their session.
            checks=(_CALLS_HAVE_SESSIONS, _COST_RECONCILES, unique_keys("sessions", across_days=True)),
        ),
    ]
    return [with_owners(stage, settings) for stage in plain]


def _days_reached(timezone: str, built: Rows) -> list[tuple[date, date]]:
    return (
        built["events"]
        .select("date", first=day_of("ts", timezone), last=day_of("ended_at", timezone))
        .unique()
        .select("date", reached=pl.date_ranges("first", "last"))
        .explode("reached")
        .filter(pl.col("reached") != pl.col("date"))
        .rows()
    )


def scan_calls(lake: Lake, days: Sequence[date], *columns: str) -> pl.LazyFrame:
    return pl.concat(lake.scan(table, days).select(columns) for table in CALL_TABLES)


def _records_accounted_for(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    fates = pl.sum_horizontal("used", "duplicates", "too_early", "too_late")
    placed, staged = daily(lake.scan("record_counts", days), fates.sum()), lake.manifest.of(RECORDS)
    for day in days:
        yield Comparison(day, "records used, dropped as copies or left out", placed.get(day), staged[day].rows or None)


def _sessions_reconcile(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    over_calls = daily(scan_calls(lake, days, "date", "cost_usd"), known_sum("cost_usd"))
    over_sessions = daily(lake.scan("sessions", days), known_sum("cost_usd"))
    for day in days:
        yield Comparison(day, "cost over sessions", over_sessions.get(day), over_calls.get(day))


def _calls_have_sessions(lake: Lake, days: Sequence[date]) -> Iterator[Comparison]:
    for group in lake.manifest.in_groups("events", days, ROWS_AT_ONCE):
        calls, sessions = scan_calls(lake, group, "date", "session_id"), lake.scan("sessions", group)
        placed = daily(calls.join(sessions, on=["date", "session_id"], how="semi"), pl.len())
        every = daily(calls, pl.len())
        for day in group:
            yield Comparison(day, "calls that are in a session", placed.get(day), every.get(day))


_RECORDS_ACCOUNTED_FOR = Check(
    "records_accounted_for", "events", "Each staged record is in one event, or is a copy.", _records_accounted_for
)
_CALLS_HAVE_SESSIONS = Check(
    "calls_have_sessions", "sessions", "Each model and tool call is in a session.", _calls_have_sessions
)
_COST_RECONCILES = Check(
    "cost_reconciles", "sessions", "Cost over sessions equals cost over calls.", _sessions_reconcile
)
