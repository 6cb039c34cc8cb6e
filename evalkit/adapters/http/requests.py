"""The `http` adapter's settings, and the requests made by filling them with one turn's data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jmespath
import msgspec
from msgspec import Meta, field

from evalkit.adapters.base import Conversation
from evalkit.adapters.command import request_of
from evalkit.adapters.environment import TappableSettings
from evalkit.core.errors import AgentError
from evalkit.core.wording import as_text, show, unknown
from evalkit.suite.config import Command
from evalkit.syntax.urls import is_web_address

PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
PORT = "{{port}}"
_OFFERED = ("input", "conversation", "turn", "given", "history", "messages")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_COMPUTED_HEADERS = ("content-length", "transfer-encoding")

Faults = Iterator[tuple[str, str]]

_FORM = "application/x-www-form-urlencoded"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class HttpSettings(TappableSettings, frozen=True, kw_only=True):
    url: str
    method: str = "POST"
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] | None = None
    first_body: dict[str, Any] | None = None
    carry: dict[str, str] = field(default_factory=dict)
    stream_end: Annotated[str, Meta(min_length=1)] | None = None
    rate: Annotated[float, Meta(ge=0.01)] | None = None
    retries: Annotated[int, Meta(ge=0, le=10)] = 4
    start: Command | None = None
    env: dict[str, str] = field(default_factory=dict)

    def faults(self) -> list[tuple[str, str]]:
        found = [*self._header_faults(), *self._carry_faults(), *self._placeholder_faults()]
        if "${" not in self.method and self.method.upper() not in _METHODS:
            found.append(("method", unknown("method", self.method, _METHODS)))
        found += super().faults()
        if self.tap is not False and not self.start:
            found.append(("tap", "tap is for the server that `start` runs; add start, or drop tap"))
        if self.env and not self.start:
            found.append(("env", "env is for the server that `start` runs; add start, or drop env"))
        # An address that holds a variable is checked when the adapter starts.
        return found if "${" in self.url else [*found, *self.address_faults()]

    def address_faults(self) -> Faults:
        if not is_web_address(self.url.replace(PORT, "1")):
            shape = "http://HOST/PATH or https://HOST/PATH, with no placeholder in the host"
            yield "url", f"url is {show(self.url)}, but must be {shape}"
        if not self.start:
            if PORT in self.url:
                yield "url", f"{PORT} is the port of the server that `start` runs; add start"
        elif PORT not in self.url:
            yield "url", f'with start, evalkit picks the port: write "http://127.0.0.1:{PORT}/..."'
        elif not any(PORT in text for text in (*self.start, *self.env.values())):
            yield "start", f'the server must be told its port: put "{PORT}" in start or in env'

    def _header_faults(self) -> Faults:
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                yield "headers", f"{show(name)} cannot be the name of a header"
            elif name.lower() in _COMPUTED_HEADERS:
                yield "headers", f"evalkit sets {name} itself; remove it"

    def _carry_faults(self) -> Faults:
        for name, expression in self.carry.items():
            if name in (*_OFFERED, "port"):
                yield "carry", f"{{{{{name}}}}} has a meaning already; give carry.{name} a new name"
            try:
                jmespath.compile(expression)
            except jmespath.exceptions.JMESPathError:
                yield "carry", f"carry.{name}: {show(expression)} is not JMESPath"

    def _placeholder_faults(self) -> Faults:
        bodies = {"body": self.body, "first_body": self.first_body}
        texts = {setting: list(_texts(body)) for setting, body in bodies.items()}
        used = {
            "url": PLACEHOLDER.findall(self.url.replace(PORT, "")),
            "headers": PLACEHOLDER.findall(" ".join(self.headers.values())),
        }
        for setting, held in texts.items():
            used[setting] = [found[1] for text in held if (found := PLACEHOLDER.fullmatch(text))]
        known = (*_OFFERED, *self.carry)
        for setting, names in used.items():
            for name in names:
                if name not in known:
                    yield setting, f"{setting} has an {unknown('placeholder', name, known)}"
        for setting, held in texts.items():
            is_sent = {"input", "messages"} & {*used["url"], *used["headers"], *used[setting]}
            for text in held:
                if not is_sent and "input" in PLACEHOLDER.findall(text):
                    rule = 'only a value that is exactly "{{input}}" is replaced'
                    yield setting, f"{show(text)} would be sent as it stands, since {rule}"


def _texts(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _texts(item)


@dataclass(frozen=True)
class AgentRequest:
    """A request to the agent. `url` still holds {{port}}, since its server may be restarted."""

    method: str
    url: str
    headers: dict[str, bytes]
    content: bytes | None


class TurnRequests:
    """The requests of one turn: its input, and then the answer to each tool call."""

    def __init__(
        self,
        settings: HttpSettings,
        conversation: Conversation,
        input: Any,
        carried: dict[str, Any],
    ) -> None:
        self._settings, self._carried = settings, carried
        is_first = not conversation.history and settings.first_body is not None
        self._body = settings.first_body if is_first else settings.body
        self._default = request_of(conversation, input)
        self._offered = self._default | {"messages": _messages(conversation.history, input)}

    def opening(self) -> AgentRequest:
        settings, method = self._settings, self._settings.method.upper()
        body = self._default if self._body is None else self._filled(self._body)
        url, headers = self._url(), self._headers()
        if method == "GET":
            if self._body is None and "input" in PLACEHOLDER.findall(settings.url):
                body = {}
            query = _form(body) and f"{'&' if '?' in url else '?'}{_form(body)}"
            return AgentRequest(method, url + query, headers, None)
        is_form = headers.setdefault("content-type", b"application/json").startswith(_FORM.encode())
        content = _form(body).encode() if is_form else msgspec.json.encode(body)
        return AgentRequest(method, url, headers, content)

    def answering(self, outcome: dict[str, Any]) -> AgentRequest:
        body = {name: self._default[name] for name in ("conversation", "turn")} | outcome
        headers = self._headers() | {"content-type": b"application/json"}
        return AgentRequest("POST", self._url(), headers, msgspec.json.encode(body))

    def _value(self, name: str) -> Any:
        return self._offered[name] if name in self._offered else self._carried.get(name)

    def _filled(self, template: Any) -> Any:
        if isinstance(template, dict):
            return {key: self._filled(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self._filled(item) for item in template]
        found = PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
        return self._value(found[1]) if found else template

    def _url(self) -> str:
        def escaped(found: re.Match[str]) -> str:
            if found[0] == PORT:
                return PORT
            value = self._value(found[1])
            text = quote("" if value is None else as_text(value), safe="")
            # As part of a path, bare dots would name another folder.
            return text if text.strip(".") else text.replace(".", "%2E")

        return PLACEHOLDER.sub(escaped, self._settings.url.partition("#")[0])

    def _headers(self) -> dict[str, bytes]:
        headers = {}
        for name, template in self._settings.headers.items():
            if any(self._value(each) is None for each in PLACEHOLDER.findall(template)):
                continue
            text = PLACEHOLDER.sub(lambda found: as_text(self._value(found[1])), template).strip()
            if _CONTROL.search(text):
                raise AgentError(
                    f"the header {name} would hold a line break or a control character; "
                    "send that value in the body"
                )
            headers[name.lower()] = text.encode(errors="surrogateescape")
        return headers


def _messages(history: list[dict[str, Any]], input: Any) -> list[dict[str, str]]:
    messages = []
    for turn in history:
        messages.append({"role": "user", "content": as_text(turn["input"])})
        messages.append({"role": "assistant", "content": turn.get("text", "")})
    return [*messages, {"role": "user", "content": as_text(input)}]


def _form(body: dict[str, Any]) -> str:
    fields = {name: as_text(value) for name, value in body.items() if value is not None}
    return urlencode(fields, quote_via=quote)
