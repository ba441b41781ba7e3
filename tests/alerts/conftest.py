import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Receiver(HTTPServer):
    """A webhook on loopback. It refuses the paths in `down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.down = [], set()

    def url(self, path="hook"):
        return f"json://127.0.0.1:{self.server_port}/{path}"

    def titles(self, path="hook"):
        return [message["title"] for to, message in self.received if to == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path, message = self.path.strip("/"), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if path not in self.server.down:
            self.server.received.append((path, message))
        self.send_response(503 if path in self.server.down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AUDIT_ALERT_URLS", server.url())
        yield server
        server.shutdown()
