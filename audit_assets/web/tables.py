"""Which rows each table of a page shows, and in what order. The URL names a table to sort, to show whole or to save."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl
from markupsafe import Markup

from audit_assets.wording import UNKNOWN, Row

MOST_ROWS = 10_000
"""A browser is slow to lay out more. The CSV has them all."""

_FIGURE = re.compile(r"[<>≥≤]?\s*([+-]?)\$?(\d[\d,]*(?:\.\d+)?)(?: (ms|s|min|h|d)\b)?")
_SECONDS = {"ms": 0.001, "min": 60, "h": 3600, "d": 86_400}
_TERMS = {
    r"\bp(50|95)\b": "p50 is the median, and p95 the time within which 95% end.",
    r"\bMTBF\b": "MTBF is the mean working time between failures.",
    r"\(95%\)": "In brackets is the 95% interval: the range that the true figure is likely in.",
    r"^Set apart": "Set apart are calls that a person declined, and commands that exited non-zero.",
    r"^Effective": "An effective success had no trouble on the way.",
}


@dataclass(frozen=True)
class Shown:
    name: str
    rows: list[dict[str, Any]]
    column: int | None
    """The one that it is sorted by."""
    is_descending: bool


@dataclass(frozen=True)
class Tables:
    """Those of one page. `frames` gets each one's rows as it is drawn."""

    arguments: Mapping[str, Any]
    masked: Callable[[pl.DataFrame], pl.DataFrame]
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)

    def show(self, title: str, rows: pl.DataFrame, most: int, width: int, text: Callable[..., object]) -> Shown:
        """`text` gives what a row has in a column. A table sorts by what it shows, over all of its rows."""
        name = re.sub(r"\W+", "-", title.lower()).strip("-")
        while name in self.frames:
            name += "-2"
        order = re.fullmatch(rf"(-?){re.escape(name)}\.(\d{{1,2}})", self.arguments.get("order", ""))
        column, is_descending = (int(order[2]), bool(order[1])) if order and int(order[2]) < width else (None, False)
        if column is not None:
            rows = rows[in_order([text(row, column) for row in self.masked(rows).to_dicts()], is_descending)]
        self.frames[name] = rows
        shown = rows.head(MOST_ROWS if self.arguments.get("all") == name else most)
        return Shown(name, self.masked(shown).to_dicts(), column, is_descending)


def in_order(cells: list[object], is_descending: bool) -> list[int]:
    """The places of the cells, sorted. Figures go by their value, and what is unknown comes last either way."""
    known = [(place, _key(cell)) for place, cell in enumerate(cells) if cell not in (None, "", UNKNOWN)]
    places = [place for place, _ in sorted(known, key=lambda pair: pair[1], reverse=is_descending)]
    return places + sorted(set(range(len(cells))).difference(places))


def _key(cell: object) -> tuple[bool, float, str]:
    if isinstance(cell, datetime):
        return False, cell.timestamp(), ""
    text = str(cell).casefold()
    if not (figure := _FIGURE.match(text)):
        return True, 0, text
    return False, float(figure[1] + figure[2].replace(",", "")) * _SECONDS.get(figure[3], 1), text[figure.end() :]


def cell_of(draw: Callable[[Row], Markup]) -> Callable[[Row, int], str]:
    """For a table whose cells a template draws."""
    return lambda row, column: (Markup("<td") + draw(row).split("<td")[column + 1]).striptags()


def terms_in(headers: list[str]) -> str:
    return " ".join(said for term, said in _TERMS.items() if any(re.search(term, it.lstrip("#")) for it in headers))
