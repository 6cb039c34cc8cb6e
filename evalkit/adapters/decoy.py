"""Stands in for an agent that is dead, to see which cases would stay green."""

from typing import Any

from evalkit.adapters.base import Adapter, Conversation, Session, Settings
from evalkit.model.wording import as_text


class DecoySettings(Settings, frozen=True, kw_only=True):
    echo: bool = False


class DecoyAdapter(Adapter, Session):
    settings_type = DecoySettings
    is_free = True

    def open(self, conversation: Conversation) -> Session:
        return self

    def send(self, input: Any) -> Any:
        text = as_text(input) if self.settings.echo else ""
        return {"text": text, "state": {}, "actions": [], "prompts": []}
