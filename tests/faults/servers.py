"""Real servers for buckets, and a proxy that makes one misbehave. All listen on loopback only."""

import base64
import http.client
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

on_both_servers = pytest.mark.parametrize("s3_endpoint", ["moto", "minio"], indirect=True)
on_moto = pytest.mark.parametrize("s3_endpoint", ["moto"], indirect=True)
on_minio = pytest.mark.parametrize("s3_endpoint", ["minio"], indirect=True)

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


@contextmanager
def running_minio(folder):
    address = f"127.0.0.1:{free_port()}"
    environment = os.environ | {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off"),
    }
    command = ["minio", "server", "--quiet", "--certs-dir", folder / "certs", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment) as server:
        try:
            while not _is_ready(address):
                assert server.poll() is None, "MinIO did not start"
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            server.kill()


@contextmanager
def running_azurite():
    """Gives a connection string, with an account and a key that are made up."""
    port, key = free_port(), base64.b64encode(b"testing-only").decode()
    options = ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence", "--skipApiVersionCheck"]
    command = ["azurite-blob", *options, "--disableTelemetry", "--silent"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"testing:{key}"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            assert any(b"successfully listens" in line for line in server.stdout), "Azurite did not start"
            yield f"AccountName=testing;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/testing"
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _is_ready(address):
    with suppress(OSError):
        return _ask(address, "GET", "/minio/health/cluster")[0].status == 200
    return False


def _ask(address, method, path, body=None, headers=()):
    connection = http.client.HTTPConnection(address)
    try:
        connection.request(method, path, body, dict(headers))
        answer = connection.getresponse()
        return answer, answer.read()
    finally:
        connection.close()


class Proxy(ThreadingHTTPServer):
    """`fault` is given each request, and returns one of its methods, or None to let it through."""

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), Request)
        self.upstream = endpoint.removeprefix("http://")
        self.endpoint = "http://{}:{}".format(*self.server_address)
        self.fault = lambda request: None
        self.faults = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def once(self, fault, method, path_part):
        """For the first such request only."""
        turns = iter([getattr(Request, fault)])
        self.fault = lambda request: next(turns, None) if request.is_a(method, path_part) else None

    def always(self, fault, method, path_part):
        self.fault = lambda request: getattr(Request, fault) if request.is_a(method, path_part) else None

    def handle_error(self, request, client_address):
        """Killed clients hang up."""


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault := self.server.fault(self):
            self.server.faults.append(fault.__name__)
        (fault or Request.pass_on)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def is_a(self, method, path_part):
        return self.command == method and path_part in self.path

    def pass_on(self):
        self.wfile.write(self._begin_answer())

    def throttle(self):
        self.send_response(503)
        self.send_header("Content-Length", len(SLOW_DOWN))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else SLOW_DOWN)

    def drop_request(self):
        self.close_connection = True

    def drop_answer(self):
        """The request takes effect."""
        self._forward()
        self.close_connection = True

    def cut_body(self):
        body = self._begin_answer()
        self.wfile.write(body[: len(body) // 2])
        self.close_connection = True

    def short_page(self):
        """This breaks the signature, which only moto overlooks."""
        self.path += "&max-keys=2"
        self.pass_on()

    def _forward(self):
        headers = [(name, value) for name, value in self.headers.items() if name.lower() != "expect"]
        return _ask(self.server.upstream, self.command, self.path, self.body, headers)

    def _begin_answer(self):
        answer, body = self._forward()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.getheader("Content-Length", len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass
