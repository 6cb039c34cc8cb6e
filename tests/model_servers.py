"""A scripted model on 127.0.0.1 that speaks OpenAI's and Anthropic's APIs and records requests.

    with ModelServer(lambda request: "Hello") as server:
        project.setup(cases, adapter=server.adapter("openai"))

A script is a function of the Request, or a list of answers whose last one repeats. An answer is
text, a Say, a Raw, or one of DROP, STALL and DRIP.
"""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

APIS = ("openai", "anthropic")
DROP, STALL, DRIP = object(), object(), object()


@dataclass
class Say:
    """A well-formed reply. `calls` are (name, args); `stop` replaces the usual finish reason."""

    text: str = ""
    calls: list = field(default_factory=list)
    stop: str | None = None

    def openai(self, serial):
        message = {"role": "assistant", "content": self.text or None}
        for number, (name, args) in enumerate(self.calls):
            function = {"name": name, "arguments": args if type(args) is str else json.dumps(args)}
            call = {"id": f"call_{serial}_{number}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        stop = self.stop or ("tool_calls" if self.calls else "stop")
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
        }

    def anthropic(self, serial):
        uses = [
            {"type": "tool_use", "id": f"call_{serial}_{number}", "name": name, "input": args}
            for number, (name, args) in enumerate(self.calls)
        ]
        return {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": self.text}] * bool(self.text) + uses,
            "stop_reason": self.stop or ("tool_use" if self.calls else "end_turn"),
            "usage": {"input_tokens": 7, "output_tokens": 3},
        }


@dataclass
class Raw:
    """Any response at all. A body that is not text is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def failure(status, message="it failed", retry_after=0):
    return Raw({"error": {"message": message}}, status, {"Retry-After": str(retry_after)})


@dataclass
class Request:
    api: str
    body: dict
    headers: dict

    @property
    def system(self):
        first = self.body["messages"][0]
        return first["content"] if first["role"] == "system" else self.body.get("system", "")

    @property
    def input(self):
        """The latest thing that the user said."""
        said = [m["content"] for m in self.body["messages"] if m["role"] == "user"]
        return next(content for content in reversed(said) if not _results_in(content))

    @property
    def results(self):
        """The texts of the tool results that the request ends with."""
        texts = []
        for message in reversed(self.body["messages"]):
            if message["role"] != "tool":
                return texts or _results_in(message["content"])
            texts.insert(0, message["content"])
        return texts

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)


def _results_in(content):
    blocks = content if isinstance(content, list) else []
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


class LocalServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        self.server_close()


class ModelServer(LocalServer):
    def __init__(self, script):
        super().__init__(_Handler)
        self.script, self.requests = script, []

    def url(self, api="openai"):
        return self.address + ("/v1" if api == "openai" else "")

    def adapter(self, api="openai", name="model", extra=""):
        """The adapter's table for evalkit.toml."""
        settings = f'type = "{api}"\nmodel = "scripted"\nbase_url = "{self.url(api)}"'
        return f"[adapters.{name}]\n{settings}\n{extra}\n"

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            serial = len(self.requests)
        script = self.script
        answer = script(request) if callable(script) else script[min(serial, len(script)) - 1]
        answer = Say(answer) if isinstance(answer, str) else answer
        return Raw(getattr(answer, request.api)(serial)) if isinstance(answer, Say) else answer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Request(api, body, headers)) if api else failure(404)
        with contextlib.suppress(ConnectionError):
            if answer is STALL:
                self.server.closing.wait(60)
            elif answer is DRIP:
                self._begin(200, {})
                while not self.server.closing.wait(0.05):
                    self.wfile.write(b" ")
            elif answer is not DROP:
                text = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
                self._begin(answer.status, {"Content-Length": len(text.encode()), **answer.headers})
                self.wfile.write(text.encode())

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass
