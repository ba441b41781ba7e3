"""Which notices are due, and what they say."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from audit_assets.alerting.grouping import SHORTEST_RECOVERY
from audit_assets.alerting.responses import followed
from audit_assets.config.alerts import Channel
from audit_assets.tables.declaration import TIMESTAMP

Row = Mapping[str, Any]

NOTICE = pl.Schema(
    {
        **dict.fromkeys(("channel", "thread", "alert_id", "topic", "rule", "level", "news"), pl.String()),
        **dict.fromkeys(("started_at", "last_breach_at", "due_at", "delivered_at"), TIMESTAMP),
        "attempts": pl.Int64(),
    }
)
"""One notice to one channel. `news` is `raised`, `escalated`, `reopened`, `ended` or `withdrawn`."""

is_waiting = pl.col("delivered_at").is_null()

_RETRIED_FOR = timedelta(days=7)
_ENDINGS = ("ended", "withdrawn")
_LONGEST_TEXT = 300
_LOOKALIKES = str.maketrans("@<>&*`~[]|#\\{}", "＠‹›＆∗ˋ∼［］∣＃＼｛｝")


@dataclass(frozen=True)
class Notice:
    news: str
    alert: Row
    thread: str
    """The id that the alert had in its first notice."""
    due_at: datetime
    attempts: int = 0

    @property
    def is_ending(self) -> bool:
        return self.news in _ENDINGS

    def as_row(self, channel: str, attempts: int, delivered_at: datetime | None) -> dict[str, object]:
        own = {"channel": channel, "thread": self.thread, "news": self.news, "due_at": self.due_at}
        return {**self.alert, **own, "attempts": self.attempts + attempts, "delivered_at": delivered_at}


def due(alerts: pl.DataFrame, sent: pl.DataFrame, channel: Channel, now: datetime, max_age: timedelta) -> list[Notice]:
    """The most urgent first. `alerts` have their status, and `sent` is the channel's notices, oldest first."""
    sent = followed(sent, alerts)
    told, failed = (
        {row["alert_id"]: row for row in sent.filter(which).iter_rows(named=True)}
        for which in (~is_waiting, is_waiting & (pl.col("due_at") > now - _RETRIED_FOR))
    )
    is_wanted = pl.col("level").is_in(channel.levels) & (pl.col("owner").is_in(channel.owners) | (not channel.owners))
    is_recent = (pl.col("last_breach_at") > now - max_age) | pl.col("alert_id").is_in(list(failed))
    candidates = alerts.filter(pl.col("alert_id").is_in(list(told)) | (is_wanted & is_recent))
    found = [
        (news, alert)
        for alert in candidates.with_columns(is_recent=is_recent).iter_rows(named=True)
        if (news := _news(alert, told.get(alert["alert_id"]), now))
    ]
    last_words = sent.filter(~is_waiting).unique("thread", keep="last", maintain_order=True)
    gone = last_words.join(alerts, on="alert_id", how="anti").filter(~pl.col("news").is_in(_ENDINGS))
    found += [("withdrawn", row) for row in gone.iter_rows(named=True)]
    notices = [
        Notice(news, alert, earlier["thread"], earlier["due_at"], earlier["attempts"])
        if (earlier := failed.get(alert["alert_id"]))
        else Notice(news, alert, told.get(alert["alert_id"], {}).get("thread", alert["alert_id"]), now)
        for news, alert in found
        if channel.endings or news not in _ENDINGS or alert["alert_id"] not in told
    ]
    return sorted(notices, key=lambda each: (each.attempts, each.alert["level"], each.alert["started_at"]))


def _news(alert: Row, last: Row | None, now: datetime) -> str | None:
    has_ended = alert["ended_at"] is not None
    is_heard = alert["status"] in ("open", "ended") and alert["muted_until"] is None and alert["is_recent"]
    if last is None:
        return None if not is_heard else "ended" if has_ended else "raised"
    if last["news"] in _ENDINGS:
        return "reopened" if is_heard and not has_ended else None
    if has_ended:
        # A relapse within this time would be the same alert. One about the audit, with no threshold, would not.
        is_settled = now - alert["ended_at"] >= SHORTEST_RECOVERY or alert["threshold"] is None
        return "ended" if is_settled else None
    return "escalated" if is_heard and alert["level"] < last["level"] else None


def title(notice: Notice) -> str:
    alert = notice.alert
    about = alert.get("subject") or alert.get("agent")
    return inert(f"{alert['level']} {notice.news}: {alert['rule']}{f' ({about})' if about else ''}")


def body(notice: Notice, timezone: str) -> str:
    if notice.news == "withdrawn":
        return f"Alert {notice.alert['alert_id']} no longer stands, after new logs or settings."
    return "\n".join(_lines(notice.alert, ZoneInfo(timezone)))


def _lines(alert: Row, zone: ZoneInfo) -> Iterator[str]:
    yield inert(alert["summary"])
    for label, name in (("Started", "started_at"), ("Ended", "ended_at")):
        if alert[name]:
            yield f"{label}: {alert[name].astimezone(zone):%Y-%m-%d %H:%M %Z}"
    for label, name in (("Agents", "agents"), ("Also breached", "other_rules")):
        if alert[name]:
            yield f"{label}: {inert(', '.join(alert[name]))}"
    # These two come from the settings, where a mention is meant.
    yield f"Owner: {alert['owner']}"
    yield f"Action: {alert['action']}"
    yield f"Details: agent-audit alerts show {alert['alert_id']}"


def inert(text: str) -> str:
    """One line in which no service finds markup, a link or a mention. Escapes differ, so look-alikes stand in."""
    line = "".join(char if char.isprintable() else " " for char in text[:_LONGEST_TEXT]).translate(_LOOKALIKES)
    line = re.sub(r"(?<![^\W_])_|_(?![^\W_])", "＿", line)
    line = re.sub(r"(?<=\w)\.(?=[^\W\d_]{2})", "․", line)
    # But for the one in a time of day.
    return re.sub(r":(?=\S)(?!(?<= \d\d:)\d\d )", "꞉", line)
