"""Counts a reply's tokens, and prices them by the list in genai-prices. Nothing is fetched."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalkit.core.trials import Bill
from evalkit.providers.parts import Json, snake
from evalkit.providers.registry import APIS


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
                self._usage |= {snake(k): v for k, v in usage.items() if v is not None}

    @property
    def usage(self) -> dict[str, int]:
        """Returns the counts under the names that prices go by, or none if none was reported."""
        # Compatible servers mix the APIs' keys, so the reading that finds the most is taken.
        readings = (api.billing.tokens(self._usage) for api in APIS)
        counts = max(readings, key=lambda found: (sum(found.values()), len(found)))
        for name, *path in (share for api in APIS for share in api.billing.shares):
            if type(number := _at(self._usage, *path)) is int and number > 0:
                counts.setdefault(name, number)
        return counts


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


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

    sellers: list[dict[str, Any]] = [{"provider_api_url": url}] if url else []
    # The names of these makers' embedding models do not show whose they are.
    sellers += [{}, {"provider_id": "openai"}, {"provider_id": "google"}]
    for seller in sellers if "embed" in model else sellers[:-2]:
        with suppress(LookupError, ValueError):  # the latter for counts that cannot all be true
            found = calc_price(Usage(**usage), model.removeprefix("models/"), **seller)
            return float(found.total_price)
    return None
