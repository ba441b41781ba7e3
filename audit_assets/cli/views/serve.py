"""`agent-audit serve`."""

import sys

from audit_assets.cli import output
from audit_assets.cli.opening import given_settings
from audit_assets.cli.request import Request
from audit_assets.web.server import serve


def show(host: str, port: int, is_unmasked: bool, request: Request) -> None:
    def announce(url: str) -> None:
        output.write(f"Open {url}\n")
        print("Ctrl-C stops the server.", file=sys.stderr)

    serve(given_settings(request), host, port, is_unmasked, request.by, announce)
