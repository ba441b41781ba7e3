"""Sends each channel the notices that are due, and records them so that no run sends them again."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from audit_assets.alerting.notices import NOTICE, Notice, body, due, is_waiting, title
from audit_assets.config.alerts import Alerts, Channel
from audit_assets.integrations.notifying import Tone, send

DEFAULT_CHANNEL = Channel("AUDIT_ALERT_URLS")

_MOST_NOTICES = 20
"""To one URL in one run. The rest wait for the next."""


class Route(NamedTuple):
    name: str
    channel: Channel
    url: str | None


@dataclass
class Delivery:
    sent: int = 0
    problems: list[str] = field(default_factory=list)


def routes(settings: Alerts) -> Iterator[Route]:
    """Each URL has a record of its own, so that one which fails makes no other repeat itself."""
    is_default_set = bool(os.environ.get(DEFAULT_CHANNEL.url_env, "").strip())
    is_default_named = any(channel.url_env == DEFAULT_CHANNEL.url_env for channel in settings.channels.values())
    unnamed = {"default": DEFAULT_CHANNEL} if is_default_set and not is_default_named else {}
    for name, channel in (unnamed | settings.channels).items():
        urls = os.environ.get(channel.url_env, "").split()
        if not urls:
            yield Route(name, channel, None)
        for number, url in enumerate(urls, 1):
            yield Route(f"{name} #{number}" if number > 1 else name, channel, url.rstrip(",;"))


def deliver(
    alerts: pl.DataFrame,
    sent: pl.DataFrame,
    save: Callable[[pl.DataFrame], None],
    settings: Alerts,
    now: datetime,
    timezone: str,
) -> Delivery:
    """A notice is saved once it is sent, so a run that is killed between the two repeats it rather than lose it."""
    delivery, max_age = Delivery(), timedelta(hours=settings.max_notice_age_hours)
    for route in routes(settings):
        notices, problem = due(alerts, sent.filter(channel=route.name), route.channel, now, max_age), None
        others = sent.filter(~is_waiting | (pl.col("channel") != route.name))
        if notices or len(others) < len(sent):
            # Recorded as due, they are retried however old their alerts have grown.
            save(sent := _recorded(others, [notice.as_row(route.name, 0, None) for notice in notices]))
        for notice, problem in _attempts(route, notices[:_MOST_NOTICES], timezone):
            save(sent := _recorded(sent, [notice.as_row(route.name, 1, None if problem else now)]))
            delivery.sent += not problem
        if problem := problem if route.url else _unset(route):
            delivery.problems.append(f"channel {route.name}: {problem}. Its notices wait for the next run.")
    return delivery


def try_routes(settings: Alerts) -> Iterator[tuple[str, str | None]]:
    """Send a message to each URL. Gives each one's name, and its problem if it has any."""
    for route in routes(settings):
        message = ("Test of agent-audit", f"Alerts will reach the channel {route.name} like this.", "test")
        yield route.name, send(route.url, *message, "success") if route.url else _unset(route)


def _attempts(route: Route, notices: Sequence[Notice], timezone: str) -> Iterator[tuple[Notice, str | None]]:
    """It stops at the first problem, since each more could take as long to fail."""
    if not route.url:
        return
    for notice in notices:
        tone: Tone = "success" if notice.is_ending else "warning" if notice.alert["level"] == "P2" else "failure"
        problem = send(route.url, title(notice), body(notice, timezone), notice.thread, tone)
        yield notice, problem
        if problem:
            return


def _unset(route: Route) -> str:
    return f"{route.channel.url_env} is not set"


def _recorded(sent: pl.DataFrame, rows: Sequence[dict[str, object]]) -> pl.DataFrame:
    more = pl.DataFrame([{name: row[name] for name in NOTICE} for row in rows], NOTICE)
    waiting = sent.filter(is_waiting).join(more, on=["channel", "thread"], how="anti")
    return pl.concat([sent.filter(~is_waiting), waiting, more])
