"""The conversation with a bare model, whichever API carries it."""

import json
import threading
from abc import abstractmethod
from collections import Counter
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.models import cache
from evalkit.adapters.models.endpoint import Endpoint
from evalkit.adapters.models.settings import ModelSettings
from evalkit.adapters.models.tools import Function, read_tools
from evalkit.model.digest import digest
from evalkit.model.errors import AgentError, Refused
from evalkit.model.wording import as_text, count, listed, show
from evalkit.syntax.text_files import read_text
from evalkit.traffic.format import Api
from evalkit.traffic.messages import observe_messages
from evalkit.traffic.metering import Meter
from evalkit.traffic.parts import Misshapen, Reply, Unfinished
from evalkit.traffic.wire import read_reply

Message = dict[str, Any]

_CONTENT_PARTS = ("text", "image", "image_url", "input_audio", "file", "document")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    failed: bool


@dataclass(frozen=True)
class Step:
    """One reply of the model. `echo` is what later requests send back: neither API takes blanks.

    `calls` are those that need a result, and `carried` are fields for the requests that follow.
    """

    reply: Reply
    echo: list[Message]
    calls: list[ToolCall]
    carried: dict[str, Any] = field(default_factory=dict)


class ModelAdapter(Adapter):
    settings_type = ModelSettings
    is_model = True
    settings: ModelSettings
    package: ClassVar[str]
    api: ClassVar[Api]
    limit_params: ClassVar[str]

    def __init__(self, settings: ModelSettings, context: Context) -> None:
        super().__init__(settings, context)
        root = context.root
        try:
            self.system = read_text(root / name, name) if (name := settings.system) else ""
            tools = read_tools(root, settings.tools) if settings.tools else []
        except Refused as refusal:
            raise CannotStart(str(refusal)) from None
        self.tools = [self.declare(tool) if isinstance(tool, Function) else tool for tool in tools]
        self.endpoint = Endpoint(_import_sdk(self.package), settings, context.timeout, self.connect)
        self._asking: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    @abstractmethod
    def connect(self, sdk: ModuleType, **options: Any) -> Any:
        """The SDK's client, with its key."""

    @abstractmethod
    def declare(self, function: Function) -> dict[str, Any]: ...

    @abstractmethod
    def request(self, system: str, messages: list[Message]) -> dict[str, Any]:
        """The request's body, less the model, the tools and the user's params."""

    @abstractmethod
    def post(self, client: Any, body: dict[str, Any]) -> AbstractContextManager[Any]:
        """The SDK's response, not yet read."""

    @abstractmethod
    def step(self, body: Any, reply: Reply) -> Step:
        """How the conversation goes on from a reply, which `body` was read into."""

    @abstractmethod
    def answers(self, results: list[ToolResult]) -> list[Message]: ...

    def content(self, parts: list[Message]) -> list[Message]:
        """An input's parts, as this API takes them."""
        return parts

    def open(self, conversation: Conversation) -> Session:
        return _Chat(self, conversation)

    def close(self) -> None:
        self.endpoint.close()

    def ask(
        self,
        system: str,
        messages: list[Message],
        conversation: Conversation,
        carried: dict[str, Any],
    ) -> Step:
        body = {"model": self.settings.model, **self.request(system, messages)}
        body |= self.settings.params | carried | ({"tools": self.tools} if self.tools else {})
        if conversation.cache is None:
            return self._step(self._call(body, conversation))
        # As text, because the order of a schema's properties is part of what the model reads.
        request = json.dumps(body, default=str)
        key = digest([self.package, self.endpoint.url, request, conversation.trial], 32)
        entry = conversation.cache / f"{key}.json"
        with self._lock:
            turnstile = self._asking.setdefault(key, threading.Lock())
        # Cases that open alike must go on from one reply, or the next run would miss the cache.
        with turnstile:
            if (reply := cache.load(entry)) is not None:
                with suppress(AgentError):
                    step = self._step(reply)
                    conversation.cache_hits += 1
                    conversation.charge(None, None)
                    return step
            reply = self._call(body, conversation)
            step = self._step(reply)
            cache.save(entry, reply)
            return step

    def _call(self, body: dict[str, Any], conversation: Conversation) -> Any:
        reply, is_replayed = self.endpoint.call(self.post, body, conversation)
        meter = Meter(self.settings.model)
        meter.add(reply)
        conversation.charge(meter.model, meter.usage, is_replayed, url=str(self.endpoint.url))
        return reply

    def _step(self, body: Any) -> Step:
        try:
            return self.step(body, read_reply(self.api, body))
        except Misshapen:
            found = f"the reply is not in the form of the {self.package} API: {show(body, 400)}"
            raise AgentError(f"{found}; check base_url and the adapter's type") from None
        except Unfinished as error:
            if not error.at_token_limit:
                raise
            raise AgentError(
                f"{error}; raise {self.limit_params} in the adapter's params"
            ) from None


class _Chat(Session):
    def __init__(self, adapter: ModelAdapter, conversation: Conversation) -> None:
        self._adapter, self._conversation = adapter, conversation
        self._messages, facts = _split_given(conversation.given)
        parts = (adapter.system, conversation.instructions, facts)
        self._system = "\n\n".join(part.strip() for part in parts if part.strip())
        self._carried: dict[str, Any] = {}

    def send(self, input: Any) -> dict[str, Any]:
        adapter, messages = self._adapter, self._messages
        content = adapter.content(input) if _is_content(input) else as_text(input)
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
                messages += adapter.answers(results)
                read += [("tool", result.text) for result in results]
        heard = [message for reply in said for message in reply.messages]
        observation = observe_messages(heard, adapter.settings.error_when)
        if not observation["text"].strip() and not observation["actions"]:
            thought = (
                f", only reasoning: {show(step.reply.reasoning)}" if step.reply.reasoning else ""
            )
            raise AgentError(f"the model's reply is empty, with no text or tool call{thought}")
        model = adapter.settings.model
        prompts = [{"text": text, "to": model, "kind": kind} for kind, text in read if text]
        return {**observation, "prompts": prompts, "usage": dict(usage) or None}

    def _answer(self, call: ToolCall) -> ToolResult:
        outcome = self._conversation.call_tool(call.name, call.args)
        is_plain = outcome["status"] == "ok" and outcome["result"] is not None
        text = as_text(outcome["result"] if is_plain else outcome)
        return ToolResult(call.id, text, failed=outcome["status"] == "error")


def tool_call(id: str, name: str, args: Any) -> ToolCall:
    if not isinstance(args, dict):
        raise AgentError(f"the model called {name} with {show(args)}, which is not a JSON object")
    return ToolCall(id, name, args)


def _import_sdk(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError as error:
        raise CannotStart(f"its SDK is missing ({error}); run: pip install {package}") from None


def _split_given(given: Any) -> tuple[list[Message], str]:
    """The messages that the conversation opens with, and the rest as system text."""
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


def _endless(step: Step, rounds: int) -> AgentError:
    names = listed(dict.fromkeys(call.name for call in step.calls)) or "its provider's tools"
    return AgentError(
        f"after {count(rounds, 'round')} of tool calls the model still calls {names}; "
        "check the stubs' results, or raise the adapter's max_rounds"
    )
