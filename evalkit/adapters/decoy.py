"""Stands in for an agent that is dead, to see which cases would stay green."""

import json
from collections.abc import Iterator
from typing import Any

from evalkit.adapters.base import Adapter, Conversation, Session, Settings
from evalkit.core.wording import as_text


class DecoySettings(Settings, frozen=True, kw_only=True):
    echo: bool = False
    replies: str = "[]"
    """What it says in each turn, as JSON."""


class DecoyAdapter(Adapter):
    settings_type = DecoySettings
    is_free = True

    def open(self, conversation: Conversation) -> Session:
        return _Decoy(self.settings.echo, iter(json.loads(self.settings.replies)))


class _Decoy(Session):
    def __init__(self, echoes: bool, replies: Iterator[dict[str, Any]]) -> None:
        self._echoes, self._replies = echoes, replies

    def send(self, input: Any) -> Any:
        text = as_text(input) if self._echoes else ""
        return {"text": text, "state": {}, "actions": [], "prompts": [], **next(self._replies, {})}
