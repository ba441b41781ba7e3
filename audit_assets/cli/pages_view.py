"""`agent-audit report` and `agent-audit serve`."""

import sys
from pathlib import Path

from audit_assets.cli import output
from audit_assets.cli.answering import scope_of, settings_of
from audit_assets.cli.request import Request
from audit_assets.errors import AuditError
from audit_assets.web.report import report
from audit_assets.web.server import serve


def write(out: str, request: Request) -> None:
    if "://" in out:
        raise AuditError("--out takes a file on this machine. Write the report there, and copy it.")
    html = report(scope_of(request), settings_of(request))
    if out == "-":
        # As references, its characters are right whatever the encoding of standard output.
        output.write(html.encode("ascii", "xmlcharrefreplace").decode())
        return
    path = Path(out).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        size = path.write_bytes(html.encode())
    except OSError as error:
        raise AuditError(f"Cannot write {out}: {error.strerror}. Check --out.") from error
    output.write(f"Wrote {out} ({size / 1000:,.0f} kB).\n")


def listen(host: str, port: int, is_unmasked: bool, by: str | None, request: Request) -> None:
    def announce(url: str) -> None:
        output.write(f"Open {url}\n")
        print("Ctrl-C stops the server.", file=sys.stderr)

    serve(settings_of(request), host, port, is_unmasked, by, announce)
