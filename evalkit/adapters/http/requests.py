"""Fills the configured url, headers and body with one turn's data, which stays data."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from evalkit.adapters.base import Conversation
from evalkit.adapters.command import request_of
from evalkit.adapters.http.settings import PLACEHOLDER, PORT, HttpSettings
from evalkit.model.errors import AgentError
from evalkit.model.wording import as_text

_FORM = "application/x-www-form-urlencoded"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True)
class Request:
    """`url` still holds {{port}}, since a server may be restarted between two attempts."""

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
        self._default = request_of(conversation, input)
        self._offered = self._default | {"messages": _messages(conversation.history, input)}

    def opening(self) -> Request:
        settings, method = self._settings, self._settings.method.upper()
        body = self._default if settings.body is None else self._filled(settings.body)
        url, headers = self._url(), self._headers()
        if method == "GET":
            if settings.body is None and "input" in PLACEHOLDER.findall(settings.url):
                body = {}
            query = _form(body) and f"{'&' if '?' in url else '?'}{_form(body)}"
            return Request(method, url + query, headers, None)
        is_form = headers.setdefault("content-type", b"application/json").startswith(_FORM.encode())
        content = _form(body).encode() if is_form else msgspec.json.encode(body)
        return Request(method, url, headers, content)

    def answering(self, outcome: dict[str, Any]) -> Request:
        body = {name: self._default[name] for name in ("conversation", "turn")} | outcome
        headers = self._headers() | {"content-type": b"application/json"}
        return Request("POST", self._url(), headers, msgspec.json.encode(body))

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
