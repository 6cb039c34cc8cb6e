"""The model APIs that evalkit knows. The first that owns a piece of data reads it."""

from typing import Any

from evalkit.providers.anthropic import Messages
from evalkit.providers.base import Api, Writer
from evalkit.providers.gemini import Gemini
from evalkit.providers.openai_chat import Chat
from evalkit.providers.openai_responses import Responses
from evalkit.providers.parts import Json

CHAT, RESPONSES, MESSAGES, GEMINI = Chat(), Responses(), Messages(), Gemini()
APIS: tuple[Api, ...] = (RESPONSES, GEMINI, CHAT, MESSAGES)
SERVICES = {api.service.name: api.service for api in APIS}
"""Readers of one entry in a list of messages. A framework's format needs only this."""


def writer_for(path: str, request: Json, serial: int) -> Writer | None:
    """Returns the writer for a request, or None if no model answers it, as for embeddings."""
    api = api_of_path(path.partition("?")[0].rstrip("/"))
    return api.writer(path, request, serial) if api else None


def api_of_path(path: str) -> Api | None:
    """Returns the API that a request's path, without its query, belongs to."""
    if "/threads/" in path:  # OpenAI's Assistants have `messages` too
        return None
    return next((api for api in APIS if path.endswith(api.paths)), None)


def api_of_reply(body: Any) -> Api | None:
    return next((api for api in APIS if isinstance(body, dict) and api.owns_reply(body)), None)


def api_of_event(event: Json) -> Api | None:
    return next((api for api in APIS if api.owns_event(event)), None)
