"""What would save money? No dollar is in two rows, so they can be added up."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from audit_assets.answers import Answer
from audit_assets.config import Settings
from audit_assets.errors import unknown_name
from audit_assets.findings.catalog import catalog
from audit_assets.findings.layout import SAVINGS
from audit_assets.findings.prompts import LONG_LIFETIME_S, SHORT_LIFETIME_S
from audit_assets.findings.token_prices import (
    PRICED_BY,
    batch_discounts,
    billed_input_usd,
    input_usd,
    plain_tokens,
    short_write_tokens,
    with_rates,
)
from audit_assets.query.scope import Scope
from audit_assets.tables.expressions import known_sum, ratio, tag_value, weighted

_MONTH_DAYS, _FEWEST_DAYS = 30, 7
_EXAMPLES = 3
_KEY = ("change", "cause", "agent")
_OF_SESSIONS = (
    "date",
    "is_undated",
    "session_id",
    "agent",
    "user_id",
    "tags",
    "turns",
    "started_at",
    "cost_usd",
    "weight",
)
_LIFETIME, _BATCH = "longer_cache_lifetime", "batch_rates"

_UNATTENDED = r"(?i)(?:^|[^a-z])(?:batch|cron|nightly|scheduled|offline|backfill)(?:$|[^a-z])"
_TAGGED_UNATTENDED = (
    r'(?i)"(?:env\w*|mode|trigger|\w*type|\w*kind|workload|job)":"(?:batch|cron|nightly|scheduled?|offline|backfill)"'
)
_SCHEDULE_DAYS, _SCHEDULE_HOURS = 5, 2

_ADVICE = {
    "idle": "Compact or start afresh before a long pause, so that less is written again after it.",
    "changed_prefix": "Keep the tools, the system prompt and earlier messages the same throughout a session.",
    "changed_model": "Change models only between sessions, or give the other model's work to a subagent.",
    _LIFETIME: "Ask for the one-hour cache lifetime.",
    _BATCH: "Send these calls through the provider's batch API.",
}
_ASSUMPTIONS = {
    "idle": "No prefix expires. Compacting saves only part of this.",
    "changed_prefix": "Each prefix is read from the cache. The provider may have dropped some unasked.",
    "changed_model": "Each prefix is read at the new model's rate. A cheaper model may have made up for this.",
    "cache_rewrite": "Each prefix is read from the cache.",
    "uncached_prefix": "Each prompt begins with the one before. The cost of writing the cache is taken off.",
    "oversized_result": "Results are cut to the rule's `max_tokens`, and the agent does not ask for the rest.",
    "reread": "The agent gets only the lines that it lacks, in as many calls.",
    _LIFETIME: "Pauses of up to an hour keep the cache. The dearer rate for every write is taken off.",
    _BATCH: "Nobody waits on this work, and each call may take a day. The other savings are taken off first.",
}
_WHOLE_STEPS = "The useless calls are never made, so later calls do not carry their results."

_usd = pl.col("usd")


def savings(scope: Scope, settings: Settings, today: date, unattended: Sequence[str] = ()) -> Answer:
    """`unattended` names agents whose work nobody waits on, besides those whose logs show it."""
    sessions = _sessions(scope, unattended)
    month = _month(scope, sessions, today)
    changes = _changes(scope, settings, sessions, month)
    has_cache = pl.any_horizontal(pl.col("cache_read_tokens", "cache_write_tokens") > 0)
    cached = _bills(scope, sessions, has_cache, settings)
    frames = {"summary": _summary(changes, cached, sessions, month), "changes": changes}
    return Answer("Savings", frames, SAVINGS, main="changes")


def changes_that_save(scope: Scope, settings: Settings, today: date) -> pl.DataFrame:
    """The biggest first. It reads far fewer calls than the whole answer does."""
    sessions = _sessions(scope, ())
    return _changes(scope, settings, sessions, _month(scope, sessions, today)).filter(pl.col("saving_usd") > 0)


def _sessions(scope: Scope, unattended: Sequence[str]) -> pl.DataFrame:
    for agent in unattended:
        if agent not in (agents := scope.agents()):
            raise unknown_name("agent", agent, agents)
    return scope.in_memory("sessions", *_OF_SESSIONS).with_columns(is_unattended=_is_unattended(unattended)).collect()


def _changes(scope: Scope, settings: Settings, sessions: pl.DataFrame, month: tuple[date, date] | None) -> pl.DataFrame:
    is_job = pl.col("session_id").is_in(sessions.filter("is_unattended")["session_id"].implode())
    bills = _bills(scope, sessions, (pl.col("cache_write_tokens") > 0) | is_job, settings)
    parts = _with_longer_lifetimes(_findings(scope), bills)
    parts = pl.concat([parts, _batch_rates(parts, bills, sessions, settings)], how="diagonal")
    advice = {entry.name: entry.advice for entry in catalog(settings)} | _ADVICE
    topic = pl.coalesce("cause", "change")
    return _ranked(parts.join(sessions.drop("agent"), on="session_id"), month).with_columns(
        advice=topic.replace_strict(advice, default=None, return_dtype=pl.String),
        assumption=topic.replace_strict(_ASSUMPTIONS, default=_WHOLE_STEPS, return_dtype=pl.String),
    )


def _is_unattended(named: Sequence[str]) -> pl.Expr:
    """A session with no second message, of an agent that is named or tagged as a job, or that keeps a timetable."""
    has_nobody = pl.col("user_id").is_null().all() & (pl.col("turns") > 1).not_().all()
    hours = pl.col("started_at").dt.hour().drop_nulls().n_unique()
    keeps_hours = has_nobody & (pl.col("date").n_unique() >= _SCHEDULE_DAYS) & hours.is_between(1, _SCHEDULE_HOURS)
    is_job = pl.any_horizontal(
        pl.col("agent").str.contains(_UNATTENDED),
        pl.col("tags").str.contains(_TAGGED_UNATTENDED),
        keeps_hours.over("agent"),
    )
    return (pl.col("agent").is_in(list(named)) | (is_job & (pl.col("turns").fill_null(0) <= 1))).fill_null(False)


def _bills(scope: Scope, sessions: pl.DataFrame, is_wanted: pl.Expr, settings: Settings) -> pl.DataFrame:
    """Each session's weighted tokens in the wanted calls, and their rates, by model and day."""
    counts = (f"{kind}_tokens" for kind in ("input", "cache_read", "cache_write", "cache_write_1h", "output"))
    # Findings are filed under the day that their session began, and the calls must be the same sessions'.
    calls = scope.lake.scan("llm_calls", sessions["date"].unique()).filter(is_wanted)
    # A long prompt or fast mode is dearer. In one row with other calls, each would take the mean of their rates.
    paid = {
        "input_paid": ratio("input_cost_usd", plain_tokens),
        "output_paid": ratio("output_cost_usd", "output_tokens"),
    }
    totals = (
        calls.join(sessions.lazy().select("session_id"), on="session_id", how="semi")
        .with_columns(
            billed_input_usd=billed_input_usd, **{name: rate.round_sig_figs(6) for name, rate in paid.items()}
        )
        .group_by("session_id", *PRICED_BY, *paid, has_parts=pl.col("billed_input_usd").is_not_null())
        .agg(*map(weighted, (*counts, "cost_usd", "billed_input_usd")))
    )
    return with_rates(totals.collect(), settings).join(sessions.select("session_id", "agent"), on="session_id")


