"""How the answer on cost is shown."""

import json
from collections.abc import Sequence

import polars as pl

from audit_assets.answers import Bar, Column, Facts, Grid, Layout, Link, figure, name, to_sessions
from audit_assets.tables.vocabulary import NONE
from audit_assets.wording import (
    Row,
    amount,
    cost_per_session,
    cost_per_success,
    count,
    counted,
    duration,
    money,
    money_change,
    percent,
    projection,
    total_cost,
)

CAUSES = ("volume", "model_mix", "tokens_per_call", "price")

_OTHER_COSTS = {
    "builtin_tool_cost_usd": "Built-in, e.g. search",
    "unsplit_cost_usd": "Models, not split",
    "tool_cost_usd": "Paid tools",
}
_MODEL = name("Model", "model", link=lambda row: to_sessions(model=row["model"] or NONE))


def _summary(row: Row) -> dict[str, str]:
    return {
        "Total": total_cost(row),
        "  Input, uncached": money(row["input_cost_usd"]),
        "  Cache reads": money(row["cache_read_cost_usd"]),
        "  Cache writes": money(row["cache_write_cost_usd"]),
        "  Output": money(row["output_cost_usd"]),
        **{f"  {label}": money(row[column]) for column, label in _OTHER_COSTS.items() if row[column]},
        "Input tokens": _input_tokens(row),
        "Output tokens": count(row["output_tokens"]),
        **(_per_session(row) if row["sessions"] is not None else {}),
        "30-day projection": projection(row),
    }


def _per_session(row: Row) -> dict[str, str]:
    return {
        "Cost per session": cost_per_session(row),
        "Tokens per session": count(row["session_tokens"]),
        "Calls per session": f"{amount(row['session_llm_calls'])} model, {amount(row['session_tool_calls'])} tool",
        "Time per session": duration(row["session_active_s"]),
        "Cost per success": cost_per_success(row),
    }


def _input_tokens(row: Row) -> str:
    tokens, share = count(row["input_tokens"]), percent(row["cache_read_share"])
    if not row["cache_read_share"]:
        return tokens
    if round(row["cache_input_tokens"]) == round(row["input_tokens"]):
        return f"{tokens}, of which {share} read from cache"
    return f"{tokens}; of the {count(row['cache_input_tokens'])} whose logs say, {share} read from cache"


def _cache_cost(row: Row) -> float | None:
    return None if row["cache_read_cost_usd"] is None else row["cache_read_cost_usd"] + row["cache_write_cost_usd"]


def _parts(row: Row, rows: pl.DataFrame) -> list[float]:
    if not row["cost_usd"]:
        return []
    parts = [row["input_cost_usd"] or 0, _cache_cost(row) or 0, row["output_cost_usd"] or 0]
    dearest = rows.select(pl.max("cost_usd")).item()
    return [part / dearest for part in (*parts, row["cost_usd"] - sum(parts))]


def _breakdown(by: Sequence[str]) -> Grid:
    def dimension(column: str) -> Column:
        def link(row: Row) -> Link | None:
            is_searchable = column in ("agent", "model") and row[column] != NONE
            return to_sessions(sort="cost", **{column: row[column]}) if is_searchable else None

        return name(column if ":" in column else column.replace("_", " ").capitalize(), column, link=link)

    columns = (
        *map(dimension, by),
        figure("Cost", "cost_usd", money),
        figure("Share", "share", percent, spare=1),
        figure("Input", "input_cost_usd", money, spare=2),
        Column("Cache", lambda row: money(_cache_cost(row)), "number", spare=2),
        figure("Output", "output_cost_usd", money, spare=2),
        figure("Calls", "llm_calls"),
        figure("Estimated", "estimated_cost_usd", money, shown_if=lambda rows: rows["estimated_cost_usd"].sum()),
        figure("Unpriced", "unpriced_calls", shown_if=lambda rows: rows["unpriced_calls"].sum()),
    )
    return Grid(
        f"By {' and '.join(by)}",
        columns,
        bar=Bar(_parts, key=("Input", "Cache", "Output", "Fees, and costs not split")),
    )


def _change(row: Row) -> dict[str, str]:
    before = total_cost({column: row[f"previous_{column}"] for column in ("cost_usd", "unpriced_calls")})
    causes = (*CAUSES, "paid_tools") if round(row["paid_tools_usd"], 9) else CAUSES
    return {
        f"{row['previous_since']} to {row['previous_until']}": before,
        **{f"  {cause.replace('_', ' ').capitalize()}": money_change(row[f"{cause}_usd"]) for cause in causes},
        f"{row['since']} to {row['until']}": total_cost(row),
    }


def _missing_prices(unpriced: pl.DataFrame) -> tuple[str, str] | None:
    rates = "\n".join(f"{kind}_mtok = ...  # dollars per million tokens" for kind in ("input", "output"))
    models = unpriced.filter(reason="no price")["model"]
    entries = "\n".join(f"\n[[prices]]\nmodel = {json.dumps(model, ensure_ascii=False)}\n{rates}" for model in models)
    return ("To price them, add this to audit.toml with your rates, and run again", entries) if entries else None


def cost_layout(by: Sequence[str]) -> Layout:
    return {
        "summary": Facts(_summary),
        "breakdown": _breakdown(by or ["agent"]),
        "by_model": _breakdown(["model"]),
        "features": Grid(
            "Features",
            (
                name("Feature", "feature"),
                figure("Tasks", "tasks"),
                figure("Cost", "cost_usd", money),
                figure("Unpriced", "unpriced_calls"),
                figure("Per task", "task_cost_usd", money),
                figure("Time per task", "task_active_s", duration),
                figure("Dear and slow", "is_dear_and_slow", lambda flagged: "yes" if flagged else ""),
            ),
        ),
        "change": Facts(_change, "Why the bill changed"),
        "estimates": Grid(
            "Estimated, and included in every total",
            (_MODEL, name("Why", "reason"), figure("Calls", "llm_calls"), figure("Cost", "cost_usd", money)),
        ),
        "disagreements": Grid(
            "Where the producer states another cost",
            (
                Column("Model", lambda row: row["model"] or "Several models"),
                Column("Cause", lambda row: f"Likely {row['likely_cause']}.", "prose"),
                figure("Ours", "cost_usd", money, phrase="ours {}"),
                figure("The producer's", "reported_cost_usd", money, phrase="its {}"),
                figure("For", "llm_calls", lambda calls: counted(calls, "call"), phrase="for {}"),
            ),
            is_blocks=True,
        ),
        "unpriced": Grid(
            "Unpriced, and so missing from every total",
            (
                _MODEL,
                name("Why", "reason"),
                figure("Calls", "unpriced_calls"),
                figure("Input", "input_tokens"),
                figure("Output", "output_tokens"),
            ),
            appendix=_missing_prices,
        ),
    }
