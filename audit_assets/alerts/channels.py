"""Sends notices through Apprise, and calls webhooks. URLs are secrets, so nothing that a client says is passed on."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal

import msgspec

Tone = Literal["failure", "warning", "success"]

_PAUSES_S = (0.0, 0.5)
"""Before each attempt. What still fails is left to the next run."""
_TIMEOUT_S = 10


def send(url: str, title: str, body: str, thread: str, tone: Tone) -> str | None:
    """Returns the problem, if there is one. `thread` is the same for all notices of one alert."""
    # It is slow to import, and most runs have nothing to send.
    from apprise import Apprise
    from apprise.plugins.pagerduty import NotifyPagerDuty

    with _silenced(), suppress(Exception):
        services = Apprise()
        if not services.add(url):
            return "its URL is not one that Apprise accepts"
        for service in services:
            if isinstance(service, NotifyPagerDuty):
                # Or the notice of an ending would open a second incident.
                service.dedup, service.action = f"agent-audit-{thread}", "map"
        for pause in _PAUSES_S:
            time.sleep(pause)
            if services.notify(body, title, tone, body_format="text"):
                return None
    return "it refused a notice, or could not be reached"


def post(url: str, message: Mapping[str, Any]) -> str | None:
    """Returns the problem, if there is one. It tries once, and follows no redirect to where nobody configured."""
    import httpx2

    if not url.lower().startswith(("http://", "https://")):
        return "its URL does not begin with https:// or http://"
    content, headers = msgspec.json.encode(message), {"Content-Type": "application/json"}
    with (
        _silenced(),
        suppress(Exception),
        httpx2.stream("POST", url, content=content, headers=headers, timeout=_TIMEOUT_S) as response,
    ):
        return None if response.is_success else f"it answered with HTTP {response.status_code}"
    return "it could not be reached"


@contextmanager
def _silenced() -> Iterator[None]:
    """The libraries below Apprise log URLs too."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
