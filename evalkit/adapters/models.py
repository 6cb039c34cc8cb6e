"""The `openai` and `anthropic` adapters, whose agent or judge is a prompt and a model."""

import json
import os
import re
import threading
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import msgspec
from msgspec import Meta, field

from evalkit.adapters.base import (
    Adapter,
    CannotStart,
    Context,
    Conversation,
    Session,
    Settings,
    TurnedAway,
)
from evalkit.adapters.retries import Retrier, Transient
from evalkit.core import secrets
from evalkit.core.errors import AgentError, EmptyReply, NoAnswer, Problem, Refused
from evalkit.core.formats import FORMAT, HOLDOUT_MARK, digest
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.core.wording import as_text, count, excerpt, listed, show, unknown
from evalkit.providers.anthropic import MessagesClient
from evalkit.providers.base import ChatStep, Client, RequestedCall, StubResult, ToolSchema
from evalkit.providers.openai_chat import ChatClient
from evalkit.providers.parts import Json, Misshapen, Reply, Unfinished
from evalkit.providers.prices import Meter
from evalkit.providers.streams import read_reply
from evalkit.providers.transport import (
    Cancellation,
    Decoder,
    HttpRequest,
    HttpResponse,
    Transport,
    Unreachable,
)
from evalkit.suite.documents import read_documents
from evalkit.syntax.json_data import decode
from evalkit.syntax.nodes import Node
from evalkit.syntax.text_files import read_text
from evalkit.syntax.urls import is_web_address
from evalkit.system.files import write_whole
from evalkit.tapes.modes import is_real_key
from evalkit.tapes.source import Source
from evalkit.traces.messages import observe_messages

_NOT_PARAMS = {
    "model": "use the adapter's own setting `model`",
    "system": "use the adapter's own setting `system`",
    "tools": "use the adapter's own setting `tools`",
    "messages": "put earlier messages in a case's given.messages",
    "stream": "a reply is graded whole, so remove it",
}


