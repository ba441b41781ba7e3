"""Brings new prices, owners and late ends to the sessions whose events have expired."""

from datetime import date
from functools import partial

import polars as pl

from audit_assets.config import Settings
from audit_assets.engine.staleness import fingerprint
from audit_assets.lake.catalog import TABLES
from audit_assets.lake.lake import Lake
from audit_assets.lake.publish import edit_day
from audit_assets.pricing.rates import PriceList
from audit_assets.sessions.calls import repriced, tool_cost
from audit_assets.sessions.owners import owners_digest
from audit_assets.sessions.pruned_owners import refill
from audit_assets.sessions.tasks import call_totals, event_totals
from audit_assets.tables.columns import TASK_KEY, TOKEN_NAMES
from audit_assets.tables.declaration import rounded
from audit_assets.tables.events import EVENTS
from audit_assets.tables.sessions import LLM_CALLS, TOOL_CALLS
from audit_assets.tables.vocabulary import Kind

_OF_CALLS = ("cost_usd", "estimated_cost_usd", "unpriced_calls", "failures")
_OF_ENDS = ("unfinished_calls", "failed_llm_calls", "failed_tool_calls", *TOKEN_NAMES, "reported_cost_usd")


def reprice_pruned_days(lake: Lake, settings: Settings) -> None:
    """If it is stopped, the next run does it again."""
    manifest, terms = lake.manifest, (settings.prices, settings.aliases, settings.tools)
    wanted = (fingerprint(*terms) if any(terms) else "") + owners_digest(settings)
    if manifest.priced_with == wanted:
        return
    days = sorted(manifest.sealed_for("events").keys() & manifest.of("sessions"))
    for day in days:
        settle_day(lake, day, settings)
    refill(lake, days, settings)
    manifest.priced_with = wanted


def settle_day(lake: Lake, day: date, settings: Settings, ended: pl.Series | None = None) -> None:
    """Price a day's calls and add them up. `ended` has the `event_id` of those that have got their ends."""
    calls = rounded(repriced(lake.scan("llm_calls", [day]).collect(), PriceList(settings.prices, settings.aliases)))
    edit_day(lake, LLM_CALLS, day, partial(_replaced, calls))
    edit_day(lake, TOOL_CALLS, day, lambda rows: rows.with_columns(cost_usd=tool_cost(settings.tools, "tool")))
    llm_calls, tool_calls = lake.scan("llm_calls", [day]), lake.scan("tool_calls", [day])
    for table, key in (("tasks", list(TASK_KEY)), ("sessions", ["session_id"])):
        totals = [call_totals(llm_calls, tool_calls, key).select(*key, *_OF_CALLS)]
        if ended is not None:
            has_ended = pl.col("event_id").is_in(ended.implode()).any().over(key)
            counted = _as_events(llm_calls, tool_calls).filter(has_ended).group_by(key)
            totals.append(counted.agg(event_totals(settings.support)).select(*key, *_OF_ENDS))
        for new in totals:
            edit_day(lake, TABLES[table], day, partial(_updated, rounded(new.collect()), key))


def _as_events(llm_calls: pl.LazyFrame, tool_calls: pl.LazyFrame) -> pl.LazyFrame:
    kinds = ((llm_calls, Kind.LLM_CALL), (tool_calls, Kind.TOOL_CALL))
    calls = (rows.with_columns(kind=pl.lit(kind.value)) for rows, kind in kinds)
    return pl.concat([pl.LazyFrame(schema=EVENTS.schema), *calls], how="diagonal")


def _replaced(new: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return LLM_CALLS.conform(rows.select("event_id").join(new, on="event_id", maintain_order="left"))


def _updated(new: pl.DataFrame, key: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    return rows.update(new.cast({name: rows.schema[name] for name in new.columns}), on=key, include_nulls=True)
