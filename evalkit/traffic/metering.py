"""What a reply is billed for. A reply that is cut off or not understood is billed all the same."""

from typing import Any

from evalkit.traffic.format import tokens
from evalkit.traffic.keys import snake
from evalkit.traffic.parts import Json

GEMINI_INPUTS = ("prompt_token_count", "tool_use_prompt_token_count")
GEMINI_OUTPUTS = ("candidates_token_count", "thoughts_token_count")
# Anthropic counts the input that its own prompt cache read or wrote apart from the rest.
ANTHROPIC_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

# Each of these is part of the input or the output, and has a price of its own.
_SHARES = {
    "cache_read_tokens": (
        ("cache_read_input_tokens",),
        ("prompt_tokens_details", "cached_tokens"),
        ("input_tokens_details", "cached_tokens"),
        ("prompt_cache_hit_tokens",),
        ("cached_content_token_count",),
    ),
    "cache_write_tokens": (
        ("cache_creation_input_tokens",),
        ("prompt_tokens_details", "cache_write_tokens"),
        ("input_tokens_details", "cache_write_tokens"),
    ),
    "cache_write_1h_tokens": (("cache_creation", "ephemeral_1h_input_tokens"),),
    "input_audio_tokens": (("prompt_tokens_details", "audio_tokens"),),
    "output_audio_tokens": (("completion_tokens_details", "audio_tokens"),),
}


class Meter:
    """Is shown a body, or each event of a stream. The last count that is given stands."""

    def __init__(self, model: str | None = None) -> None:
        self.model = model
        self._usage: Json = {}

    def add(self, record: Any) -> None:
        if not isinstance(record, dict):
            return
        for holder in (record, *map(record.get, ("message", "response", "x_groq"))):
            if not isinstance(holder, dict):
                continue
            model = holder.get("model") or holder.get("modelVersion")
            self.model = model if model and isinstance(model, str) else self.model
            usage = holder.get("usage") or holder.get("usageMetadata")
            if isinstance(usage, dict):
                self._usage |= {snake(k): v for k, v in usage.items() if v is not None}

    @property
    def usage(self) -> dict[str, int]:
        """Under the names that prices go by. It is empty if the server reported none."""
        counts = (
            tokens(self._usage, ("prompt_tokens",), ("completion_tokens",))
            or tokens(self._usage, ANTHROPIC_INPUTS, ("output_tokens",))
            or tokens(self._usage, GEMINI_INPUTS, GEMINI_OUTPUTS)
        )
        for name, paths in _SHARES.items():
            found = (_at(self._usage, *path) for path in paths)
            if share := next((each for each in found if type(each) is int and each > 0), 0):
                counts[name] = share
        return counts


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
