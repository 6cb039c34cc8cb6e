"""The `tap` setting. Adapters import this even without a tap, so it imports none of the rest."""

import re

from msgspec import Struct

from evalkit.adapters.addresses import Provider, is_web_address
from evalkit.adapters.base import Settings
from evalkit.model.wording import show


class TapSettings(Struct, frozen=True, kw_only=True):
    """`env` lists further variables that hold a model's address, or gives each its provider."""

    openai: str | None = None
    anthropic: str | None = None
    gemini: str | None = None
    ignore: list[str] = []
    env: list[str] | dict[str, Provider] = []

    @property
    def upstreams(self) -> dict[Provider, str]:
        named: dict[Provider, str | None]
        named = {"openai": self.openai, "anthropic": self.anthropic, "gemini": self.gemini}
        return {provider: url for provider, url in named.items() if url is not None}


class TappableSettings(Settings, frozen=True, kw_only=True):
    """For adapters that start the agent, and so can tell it where its model is."""

    tap: bool | TapSettings = False

    def faults(self) -> list[tuple[str, str]]:
        if not isinstance(self.tap, TapSettings):
            return []
        from evalkit.adapters.tap.matching import ignore_faults

        found = [
            f"tap.{provider} is {show(url)}, but must be http://HOST/PATH or https://HOST/PATH"
            for provider, url in self.tap.upstreams.items()
            if "${" not in url and not is_web_address(url)
        ] + [
            f"tap.env lists names of variables, and {show(name)} cannot be one"
            for name in self.tap.env
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        ]
        return [("tap", message) for message in found + ignore_faults(self.tap.ignore)]


def tap_of(settings: Settings) -> TapSettings | None:
    if not isinstance(settings, TappableSettings) or settings.tap is False:
        return None
    return TapSettings() if settings.tap is True else settings.tap
