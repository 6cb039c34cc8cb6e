"""Serves the service desk over HTTP: python examples/service_desk_server.py PORT

POST /chat answers with JSON, and POST /stream with server-sent events. It is for tests, and
never forgets a conversation.
"""

import json
import re
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from typing import Any

from service_desk import ServiceDesk

Message = dict[str, Any]
WAIT_SECONDS = 60


class Conversation:
    """A turn runs on its own thread, so that it can pause while the client answers a tool call."""

    def __init__(self, given: Message | None) -> None:
        self.given = given
        self._agent = ServiceDesk(self)
        self._outcomes: SimpleQueue[Message] = SimpleQueue()
        self._replies: SimpleQueue[Message] = SimpleQueue()

    def respond(self, request: Message) -> Message:
        if "input" in request:
            threading.Thread(target=self._take_turn, args=[request["input"]], daemon=True).start()
        else:
            self._outcomes.put(request)
        return self._replies.get(timeout=WAIT_SECONDS)

    def call_tool(self, name: str, args: dict[str, object]) -> Message:
        self._replies.put({"call": {"name": name, "args": args}})
        return self._outcomes.get(timeout=WAIT_SECONDS)

    def _take_turn(self, text: str) -> None:
        try:
            self._replies.put(self._agent(text))
        except Exception as error:
            traceback.print_exc()
            self._replies.put({"error": repr(error)})


conversations: dict[str, Conversation] = {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path not in ("/chat", "/stream"):
            self.send_error(404)
            return
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name = request["conversation"]
            if name not in conversations:
                conversations[name] = Conversation(request.get("given"))
        except (ValueError, TypeError, KeyError):
            self.send_error(400, "Send JSON with conversation and input")
            return
        reply = conversations[name].respond(request)
        if self.path == "/stream":
            self._stream(reply)
        else:
            self._begin(500 if "error" in reply else 200, "application/json")
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet, so that the last output is the last traceback."""

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _stream(self, reply: Message) -> None:
        self._begin(200, "text/event-stream")
        words = re.split(r"(?<= )", reply.pop("text")) if "text" in reply else []
        for event in [*({"text": word} for word in words), reply]:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