def _findings(scope: Scope) -> pl.DataFrame:
    """Those that wasted something. `is_short_pause` is a rewrite that the longer lifetime would have spared."""
    is_short_pause = (pl.col("lifetime_s") == SHORT_LIFETIME_S) & (pl.col("idle_s") <= LONG_LIFETIME_S)
    causes = scope.rows("cache_rewrites").select(
        "event_id", "cause", rule=pl.lit("cache_rewrite"), is_short_pause=is_short_pause & (pl.col("cause") == "idle")
    )
    return (
        scope.rows("findings")
        .filter((pl.col("wasted_usd") > 0) | (pl.col("unpriced_steps") > 0))
        .join(causes, on=["event_id", "rule"], how="left")
        .select(
            *("session_id", "agent", "cause", "tool", "is_short_pause"),
            change="rule",
            usd=pl.col("wasted_usd") * pl.col("weight"),
            unpriced=pl.col("unpriced_steps") * pl.col("weight"),
        )
        .collect()
    )


def _with_longer_lifetimes(parts: pl.DataFrame, bills: pl.DataFrame) -> pl.DataFrame:
    """For an agent that it would have paid, the longer lifetime takes the place of the rewrites that it spares."""
    read, short, long = pl.col("read_rate"), pl.col("write_rate"), pl.col("long_write_rate")
    writes = bills.filter(long > short, short_write_tokens > 0).group_by("session_id", "agent")
    extra = writes.agg(
        usd=-(short_write_tokens * (long - short)).sum(),
        # A spared token is not written at the dearer rate either.
        gain=(short_write_tokens * (long - read)).sum() / (short_write_tokens * (short - read)).sum(),
    )
    parts = parts.join(extra.select("session_id", "gain"), on="session_id", how="left")
    is_spared = (pl.col("is_short_pause") & pl.col("gain").is_not_null()).fill_null(False)
    spared = parts.filter(is_spared).select("session_id", "agent", usd=_usd * pl.col("gain"))
    net = pl.concat([spared, extra.drop("gain")]).filter(_usd.sum().over("agent") > 0)
    has_gained = pl.col("agent").is_in(net["agent"].implode(), nulls_equal=True)
    rest = parts.remove(is_spared & has_gained).drop("gain", "is_short_pause")
    return pl.concat([rest, net.with_columns(change=pl.lit(_LIFETIME))], how="diagonal")


