"""A model on 127.0.0.1 that plays the refund desk in every API, whole or streamed.

It answers from the request alone, so many conversations can run at once.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from evalkit.providers.base import write
from evalkit.providers.registry import writer_for
from tests.model_servers import LocalServer

_KEYS_OF_A_RESULT = (
    '"tool_call_id"',
    '"function_call_output"',
    '"tool_result"',
    '"functionResponse"',
)


def answer_to(request):
    """For "Refund 40 on A-1": find the order, refund it, then say so."""
    text = json.dumps(request)
    amount, order = re.search(r"Refund (\d+) on ([A-Z]-\d+)", text).groups()
    return [
        ScriptedAnswer(calls=(ScriptedCall("find_order", {"order": order}),)),
        ScriptedAnswer(calls=(ScriptedCall("refund", {"order": order, "amount": int(amount)}),)),
        ScriptedAnswer(say=f"I have dealt with {order}."),
    ][sum(map(text.count, _KEYS_OF_A_RESULT))]


class DeskServer(LocalServer):
    """Answers nothing until `together` requests have come. `asked` has their writers."""

    def __init__(self, together=1, answer=answer_to):
        super().__init__(_Handler)
        self.answer = answer
        self.together, self.asked, self.crowded = together, [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            writer = writer_for(self.path, request, len(self.server.asked))
            self.server.asked.append(writer)
            if len(self.server.asked) >= self.server.together:
                self.server.crowded.set()
        if not self.server.crowded.wait(60):
            return self.send_error(400, "the conversations did not overlap")
        status, content_type, chunks, _ = write(writer, self.server.answer(request))
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.writelines(chunks)
        return None

    def log_message(self, *args):
        pass
