"""Sends one request through an SDK, and says what each way of failing means."""

import os
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, cast

import httpx2

from evalkit.adapters.addresses import is_web_address
from evalkit.adapters.base import CannotStart, Conversation, TurnedAway
from evalkit.adapters.models.settings import ModelSettings
from evalkit.adapters.models.taped import TapedTransport
from evalkit.adapters.retrying import Retrier, Transient
from evalkit.adapters.tap.source import NoAnswer, Provider
from evalkit.model.errors import AgentError
from evalkit.model.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.model.wording import excerpt, show
from evalkit.syntax.json_data import decode

Post = Callable[[Any, dict[str, Any]], AbstractContextManager[Any]]

_PASSING = (408, 409, 429)
_NO_MODEL = re.compile(r"model[ _]not[ _](found|exist)|(invalid|unknown) model\b", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low", re.IGNORECASE)
_LASTING = {
    401: "check api_key",
    402: "check the account's credit",
    403: "check that api_key may use this model",
    404: "check model and base_url",
}


class _Unreachable(Transient):
    """Nothing took the connection."""


class Endpoint:
    def __init__(
        self, sdk: ModuleType, settings: ModelSettings, timeout: float, connect: Callable[..., Any]
    ) -> None:
        url = settings.base_url
        if url is None:
            url = os.environ.get(f"{sdk.__name__.upper()}_BASE_URL") or None
        if url is not None and not is_web_address(url):
            raise CannotStart(f"base_url is {show(url)}, not like http://127.0.0.1:8000/v1")
        self._network = sdk.DefaultHttpxClient()
        try:
            # The SDK's own retries would be calls that nobody counted.
            self._client = connect(
                sdk, base_url=url, max_retries=0, timeout=timeout, http_client=self._network
            )
        except httpx2.InvalidURL as error:
            raise CannotStart(f"base_url is {show(url)}: {error}") from None
        address = self._client.base_url
        self.url = str(address.copy_with(username=None, password=None))
        self._name = f"{settings.model} at {address.netloc.decode()}"
        self._sdk, self._timeout = sdk, timeout
        self._retrier = Retrier()
        self._was_reached = self._has_replied = False

    def call(
        self, post: Post, body: dict[str, Any], conversation: Conversation
    ) -> tuple[Any, bool]:
        """The reply, and whether it was replayed."""
        client, taped = self._client, None
        if source := conversation.source:
            provider = cast(Provider, self._sdk.__name__)
            taped = TapedTransport(provider, client.base_url, self._network, source, conversation)
            client = client.with_options(http_client=httpx2.Client(transport=taped))

        def attempt() -> bytes:
            if not taped:
                conversation.count_call()
            return self._attempt(client, post, body)

        try:
            content = self._retrier.run(attempt)
        except AgentError as error:
            if self._was_reached or not isinstance(error.__context__, _Unreachable):
                raise
            raise CannotStart(f"{error}; start the server, or check base_url") from None
        try:
            return decode(content), bool(taped and taped.was_replayed)
        except ValueError:
            text = show(content.decode(errors="replace"))
            raise AgentError(f"{self._name} answered {text}, not JSON; check base_url") from None

    def close(self) -> None:
        self._retrier.close()
        self._client.close()

    def _attempt(self, client: Any, post: Post, body: dict[str, Any]) -> bytes:
        sdk, deadline = self._sdk, time.monotonic() + self._timeout
        try:
            with post(client, body) as response:
                self._was_reached = self._has_replied = True
                return _read(response, deadline)
        except sdk.APIStatusError as error:
            self._was_reached = True
            raise self._turned_away(error.response) from None
        except (sdk.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            cause = f"{self._name} gave no reply within the timeout of {self._timeout:g} s"
            raise Transient(cause, timed_out=True) from None
        except (sdk.APIConnectionError, httpx2.RequestError, NoAnswer) as error:
            for own in (error, error.__cause__):  # an SDK may wrap what its transport raises
                if isinstance(own, AgentError | NoAnswer):
                    raise own if isinstance(own, AgentError) else AgentError(str(own)) from None
            if isinstance(error.__cause__, httpx2.ConnectError):
                raise _Unreachable(f"cannot reach {self._name}: {error.__cause__}") from None
            self._was_reached = True
            cause = f"the connection to {self._name} broke: {error.__cause__ or error}"
            raise Transient(cause) from None
        except (TypeError, ValueError) as error:
            raise AgentError(f"the SDK cannot send this request: {error}") from None

    def _turned_away(self, response: httpx2.Response) -> Exception:
        status, text = response.status_code, _text_of(response)
        what, said = f"{self._name} answered HTTP {status}", excerpt(text)
        cause = f"{what}: {said}"
        if status in (400, 429) and _NO_CREDIT.search(text):
            status = 402
        elif status == 400 and _NO_MODEL.search(text):
            status = 404
        if advice := _LASTING.get(status):
            lasting = TurnedAway(what, said, advice)
            return AgentError(str(lasting)) if self._has_replied else lasting
        if status in _PASSING or status >= 500:
            return Transient.after(cause, response.headers)
        return AgentError(cause)


def usable_key(key: str | None, variable: str, base_url: str | None) -> str:
    if key is None and base_url is None:
        raise CannotStart(f"it has no key; export {variable}, or set api_key or a local base_url")
    if key and not (key.isascii() and key.isprintable()):
        raise CannotStart(f"its key has a character that no key has; check api_key or {variable}")
    # The SDKs insist on a key, and a server that has none ignores it.
    return key or "none"


def _read(response: Any, deadline: float) -> bytes:
    """The SDK's time limit is on each read, which a server that trickles bytes never meets."""
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise AgentError(TOO_LARGE)
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(content)


def _text_of(response: httpx2.Response) -> str:
    try:
        return response.text
    except httpx2.ResponseNotRead:
        return response.reason_phrase
