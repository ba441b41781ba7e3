"""Listens for browsers."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable

import waitress

from audit_assets.config import Settings
from audit_assets.errors import AuditError
from audit_assets.web.app import LARGEST_FORM, create_app
from audit_assets.web.guard import is_loopback

_SHORTEST_TOKEN = 16


def serve(
    settings: Settings, host: str, port: int, is_unmasked: bool, by: str | None, announce: Callable[[str], None]
) -> None:
    """Until interrupted. `announce` is given the address once it can be opened."""
    token = os.environ.get("AUDIT_SERVE_TOKEN", "").strip() or None
    if not (token or is_loopback(host)):
        raise AuditError(f"Others could reach {host}, so it needs a token. Set AUDIT_SERVE_TOKEN to a long secret.")
    if token and len(token) < _SHORTEST_TOKEN:
        raise AuditError(f"AUDIT_SERVE_TOKEN is easy to guess. Give it at least {_SHORTEST_TOKEN} characters.")
    app = create_app(settings, token, is_unmasked, by)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise AuditError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # An orderly exit deletes the files that were fetched from a bucket.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listener:
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        # A question holds a file open for each day, which can be more than `select` allows.
        waitress.serve(app, sockets=[listener], asyncore_use_poll=True, max_request_body_size=LARGEST_FORM, _quiet=True)
