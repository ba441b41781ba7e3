"""Who may read the pages, who may write through them, and what a browser may do with them."""

import hmac
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from audit_assets.web.rendering import content_policy


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


def admit(token: str | None) -> None:
    if token:
        _require_token(token)
    elif not is_loopback(_host_name()):
        # Another site can point a name of its own at this machine, and would then count as the same origin.
        raise Forbidden("Without a token, these pages are served only as localhost. Set AUDIT_SERVE_TOKEN.")
    if request.method not in ("GET", "HEAD") and not _is_same_origin():
        raise Forbidden("Only this server's own pages may record anything.")
    # Reading records too, once text is unmasked. Another site may link to a page, and not fetch it unseen.
    if _is_fetched_by_another_site():
        raise Forbidden("Another site may link to these pages, but not load them.")


def _is_fetched_by_another_site() -> bool:
    site, destination = request.headers.get("Sec-Fetch-Site"), request.headers.get("Sec-Fetch-Dest")
    return site in ("cross-site", "same-site") and destination != "document"


def _host_name() -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{request.host}").hostname
    return None


def _require_token(token: str) -> None:
    """A browser sends it as the password, and a program as a bearer token."""
    given = request.authorization and (request.authorization.token or request.authorization.password)
    if not hmac.compare_digest((given or "").encode(), token.encode()):
        challenge = WWWAuthenticate("basic", {"realm": "agent-audit", "charset": "UTF-8"})
        raise Unauthorized(
            "Sign in with your name, and the server's token as the password.", www_authenticate=challenge
        )


def _is_same_origin() -> bool:
    """Every browser sends one of these headers with a form. What sends neither is not acting for another site."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.origin is None or request.origin.partition("://")[2] == request.host


def harden(response: Response) -> Response:
    policy = content_policy(has_scripts=True)
    response.headers.update(
        {
            "Content-Security-Policy": f"{policy}; form-action 'self'; frame-ancestors 'none'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
        }
    )
    if request.blueprint != "assets":
        response.headers["Cache-Control"] = "no-store"
    return response
