"""Reads what a provider says that it billed: a CSV file from its console, or the JSON of its API for costs or usage."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import polars as pl

from audit_assets.config.sheets import Sheet, decoded, sheet_from
from audit_assets.errors import AuditError

KINDS = ("input", "cache_read", "cache_write", "output")
"""Of tokens. None is part of another."""
COUNTS = ("requests", *(f"{kind}_tokens" for kind in KINDS))
COSTS = ("cost_usd", *(f"{kind}_cost_usd" for kind in KINDS))
LINE = pl.Schema({"date": pl.Date, "model": pl.String} | dict.fromkeys((*COSTS, *COUNTS), pl.Float64))
FEES = "(fees)"
"""Stands for the model in a line for searches, containers and the like."""

# Each field's columns, best first: those of OpenAI, Anthropic and OpenRouter, and then what a person would write.
_COLUMNS = {
    "date": (
        *("start_time_iso", "start_time", "usage_date_utc", "starting_at", "created_at", "created_at_day"),
        *("date", "day", "usage_date"),
    ),
    "model": ("model", "model_version", "model_permaslug", "slug", "model_name", "model_id"),
    "cost": (
        *("amount_value", "cost_usd", "cost_total", "total_usage"),
        *("cost", "total_cost", "total_usd", "amount", "amount_usd", "spend", "usage"),
    ),
    "own_key_cost": ("byok_usage_inference", "byok_usage"),
    "currency": ("amount_currency", "currency"),
    "requests": ("num_model_requests", "requests", "calls"),
    "all_input": ("input_tokens", "tokens_prompt", "prompt_tokens"),
    "input": ("usage_input_tokens_no_cache", "uncached_input_tokens"),
    "cache_read": (
        *("input_cached_tokens", "usage_input_tokens_cache_read", "cache_read_input_tokens"),
        *("tokens_cached", "cached_tokens", "cache_read_tokens"),
    ),
    "cache_write": (
        *("input_cache_write_tokens", "usage_input_tokens_cache_write_5m"),
        *("cache_creation_ephemeral_5m_input_tokens", "cache_write_tokens"),
    ),
    "long_cache_write": ("usage_input_tokens_cache_write_1h", "cache_creation_ephemeral_1h_input_tokens"),
    "output": ("output_tokens", "usage_output_tokens", "tokens_completion", "completion_tokens"),
}
_SIGNS = {
    "openai": {"amount_value", "num_model_requests", "start_time_iso"},
    "anthropic": {"usage_date_utc", "starting_at"},
    "openrouter": {"model_permaslug", "byok_usage", "created_at_day"},
}
_KIND_NAMED = {"cache_write": "cache.*(writ|creation)", "cache_read": "cached input|cache_read"}
_KIND_NAMED |= {"output": "output", "input": "input"}
# As in `gpt-image-1 text, cached input`.
_LINE_ITEM = re.compile(r"(?:.*\|)?\s*(?P<model>[^,|]+?)(?: (?:text|audio|image))?(?:,(?P<kind>.*))?")
_MINUTES, _GENERATED_AT = re.compile(r"\d\d:\d\d[.,]\d"), re.compile(r"gen-(?:[a-z]+-)?(\d{10})-")


class Invoice(NamedTuple):
    name: str
    seller: str | None
    lines: pl.DataFrame
    """One for each row of the file. A day without use may have one with only its date."""


def read_invoice(name: str, content: bytes) -> Invoice:
    text = decoded(name, content)
    sheet = _from_json(name, text) if text.lstrip()[:1] in ("{", "[") else sheet_from(name, content)
    header = [re.sub(r"[\W_]+", "_", column.lower()).strip("_") for column in sheet.header]
    chosen = {field: next((it for it in names if it in header), "") for field, names in _COLUMNS.items()}
    if not chosen["date"] or not (chosen["cost"] or chosen["output"] or chosen["all_input"]):
        raise AuditError(f"{name} is no export of costs or usage. It needs the columns date, model and cost.")
    rows = {line: dict(zip(header, cells, strict=True)) for line, cells in sheet.rows.items()}
    for row in rows.values():
        # Excel saves a time that has milliseconds as `46:57.7`. OpenRouter's ids have the time too.
        if _MINUTES.fullmatch(row[chosen["date"]]) and (made := _GENERATED_AT.match(row.get("generation_id", ""))):
            row[chosen["date"]] = made[1]
    days = _days(sheet, {row[chosen["date"]] for row in rows.values() if _is_a_line(row, chosen)})
    lines = []
    for line, row in rows.items():
        if _is_a_line(row, chosen):
            try:
                lines.append(_line(row, chosen, sheet.is_continental) | {"date": days[row[chosen["date"]]]})
            except ValueError as error:
                raise AuditError(f"{name}:{line}: {error}") from None
    if not lines:
        raise AuditError(f"{name} has no rows. Export days on which there were calls.")
    seller = next((seller for seller, signs in _SIGNS.items() if signs.intersection(header)), None)
    return Invoice(name, seller, pl.DataFrame(lines, LINE))


def _is_a_line(row: Mapping[str, str], chosen: Mapping[str, str]) -> bool:
    """A spreadsheet often ends with a sum."""
    said = [row.get(chosen[field], "").lower().rstrip(":") for field in ("date", "model")]
    return any(said) and not {"total", "grand total", "subtotal", "sum"}.intersection(said)


def _days(sheet: Sheet, texts: set[str]) -> dict[str, date]:
    """Providers bill by the UTC day."""
    days = {}
    for text in texts:
        with suppress(ValueError, OverflowError):
            is_unix = re.fullmatch(r"\d{10}(\.0*)?", text)
            moment = datetime.fromtimestamp(float(text), UTC) if is_unix else datetime.fromisoformat(text)
            days[text] = (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    return days | sheet.days(texts - days.keys())


def _line(row: Mapping[str, str], chosen: Mapping[str, str], is_continental: bool) -> dict[str, Any]:
    def number(field: str) -> float | None:
        return _number(row.get(chosen.get(field, field), ""), is_continental)

    if (currency := row.get(chosen["currency"], "")).lower() not in ("", "usd", "$"):
        raise ValueError(f"the cost is in {currency}, and the lake's is in dollars. Convert it.")
    model, kind = _subject(row, chosen)
    cost = number("cost")
    # Anthropic's API counts in cents.
    cost = cost / 100 if cost is not None and "starting_at" in row and chosen["cost"] == "amount" else cost
    # OpenRouter states apart what the user's own key was charged, which a logged call's cost includes.
    cost = (cost or 0) + upstream if (upstream := number("own_key_cost")) else cost
    line = {"model": model, "cost_usd": cost, "requests": 1 if "generation_id" in row else number("requests")}
    if kind:
        quantity = number("quantity") if row.get("quantity_unit") == "tokens" else None
        return line | {f"{kind}_cost_usd": cost, f"{kind}_tokens": quantity}
    counts = {kind: number(kind) for kind in KINDS}
    if (long := number("long_cache_write")) is not None:
        counts["cache_write"] = (counts["cache_write"] or 0) + long
    if counts["input"] is None and (whole := number("all_input")) is not None:
        counts["input"] = max(whole - (counts["cache_read"] or 0) - (counts["cache_write"] or 0), 0)
    return line | {f"{kind}_tokens": count for kind, count in counts.items()}


def _subject(row: Mapping[str, str], chosen: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The model, and the kind of token if the row is of only one."""
    model, said = row.get(chosen["model"], "").strip("-"), row.get("token_type", "")
    if item := _LINE_ITEM.fullmatch(row.get("line_item", "")):
        model, said = model or item["model"], item["kind"] or ""
        if not said and " " in model:
            return FEES, None
    if row.get("cost_type", "").lower() not in ("", "--", "token", "tokens"):
        return FEES, None
    return model or None, next((kind for kind, named in _KIND_NAMED.items() if re.search(named, said.lower())), None)


