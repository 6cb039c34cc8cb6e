"""Answers and notes a trial's requests to anything but its model."""

import copy
import dataclasses
import json
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl, urlsplit

from evalkit.core.cases import Stub
from evalkit.core.errors import AgentError
from evalkit.core.limits import MAX_TOOL_CALLS
from evalkit.core.trials import Provider, mark_unseen
from evalkit.providers.transport import HttpRequest, HttpResponse, header
from evalkit.tap.server import AgentConnection
from evalkit.tap.traffic import note_unread_api
from evalkit.tapes.source import Miss, Source, Upstream

if TYPE_CHECKING:
    from evalkit.tapes.files import TapedCall

Lender = Callable[[], Iterable["TapedCall"]]
"""Gives the recorded calls whose answers may be borrowed, the trial's own first."""

_WEB = cast(Provider, "web")  # stands on a tape in place of a provider
_POLL_SECONDS = 0.02
_MODEL_API = re.compile(
    r"/model/.+/(converse|invoke)[a-z-]*$|:(streamR|r)awPredict$|/v1\w*/interactions$"
    r"|//api\.(openai|anthropic)\.com/v1/(threads|sessions)"
)
_ID = re.compile(r"(?!v\d+[a-z0-9]{0,6}$).*[\d@%].*")


class WebTraffic:
    """One trial's other requests. Each is answered by a stub, or else by the trial's source.

    With a `lender`, one that is not on the trial's tape borrows the answer of a similar one.
    """

    def __init__(self, source: Source) -> None:
        self.stub_for: Callable[[str, str], Stub | None] = lambda method, url: None
        self.on_request: Callable[[dict[str, Any]], None] = lambda seen: None
        self.lender: Lender | None = None
        self.has_traffic = False
        self.unseen: dict[str, Any] = {}
        """Holds the marks of the fields that this turn's traffic leaves in doubt."""
        self.unread_hosts: set[str] = set()
        self.has_ended = threading.Event()
        self._source, self._lock = source, threading.Lock()
        # A miss on this copy does not count against the trial.
        self._spare = copy.copy(source)
        self._sent: list[dict[str, Any]] = []

    def take(self) -> list[dict[str, Any]]:
        """Returns the requests since the last call, in the order in which they came."""
        with self._lock:
            sent, self._sent = self._sent, []
        return [dict(each) for each in sent]

    def take_gaps(self) -> dict[str, str]:
        """Returns why fields may not be whole. A connection may last, so it counts from then on."""
        marks, self.unseen = self.unseen, {}
        if hosts := ", ".join(sorted(self.unread_hosts)):
            why = f"a connection to {hosts} was passed on unread; give the rule another host's url"
            mark_unseen(marks, f"{why}, or take this one out of sandbox.hosts", "requests")
        return dict(marks.get("unseen", {}))

    def serve(
        self, agent: AgentConnection, request: HttpRequest, body: bytes, send: Upstream
    ) -> None:
        """Answers a request, whose `body` is given with its compression undone."""
        data = _data_in(body, header(request.headers, "content-type"))
        seen = {"method": request.method, "url": request.path, "json": data, "status": "unknown"}
        with self._lock:
            if len(self._sent) >= MAX_TOOL_CALLS:
                raise AgentError(f"over the limit of {MAX_TOOL_CALLS:,} requests in one turn")
            self._sent.append(seen)
            self.on_request(seen)
            self.has_traffic = True
            address = request.path.partition("?")[0]
            if request.method == "POST" and _is_to_model(address, data):
                note_unread_api(self.unseen, address)
            stub = self.stub_for(request.method, request.path)
        if stub and stub.status == "unknown":
            while not (self.has_ended.wait(_POLL_SECONDS) or agent.has_left()):
                pass
            return agent.hang_up()
        response = _stubbed(stub) if stub else self._answer(request, send, seen)
        seen["status"] = response.status
        with closing(response.chunks):
            agent.begin(response)
            for chunk in response.chunks:
                agent.write(chunk if request.method != "HEAD" else b"")
                if agent.is_gone:
                    break
        return agent.end(b"")

    def _answer(self, request: HttpRequest, send: Upstream, seen: dict[str, Any]) -> HttpResponse:
        from evalkit.tapes.replay import Recorder, Replayer

        request, source = dataclasses.replace(request, provider=_WEB), self._source
        is_taped = isinstance(source, Replayer) and any(map(_url_of, source.recorded))
        if not self.lender:
            # A tape that holds no such request may be from before they were taped.
            is_due = is_taped or isinstance(source, Recorder)
            return source.answer(request, send) if is_due else send(request)
        if is_taped:
            with suppress(Miss):
                return self._spare.answer(request, _miss)
        wanted = _kind_of(request.method, request.path)
        similar = [
            (url != request.path, call)
            for call in self.lender()
            if (url := _url_of(call)) and _kind_of(call.request.to.split()[0], url) == wanted
        ]
        if not similar:
            return send(request)  # the sandbox refuses it, and names the remedy
        seen["borrowed"] = True
        return min(similar, key=lambda each: each[0])[1].response.replayed()


def _is_to_model(address: str, data: Any) -> bool:
    names_model = isinstance(data, dict) and "model" in data
    is_ollama = names_model and address.endswith(("/api/chat", "/api/generate", "/v2/chat"))
    return "embed" not in address.lower() and bool(is_ollama or _MODEL_API.search(address))


def _miss(request: HttpRequest) -> HttpResponse:
    raise Miss


def _url_of(call: "TapedCall") -> str:
    """Returns the URL of a recorded request, or nothing if it went to a model."""
    return call.request.to.partition(f" {_WEB} ")[2]


def _kind_of(method: str, url: str) -> list[str]:
    """Returns what similar requests share: the method, the host, and the path without its ids."""
    parts = urlsplit(url)
    steps = ("*" if _ID.fullmatch(step) else step for step in parts.path.split("/"))
    return [method, parts.netloc, *steps]


def _data_in(body: bytes, content_type: str) -> Any:
    """Reads a body as JSON whatever its stated type, or else as a form."""
    with suppress(ValueError, RecursionError):
        return json.loads(body)
    if content_type.startswith("application/x-www-form-urlencoded"):
        return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True)) or None
    return None


def _stubbed(stub: Stub) -> HttpResponse:
    answer = stub.http_answer()
    is_text = "text" in answer
    text = answer["text"] if is_text else json.dumps(answer.get("json", {}))
    body = b"" if answer["status"] in (204, 304) else text.encode(errors="replace")
    headers = {"content-type": "text/plain; charset=utf-8" if is_text else "application/json"}
    headers |= answer.get("headers", {}) | {"content-length": str(len(body))}
    return HttpResponse(answer["status"], list(headers.items()), (each for each in [body]))
