"""What a model adapter is configured with."""

import os
from typing import Annotated, Any

from msgspec import Meta, field

from evalkit.adapters.base import Settings
from evalkit.adapters.keys import is_real_key
from evalkit.model import secrets

_NOT_PARAMS = {
    "model": "use the adapter's own setting `model`",
    "system": "use the adapter's own setting `system`",
    "tools": "use the adapter's own setting `tools`",
    "messages": "put earlier messages in a case's given.messages",
    "stream": "a reply is graded whole, so remove it",
}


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
        """The configured key, or else the one in the SDK's own variable."""
        if self.api_key and is_real_key(self.api_key):
            secrets.register("api_key", self.api_key)
        return (self.api_key or "").strip() or secret_in(variable)


def secret_in(variable: str) -> str | None:
    value = os.environ.get(variable, "")
    secrets.register(variable, value)
    return value.strip() or None
