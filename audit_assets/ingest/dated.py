"""Sources whose prefixes have `{year}`, `{month}` or `{day}`. Most runs list only the recent ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta

from audit_assets.engine.staleness import fingerprint
from audit_assets.lake.lake import Lake
from audit_assets.lake.manifest import Listing

RECENT = timedelta(days=3)
_BETWEEN_WHOLE_LISTINGS = timedelta(days=7)
_PARTS = {"{year}": "%Y", "{month}": "%m", "{day}": "%d"}
_PART = re.compile("|".join(map(re.escape, _PARTS)))
# Spark and Hive write a month or a day that is a number with no zero in front.
_OWN_FOLDER = re.compile(r"(?<=[=/])\{(month|day)\}(?=/|$)")


def is_dated(source: str) -> bool:
    return _PART.search(source) is not None


def of_any_day(source: str) -> str:
    """As a glob."""
    return _PART.sub(lambda part: "[0-9]" * (4 if part[0] == "{year}" else 2), _OWN_FOLDER.sub("[0-9]*", source))


def of_each_day(source: str, since: date) -> list[str]:
    """Up to tomorrow, which has begun somewhere."""
    days = (since + timedelta(number) for number in range((date.today() - since).days + 2))  # noqa: DTZ011
    return list(dict.fromkeys(_on(day, each) for day in days for each in (source, _without_zeros(day, source))))


def _without_zeros(day: date, source: str) -> str:
    return _OWN_FOLDER.sub(lambda part: str(getattr(day, part[1])), source)


def _on(day: date, source: str) -> str:
    return _PART.sub(lambda part: day.strftime(_PARTS[part[0]]), source)


@contextmanager
def listing(lake: Lake, sources: Sequence[str], is_whole: bool) -> Iterator[date | None]:
    """Gives the first day to list, or None for all of them. It is noted only once the files have been read."""
    key, today, last = fingerprint(sources), lake.today(), lake.manifest.listing
    if not any(map(is_dated, sources)):
        yield None
    elif is_whole or last is None or last.sources != key or today - last.whole_on >= _BETWEEN_WHOLE_LISTINGS:
        yield None
        lake.manifest.listing = Listing(key, today, today)
    else:
        yield last.last_on - RECENT
        lake.manifest.listing = Listing(key, last.whole_on, today)