_PASSING = (408, 409, 429)
_NO_MODEL = re.compile(r"model[ _]not[ _](found|exist)|(invalid|unknown) model\b", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low", re.IGNORECASE)
_LASTING = {
    401: "check api_key",
    402: "check the account's credit",
    403: "check that api_key may use this model",
    404: "check model and base_url",
}

_SUFFIXES = (".json", ".yaml", ".yml")
_COMMON_KEYS = ("description", "strict")
_SCHEMA_KEYS = ("parameters", "input_schema")
_SHAPE = "{name, description, parameters}"

Tool = ToolSchema | dict[str, Any]


_CONTENT_PARTS = ("text", "image", "image_url", "input_audio", "file", "document")
_JSON_HEADERS = (
    ("Content-Type", "application/json"),
    ("Accept", "application/json"),
    ("Accept-Encoding", "gzip"),
    ("User-Agent", "evalkit"),
)


def _cached_reply(entry: Path) -> Any:
    """Returns a cached reply, or None. An entry that is damaged is only a miss."""
    try:
        stored = msgspec.json.decode(entry.read_bytes(), type=dict[str, Any])
    except (OSError, ValueError, RecursionError):
        return None
    # An older release may have put the mark in place of some of the reply.
    is_usable = stored.get("format") == FORMAT and HOLDOUT_MARK not in as_text(stored)
    return secrets.restore_in(stored.get("reply")) if is_usable else None


def _cache_reply(entry: Path, reply: Any) -> None:
    try:
        write_whole(entry, msgspec.json.encode({"format": FORMAT, "reply": secrets.hide_in(reply)}))
    except OSError as error:
        cause = f"cannot write to the cache {entry.parent}: {error.strerror}"
        raise AgentError(f"{cause}; mend that, or leave out --cache") from None


class ModelSettings(Settings, frozen=True, kw_only=True):
    model: Annotated[str, Meta(min_length=1)]
    system: str | None = None
    tools: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    max_rounds: Annotated[int, Meta(ge=1, le=1000)] = 10

    def faults(self) -> list[tuple[str, str]]:
        found = [
            ("params", f"params.{name} cannot be set: {advice}")
            for name, advice in _NOT_PARAMS.items()
            if self.params.get(name, False) is not False
        ]
        if self.params.get("n", 1) != 1:
            found.append(("params", "params.n cannot be set: use `k` for more samples"))
        return found

    def key(self, variable: str) -> str | None:
        """Returns the configured key, or else the one in the provider's usual variable."""
        if self.api_key and is_real_key(self.api_key):
            secrets.register("api_key", self.api_key)
        return (self.api_key or "").strip() or secret_in(variable)


def secret_in(variable: str) -> str | None:
    value = os.environ.get(variable, "")
    secrets.register(variable, value)
    return value.strip() or None


class _Unreachable(Transient):
    """Nothing took the connection."""


class Endpoint:
    """Sends requests to one model server, and says what each way of failing means."""

    def __init__(self, client: Client, settings: ModelSettings, timeout: float) -> None:
        self._service = service = client.api.service
        url = settings.base_url
        if url is None:
            url = os.environ.get(service.url_variables[0]) or None
        if url is not None and not (is_web_address(url) and url.isascii() and url.isprintable()):
            raise CannotStart(f"base_url is {show(url)}, not like http://127.0.0.1:8000/v1")
        self._address = address = urlsplit(url or service.url)
        host, base = address.netloc.rpartition("@")[2], address.path.rstrip("/")
        self.url = f"{address.scheme}://{host}{base and f'{base}/'}"
        self._name, self._path = f"{settings.model} at {host}", client.path
        self._target = base + client.path + (address.query and f"?{address.query}")
        self._headers = [*_credentials(client, settings, url).items(), *_JSON_HEADERS]
        self._transport, self._timeout = Transport(os.environ, timeout), timeout
        self._retrier = Retrier()
        self._was_reached = self._has_replied = False

    def call(self, body: Json, conversation: Conversation) -> tuple[Any, bool]:
        """Returns the reply, and whether it came from a tape."""
        try:
            content = json.dumps(body, default=str, allow_nan=False).encode()
        except ValueError as error:
            raise AgentError(f"this request cannot be sent: {error}") from None
        request = HttpRequest(self._service.name, "POST", self._path, self._headers, content)
        try:
            answer, is_replayed = self._retrier.run(partial(self._attempt, request, conversation))
        except AgentError as error:
            if self._was_reached or not isinstance(error.__context__, _Unreachable):
                raise
            raise CannotStart(f"{error}; start the server, or check base_url") from None
        try:
            return decode(answer), is_replayed
        except ValueError:
            text = show(answer.decode(errors="replace"))
            raise AgentError(f"{self._name} answered {text}, not JSON; check base_url") from None

    def close(self) -> None:
        self._retrier.close()
        self._transport.close()

    def _attempt(self, request: HttpRequest, conversation: Conversation) -> tuple[bytes, bool]:
        cancellation = Cancellation()
        # One limit for the whole exchange: a limit on each read never stops a trickle of bytes.
        limit = threading.Timer(self._timeout, cancellation.cancel)
        limit.daemon = True

        def send(request: HttpRequest) -> HttpResponse:
            conversation.count_call()
            limit.start()
            return self._transport.send(self._address, self._target, request, cancellation)

        try:
            response = (conversation.source or Source()).answer(request, send)
            self._was_reached = True
            body = _whole_body(response)
        except NoAnswer as error:
            raise AgentError(str(error)) from None
        except Unreachable as error:
            raise _Unreachable(f"cannot reach {self._name}: {error}") from None
        except (OSError, ValueError) as error:
            self._was_reached = True
            if cancellation.is_cancelled:
                cause = f"{self._name} gave no reply within the timeout of {self._timeout:g} s"
                raise Transient(cause, timed_out=True) from None
            raise Transient(f"the connection to {self._name} broke: {error}") from None
        finally:
            limit.cancel()
        if not 200 <= response.status < 300:
            raise self._turned_away(response, body.decode(errors="replace"))
        self._has_replied = True
        return body, response.is_replayed

    def _turned_away(self, response: HttpResponse, text: str) -> Exception:
        status, headers = response.status, {k.lower(): v for k, v in response.headers}
        what, said = f"{self._name} answered HTTP {status}", excerpt(text)
        cause = f"{what}: {said}"
        if status in (400, 429) and _NO_CREDIT.search(text):
            status = 402
        elif status == 400 and _NO_MODEL.search(text):
            status = 404
        moved = status < 400 and f"it redirects to {show(headers.get('location'))}; check base_url"
        if advice := moved or _LASTING.get(status):
            lasting = TurnedAway(what, said, advice)
            return AgentError(str(lasting)) if self._has_replied else lasting
        if status in _PASSING or status >= 500:
            return Transient.after(cause, headers)
        return AgentError(cause)


def _credentials(client: Client, settings: ModelSettings, base_url: str | None) -> dict[str, str]:
    variable = client.api.service.key_variables[0][0]
    key = settings.key(variable)
    token = None if key or not client.token_variable else secret_in(client.token_variable)
    if not (key or token or base_url):
        raise CannotStart(f"it has no key; export {variable}, or set api_key or a local base_url")
    key = key or token or "none"  # some local servers insist on one, and take any
    if not (key.isascii() and key.isprintable()):
        raise CannotStart(f"its key has a character that no key has; check api_key or {variable}")
    return client.headers(key, is_token=bool(token))


def _whole_body(response: HttpResponse) -> bytes:
    body, decoder = bytearray(), Decoder(response.headers)
    with closing(response.chunks) as chunks:
        for piece in (piece for chunk in chunks for piece in decoder.decode(chunk)):
            body += piece
            if len(body) > MAX_REPLY_BYTES:
                raise AgentError(TOO_LARGE)
    return bytes(body)


def read_tools(root: Path, name: str) -> list[Tool]:
    if Path(name).suffix.lower() not in _SUFFIXES:
        raise Refused.at(name, None, f"a tools file's name ends in one of {', '.join(_SUFFIXES)}")
    problems: list[Problem] = []
    entries = [
        entry for node in read_documents(root / name, name, problems) for entry in _entries(node)
    ]
    tools: list[Tool] = []
    names: set[str] = set()
    for entry in entries:
        try:
            tools.append(_tool(entry.data(), names))
        except ValueError as error:
            problems.append(entry.problem(name, str(error)))
    if problems:
        raise Refused(problems)
    if not tools:
        raise Refused.at(name, None, f"the file holds no tool; write a list of {_SHAPE}")
    return tools


def _entries(node: Node) -> list[Node]:
    if isinstance(node.value, dict):
        node = node.value.get("tools", node)
    return node.value if isinstance(node.value, list) else [node]


def _tool(entry: Any, names: set[str]) -> Tool:
    if isinstance(entry, dict):
        if entry.get("type", "function") != "function" and "input_schema" not in entry:
            return entry
        entry = entry.get("function", entry)
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
        raise ValueError(f"a tool is {_SHAPE}, but this is {show(entry)}")
    if name in names:
        raise ValueError(f"there are two tools named {name}; remove one")
    names.add(name)
    common = {key: entry[key] for key in ("name", *_COMMON_KEYS) if entry.get(key) is not None}
    known = ("type", "name", *_COMMON_KEYS, *_SCHEMA_KEYS)
    extra = {key: value for key, value in entry.items() if key not in known}
    schema = next((entry[key] for key in _SCHEMA_KEYS if entry.get(key) is not None), None)
    if extra and "input_schema" not in entry:
        raise ValueError(f"tool {name} has an {unknown('key', next(iter(extra)), known)}")
    if not isinstance(schema, dict | None):
        raise ValueError(f"the parameters of {name} must be a JSON Schema, but are {show(schema)}")
    return ToolSchema(common, schema or {"type": "object", "properties": {}}, extra)


class ModelAdapter(Adapter):
    settings_type = ModelSettings
    is_model = True
    settings: ModelSettings
    client_type: ClassVar[type[Client]]

    def __init__(self, settings: ModelSettings, context: Context) -> None:
        super().__init__(settings, context)
        root, self.client = context.root, self.client_type(settings.params)
        try:
            self.system = read_text(root / name, name) if (name := settings.system) else ""
            tools = read_tools(root, settings.tools) if settings.tools else []
        except Refused as refusal:
            raise CannotStart(str(refusal)) from None
        self.tools = [
            self.client.declare(tool) if isinstance(tool, ToolSchema) else tool for tool in tools
        ]
        self.endpoint = Endpoint(self.client, settings, context.timeout)
        self._asking: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def open(self, conversation: Conversation) -> Session:
        return _Chat(self, conversation)

    def close(self) -> None:
        self.endpoint.close()

    def ask(
        self,
        system: str,
        messages: list[Json],
        conversation: Conversation,
        carried: dict[str, Any],
    ) -> ChatStep:
        body = {"model": self.settings.model, **self.client.request(system, messages)}
        body |= self.settings.params | carried | ({"tools": self.tools} if self.tools else {})
        if conversation.cache is None:
            return self._step(self._call(body, conversation))
        # As text, because the order of a schema's properties is part of what the model reads.
        request = json.dumps(body, default=str)
        key = digest(
            [self.client.api.service.name, self.endpoint.url, request, conversation.trial], 32
        )
        entry = conversation.cache / f"{key}.json"
        with self._lock:
            turnstile = self._asking.setdefault(key, threading.Lock())
        # Cases that open alike must go on from one reply, or the next run would miss the cache.
        with turnstile:
            if (reply := _cached_reply(entry)) is not None:
                with suppress(AgentError):
                    step = self._step(reply)
                    conversation.cache_hits += 1
                    conversation.charge(None, None)
                    return step
            reply = self._call(body, conversation)
            step = self._step(reply)
            _cache_reply(entry, reply)
            return step

    def _call(self, body: dict[str, Any], conversation: Conversation) -> Any:
        reply, is_replayed = self.endpoint.call(body, conversation)
        meter = Meter(self.settings.model)
        meter.add(reply)
        conversation.charge(meter.model, meter.usage, is_replayed, url=str(self.endpoint.url))
        return reply

    def _step(self, body: Any) -> ChatStep:
        try:
            return self.client.step(body, read_reply(self.client.api, body))
        except Misshapen:
            api = self.client.api.service.name
            found = f"the reply is not in the form of the {api} API: {show(body, 400)}"
            raise AgentError(f"{found}; check base_url and the adapter's type") from None
        except Unfinished as error:
            if not error.at_token_limit:
                raise
            raise AgentError(
                f"{error}; raise {self.client.limit_params} in the adapter's params"
            ) from None


class OpenAIAdapter(ModelAdapter):
    client_type = ChatClient


class AnthropicAdapter(ModelAdapter):
    client_type = MessagesClient


class _Chat(Session):
    def __init__(self, adapter: ModelAdapter, conversation: Conversation) -> None:
        self._adapter, self._conversation = adapter, conversation
        self._messages, facts = _split_given(conversation.given)
        parts = (adapter.system, conversation.instructions, facts)
        self._system = "\n\n".join(part.strip() for part in parts if part.strip())
        self._carried: dict[str, Any] = {}

    def send(self, input: Any) -> dict[str, Any]:
        adapter, messages = self._adapter, self._messages
        content = adapter.client.content(input) if _is_content(input) else as_text(input)
        messages.append({"role": "user", "content": content})
        tools = json.dumps(adapter.tools, ensure_ascii=False, indent=2) if adapter.tools else ""
        read = [("system", self._system), ("tools", tools), ("user", as_text(input))]
        said: list[Reply] = []
        usage: Counter[str] = Counter()
        while True:
            step = adapter.ask(self._system, messages, self._conversation, self._carried)
            self._carried |= step.carried
            usage.update(step.reply.tokens)
            said.append(step.reply)
            messages += step.echo
            if not step.calls and not step.reply.is_paused:
                break
            if len(said) > adapter.settings.max_rounds:
                raise _endless(step, adapter.settings.max_rounds)
            if results := [self._answer(call) for call in step.calls]:
                messages += adapter.client.answers(results)
                read += [("tool", result.text) for result in results]
        heard = [message for reply in said for message in reply.messages]
        observation = observe_messages(heard, adapter.settings.failures)
        if not observation["text"].strip() and not observation["actions"]:
            thought = (
                f", only reasoning: {show(step.reply.reasoning)}" if step.reply.reasoning else ""
            )
            raise EmptyReply(f"the model's reply is empty, with no text or tool call{thought}")
        model = adapter.settings.model
        prompts = [{"text": text, "to": model, "kind": kind} for kind, text in read if text]
        return {**observation, "prompts": prompts, "usage": dict(usage) or None}

    def _answer(self, call: RequestedCall) -> StubResult:
        return StubResult.of(call.id, self._conversation.call_tool(call.name, call.args))


def _split_given(given: Any) -> tuple[list[Json], str]:
    """Returns the messages that the conversation opens with, and the rest as system text."""
    earlier = []
    found = given.get("messages") if isinstance(given, dict) else None
    if isinstance(found, list) and all(isinstance(m, dict) and "role" in m for m in found):
        earlier, given = list(found), {k: v for k, v in given.items() if k != "messages"}
    return earlier, "" if given in (None, {}) else f"Given: {as_text(given)}"


def _is_content(input: Any) -> bool:
    return (
        isinstance(input, list)
        and bool(input)
        and all(isinstance(part, dict) and part.get("type") in _CONTENT_PARTS for part in input)
    )


def _endless(step: ChatStep, rounds: int) -> AgentError:
    names = listed(dict.fromkeys(call.name for call in step.calls)) or "its provider's tools"
    return AgentError(
        f"after {count(rounds, 'round')} of tool calls the model still calls {names}; "
        "check the stubs' results, or raise the adapter's max_rounds"
    )
