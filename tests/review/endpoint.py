"""An OpenAI-compatible endpoint on loopback, with scripted faults."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CRITERIA = ("grounded", "read_results", "did_as_asked")


def completion(content, usage=(1000, 100)):
    counted = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return 200, {"choices": [{"message": {"role": "assistant", "content": content}}], **counted}


def ruling(verdict="pass", reason="Fine."):
    return json.dumps({name: {"reason": reason, "verdict": verdict} for name in CRITERIA})


class Endpoint(ThreadingHTTPServer):
    """`answer` gives a request's status, body and any headers, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = lambda request: completion(ruling())

    def settings(self, more=""):
        return (
            f'[judge]\nbase_url = "{self.url}"\nmodel = "gpt-4"\napi_key_env = "JUDGE_KEY"\nsample_rate = 1\n{more}\n'
        )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
        if answer := self.server.answer(request):
            status, body, *headers = answer
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
