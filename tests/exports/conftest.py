import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, path, **parameters):
        direct = build_opener(ProxyHandler({}))
        with direct.open(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    def query(self, promql, **when):
        """The labels and value of each series."""
        series = self.get("query", query=promql, **when)["result"]
        return [(each["metric"], float(each["value"][1])) for each in series]

    def scraped_at(self, instance):
        """Waits for a scrape that succeeds. Queries at its time are safe from a later one's timing out."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(OSError):
                for _, moment in self.query(f'timestamp(up{{instance="{instance}"}}) and up == 1'):
                    return moment
            time.sleep(0.2)
        raise AssertionError(self.get("targets"))


@pytest.fixture
def prometheus(tmp_path):
    """Starts a real Prometheus on loopback with the given settings."""
    if not shutil.which("prometheus"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("prometheus is not on the PATH")

    def start(settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            client = Prometheus("{}:{}".format(*free.getsockname()))
        (tmp_path / "prometheus.yml").write_text(settings)
        flags = ["--config.file=prometheus.yml", f"--web.listen-address={client.address}", "--log.level=warn"]
        server = running.enter_context(subprocess.Popen(["prometheus", *flags], cwd=tmp_path))
        running.callback(server.kill)
        return client

    with ExitStack() as running:
        yield start
