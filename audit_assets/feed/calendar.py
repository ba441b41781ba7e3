"""Which days are judged, and what the clock says of each."""

from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from audit_assets.config import Settings
from audit_assets.feed.verdicts import HISTORY_DAYS


class Day(NamedTuple):
    """All that a day's results depend on, besides the tables and the settings."""

    date: date
    is_latest: bool
    """No later day has logs, the future aside."""
    is_complete: bool
    """Its logs should all have come."""
    watched_until: datetime | None
    """Its end, or now if that is sooner. Null if it has not begun, or no agent is always on."""


def describe(
    days: Collection[date], logged: Collection[date], settings: Settings, now: datetime, zone: ZoneInfo
) -> list[Day]:
    today = now.astimezone(zone).date()
    latest = _latest(logged, today)
    overdue = (now - timedelta(hours=settings.feed.max_age_hours)).astimezone(zone).date()

    def watched_until(day: date) -> datetime | None:
        if not settings.monitors or day > today:
            return None
        return min(now, datetime.combine(day + timedelta(1), time(), zone)).astimezone(UTC)

    return [Day(day, day >= latest, day < max(latest, overdue), watched_until(day)) for day in sorted(days)]


def quiet_days(logged: Collection[date], today: date) -> set[date]:
    """The days with no logs between days that have some, as far as a baseline reaches: one wrong date adds no years."""
    latest = _latest(logged, today)
    following = {day + timedelta(n) for day in logged for n in range(min((latest - day).days, HISTORY_DAYS + 1))}
    return following - set(logged)


def _latest(logged: Collection[date], today: date) -> date:
    return max((day for day in logged if day <= today), default=date.min)
