"""Counts a reply's tokens, and prices them by the list in genai-prices. Nothing is fetched."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalkit.core.trials import Bill
from evalkit.providers.base import billed_parts
from evalkit.providers.parts import Json, snake
from evalkit.providers.registry import APIS

_READERS = ("anthropic", "google", "openai", "deepseek")
"""The providers in genai-prices whose ways to report usage cover the APIs that evalkit reads."""
_ZEROS = dict.fromkeys(("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"), 0)


class Tokens(dict[str, int]):
    """A reply's `input_tokens` and `output_tokens`, with its usage as the provider wrote it."""

    reported: Json


class Meter:
    """Reads the model and the usage from a reply's body, or from each event of its stream.

    A reply that is cut off or not understood is billed all the same.
    """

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
                self._usage |= {k: v for k, v in usage.items() if v is not None}
            if tier := holder.get("service_tier"):
                self._usage["service_tier"] = tier

    @property
    def usage(self) -> Tokens:
        """Returns the counts, which are empty if none was reported."""
        # Compatible servers mix the APIs' keys, so the reading that finds the most is taken.
        usage = {snake(key): value for key, value in self._usage.items()}
        readings = (api.billing.tokens(usage) for api in APIS)
        counts = Tokens(max(readings, key=lambda found: (sum(found.values()), len(found))))
        counts.reported = self._usage
        return counts


def _shares(usage: Json) -> Json:
    """Returns what has a price of its own, such as cached tokens, images and searches."""
    from genai_prices.data import providers

    body = {"usage": _ZEROS | usage, "usageMetadata": usage}
    found: Json = {}
    for reader in (r for each in providers if each.id in _READERS for r in each.extractors or ()):
        with suppress(ValueError, TypeError):  # the usage is in another API's form
            found |= {k: v for k, v in vars(reader.extract(body)[1]).items() if v and k[0] != "_"}
    return found


def bill_for(
    model: str | None, usage: Mapping[str, int] | None, url: str = "", *, is_replayed: bool
) -> Bill:
    tokens = sum(usage.get(key, 0) for key in ("input_tokens", "output_tokens")) if usage else 0
    if is_replayed or usage is None:
        return Bill(int(is_replayed), tokens)
    if not model:
        return Bill(tokens=tokens, unpriced="a reply names no model")
    if "input_tokens" not in usage:
        return Bill(tokens=tokens, unpriced=f"a reply of {model} reports no usage")
    cost = _price(model, usage, url)
    if cost is None:
        return Bill(tokens=tokens, unpriced=f"no price is known for {model}")
    return Bill(tokens=tokens, cost=cost)


def _price(model: str, usage: Mapping[str, int], url: str) -> float | None:
    """Looks a price up.

    At an address that is no provider's, such as a gateway, the maker's counts.
    """
    from genai_prices import Usage, calc_price

    reported = usage.reported if isinstance(usage, Tokens) else {}
    shares = sum((Counter(_shares(part)) for part in billed_parts(reported)), Counter[str]())
    context = {key: value for key, value in reported.items() if isinstance(value, str)}
    sellers: list[dict[str, Any]] = [{"provider_api_url": url}] if url else []
    # The names of these makers' embedding models do not show whose they are.
    sellers += [{}, {"provider_id": "openai"}, {"provider_id": "google"}]
    for seller in sellers if "embed" in model else sellers[:-2]:
        with suppress(LookupError, ValueError):  # the latter for counts that cannot all be true
            counts, name = Usage(**{**shares, **usage}), model.removeprefix("models/")
            return float(calc_price(counts, name, price_context=context, **seller).total_price)
    return None
