"""The `http` adapter's table, and the mistakes that can be seen in it before a run."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import jmespath
from msgspec import Meta, field

from evalkit.adapters.addresses import is_web_address
from evalkit.adapters.tap.settings import TappableSettings
from evalkit.model.wording import show, unknown
from evalkit.suite.config import Command

PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
PORT = "{{port}}"
_OFFERED = ("input", "conversation", "turn", "given", "history", "messages")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_COMPUTED_HEADERS = ("content-length", "transfer-encoding")

Faults = Iterator[tuple[str, str]]


class HttpSettings(TappableSettings, frozen=True, kw_only=True):
    url: str
    method: str = "POST"
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] | None = None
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
        texts = list(_texts(self.body))
        used = {
            "url": PLACEHOLDER.findall(self.url.replace(PORT, "")),
            "headers": PLACEHOLDER.findall(" ".join(self.headers.values())),
            "body": [found[1] for text in texts if (found := PLACEHOLDER.fullmatch(text))],
        }
        known = (*_OFFERED, *self.carry)
        for setting, names in used.items():
            for name in names:
                if name not in known:
                    yield setting, f"{setting} has an {unknown('placeholder', name, known)}"
        if {"input", "messages"}.isdisjoint(name for names in used.values() for name in names):
            for text in texts:
                if "input" in PLACEHOLDER.findall(text):
                    rule = 'only a value that is exactly "{{input}}" is replaced'
                    yield "body", f"{show(text)} would be sent as it stands, since {rule}"


def _texts(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _texts(item)
