"""Which sessions are the baseline, and which the candidate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from audit_assets.errors import AuditError
from audit_assets.tables.tags import tag_value
from audit_assets.tables.vocabulary import NONE

_DAYS = re.compile(r"(\d[\d/-]{5,})?\.\.(\d[\d/-]{5,})?")


@dataclass(frozen=True)
class Side:
    """The sessions that meet all of these."""

    name: str
    version: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    since: date = date.min
    until: date = date.max
    lake: str | None = None

    def choose(self, sessions: pl.DataFrame) -> pl.DataFrame:
        for key, value in self.tags:
            sessions = sessions.filter(tag_value(sessions["tags"], key).fill_null(NONE) == value)
        if self.version is not None:
            sessions = sessions.filter(pl.col("agent_version").fill_null(NONE) == self.version)
        return sessions.filter(pl.col("date").is_between(self.since, self.until))


def parse_side(terms: Sequence[str]) -> Side:
    """Each term is a version, `version:NAME`, `tag:KEY=VALUE`, `FIRST..LAST` or `lake:DIR_OR_URL`."""
    side = Side(", ".join(terms))
    for term in terms:
        side = _narrowed(side, term.strip())
    return side


def _narrowed(side: Side, term: str) -> Side:
    kind, _, rest = term.partition(":")
    kind = kind.lower() if rest else ""
    if kind == "tag":
        key, has_value, value = rest.partition("=")
        if not has_value:
            raise AuditError(f"'{term}' names no value. Write it as tag:KEY=VALUE.")
        return replace(side, tags=(*side.tags, (key, value)))
    if days := _DAYS.fullmatch(term):
        since, until = _day(days[1], date.min), _day(days[2], date.max)
        if until < since:
            raise AuditError(f"'{term}' ends before it begins. Swap the days.")
        return replace(side, since=max(since, side.since), until=min(until, side.until))
    if (side.lake if kind == "lake" else side.version) is not None:
        raise AuditError(f"'{side.name}' names two {'lakes' if kind == 'lake' else 'versions'}. A side has one.")
    return replace(side, lake=rest) if kind == "lake" else replace(side, version=rest if kind == "version" else term)


def _day(text: str | None, otherwise: date) -> date:
    try:
        return date.fromisoformat(text) if text else otherwise
    except ValueError as error:
        raise AuditError(f"'{text}' is not a day. Write a range as YYYY-MM-DD..YYYY-MM-DD.") from error