def _batch_rates(parts: pl.DataFrame, bills: pl.DataFrame, sessions: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    jobs = sessions.filter("is_unattended").select("session_id", spent=pl.col("cost_usd") * pl.col("weight"))
    bills = bills.join(jobs, on="session_id")
    keys = bills.select(PRICED_BY).unique()
    left = (1 - pl.col("saved").fill_null(0) / pl.col("spent")).clip(0, 1)
    # Fees for built-in tools have no discount.
    tokens_usd = input_usd + pl.col("output_tokens").fill_null(0) * pl.col("output_rate")
    return (
        bills.join(keys.with_columns(discount=batch_discounts(keys, settings)), on=PRICED_BY, nulls_equal=True)
        .join(parts.group_by("session_id").agg(saved=_usd.sum()), on="session_id", how="left")
        .select("session_id", "agent", change=pl.lit(_BATCH), usd=tokens_usd * pl.col("discount") * left)
        .filter(_usd > 0)
    )


def _month(scope: Scope, sessions: pl.DataFrame, today: date) -> tuple[date, date] | None:
    """The last 30 days that are over, or as many as there are: at least a week, with sessions on most of them."""
    if (period := scope.period()) is None:
        return None
    last = min(period[1], today - timedelta(1))
    first = max(period[0], last - timedelta(_MONTH_DAYS - 1))
    days, active = (last - first).days + 1, sessions.filter(_is_in((first, last)))["date"].n_unique()
    return (first, last) if days >= _FEWEST_DAYS and 2 * active > days else None


def _is_in(month: tuple[date, date]) -> pl.Expr:
    return pl.col("date").is_between(*month) & ~pl.col("is_undated")


def _ranked(parts: pl.DataFrame, month: tuple[date, date] | None) -> pl.DataFrame:
    monthly = pl.lit(None, pl.Float64)
    if month:
        monthly = known_sum(_usd * _is_in(month)) * _MONTH_DAYS / ((month[1] - month[0]).days + 1)
    parts = parts.with_columns(team=tag_value(parts["tags"], "team"))
    rows = parts.group_by(_KEY).agg(
        monthly_usd=monthly,
        saving_usd=known_sum("usd"),
        unpriced_steps=pl.sum("unpriced"),
        sessions=pl.col("weight").filter(pl.col("session_id").is_first_distinct()).sum(),
    )

    def most_first(column: str) -> pl.DataFrame:
        totals = parts.group_by(*_KEY, column).agg(_usd.sum())
        return totals.sort(-_usd.round(9), column, nulls_last=True)

    for column in ("team", "user_id", "tool"):
        share = pl.when(pl.col(column).first().is_not_null()).then(ratio(_usd.first(), _usd.clip(lower_bound=0).sum()))
        top = (
            most_first(column).group_by(_KEY).agg(pl.first(column), share.alias(f"{column.removesuffix('_id')}_share"))
        )
        rows = rows.join(top, on=_KEY, nulls_equal=True)
    examples = (
        most_first("session_id")
        .filter(_usd >= 0)
        .group_by(_KEY)
        .agg(example_session_ids=pl.col("session_id").head(_EXAMPLES))
    )
    dollars = pl.col("monthly_usd", "saving_usd").round(9)
    return rows.join(examples, on=_KEY, nulls_equal=True).sort(-dollars, *_KEY, nulls_last=True)


def _summary(
    changes: pl.DataFrame, cached: pl.DataFrame, sessions: pl.DataFrame, month: tuple[date, date] | None
) -> pl.DataFrame:
    return changes.select(
        known_sum("saving_usd"),
        known_sum("monthly_usd"),
        pl.sum("unpriced_steps"),
        cost_usd=pl.lit(sessions.select(weighted("cost_usd")).to_series()),
        month_first_day=pl.lit(month and month[0], pl.Date),
        month_last_day=pl.lit(month and month[1], pl.Date),
        cache_saved_usd=pl.lit(
            cached.select(known_sum(pl.col("input_tokens") * pl.col("plain_rate") - input_usd)).to_series()
        ),
    )
