"""The formats that evalkit reads. The first that owns a piece of data reads it."""

from collections.abc import Callable
from typing import Any

from evalkit.traffic import ai_sdk, langchain
from evalkit.traffic.anthropic import Messages
from evalkit.traffic.chat import Chat
from evalkit.traffic.format import Api
from evalkit.traffic.gemini import Gemini
from evalkit.traffic.parts import Json, Message
from evalkit.traffic.responses import Responses

CHAT, RESPONSES, MESSAGES, GEMINI = Chat(), Responses(), Messages(), Gemini()
APIS: tuple[Api, ...] = (RESPONSES, GEMINI, CHAT, MESSAGES)
STORED: tuple[Callable[[Json], list[Message] | None], ...] = (
    langchain.stored,
    ai_sdk.stored,
    *(api.stored for api in APIS),
)
"""Readers of one entry in a list of messages. A framework's format needs only this."""


def api_of_path(path: str) -> Api | None:
    """By the end of a request's path, without its query."""
    if "/threads/" in path:  # OpenAI's Assistants have `messages` too
        return None
    return next((api for api in APIS if path.endswith(api.paths)), None)


def api_of_reply(body: Any) -> Api | None:
    return next((api for api in APIS if isinstance(body, dict) and api.owns_reply(body)), None)


def api_of_event(event: Json) -> Api | None:
    return next((api for api in APIS if api.owns_event(event)), None)