def _number(text: str, is_continental: bool) -> float | None:
    """As an accountant's format shows it too: `$1,234.50`, `(3.00)`, or `1.234,50` between semicolons."""
    plain = re.sub(r"(?i)us\$|usd|[$\s']", "", text)
    if not plain.strip("-"):
        return None
    plain = re.sub(r"^\((.*)\)$", r"-\1", plain)
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", plain) and ("." in plain or not is_continental):
        plain = plain.replace(",", "")
    elif "," in plain or (is_continental and plain.count(".") > 1):
        plain = plain.replace(".", "").replace(",", ".")
    with suppress(ValueError):
        if math.isfinite(value := float(plain)):
            return value
    raise ValueError(f"'{text}' is not a number. Write it as 1234.50, in dollars.")


def _from_json(name: str, text: str) -> Sheet:
    """Pages may be in a list, or follow one another."""
    pages, decoder, at = [], json.JSONDecoder(), len(text) - len(text.lstrip())
    try:
        while at < len(text):
            page, at = decoder.raw_decode(text, at)
            pages.append(page)
            while text[at : at + 1].isspace():
                at += 1
        rows = list(_rows(pages, {}))
    except (ValueError, RecursionError) as error:
        raise AuditError(f"{name} is not valid JSON ({error}). Export it again.") from error
    last = pages[-1][-1] if isinstance(pages[-1], list) and pages[-1] else pages[-1]
    if isinstance(last, dict) and last.get("has_more"):
        raise AuditError(f"{name} ends with a page that says `has_more`. Add the pages that follow it.")
    header = list(dict.fromkeys(key for row in rows for key in row))
    return Sheet(name, header, {n: [row.get(key, "") for key in header] for n, row in enumerate(rows, 1)}, False)


def _rows(value: Any, bucket: dict[str, str]) -> Iterator[dict[str, str]]:
    """Each result, flat, with the time of its bucket."""
    if isinstance(value, list):
        for each in value:
            yield from _rows(each, bucket)
    elif isinstance(value, dict) and isinstance(value.get("data"), list):
        yield from _rows(value["data"], bucket)
    elif isinstance(value, dict) and isinstance(value.get("results"), list):
        yield from _rows(value["results"] or [{}], _flat(value))
    elif isinstance(value, dict):
        yield bucket | _flat(value)


def _flat(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}_")
        elif not isinstance(value, list):
            flat[prefix + key] = "" if value is None else str(value)
    return flat
