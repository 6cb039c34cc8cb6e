"""A scripted server on 127.0.0.1 that keeps every request."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JSON, EVENTS = "application/json", "text/event-stream"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.body = json.loads(self.raw) if self.raw.startswith(b"{") else {}
        self.server.seen.append(self)
        with suppress(ConnectionError):
            self.server.script(self)

    do_GET = do_PUT = do_POST

    def log_message(self, *args):
        pass

    @property
    def attempt(self):
        return self.server.count(self.body["input"])

    def reply(self, body, status=200, kind=JSON, **headers):
        """With no Content-Length, the body ends when the connection closes."""
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        body = json.dumps(body) if isinstance(body, dict) else body
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def trickle(self, data):
        while not self.server.closing.wait(0.05):
            self.wfile.write(data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def count(self, input):
        return sum(request.body.get("input") == input for request in self.seen)

    def adapter(self, extra="", path="/"):
        return f'[adapters.web]\ntype = "http"\nurl = "{self.url}{path}"\n{extra}\n'


@contextmanager
def serving(script):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen, server.closing = script, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def events(*items):
    return "".join(f"data: {i if isinstance(i, str) else json.dumps(i)}\n\n" for i in items)


def cases_for(names, **expect):
    expect = expect or {"require_text": "fine"}
    return json.dumps([{"id": name, "input": name, **expect} for name in names])


def errors(result):
    return {
        case["id"]: "\n".join(failure["message"] for failure in case["failures"])
        for case in result.json["cases"]
        if case["verdict"] == "error"
    }
