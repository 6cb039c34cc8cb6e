"""What a model's reply costs, by the list that comes with genai-prices. Nothing is fetched."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalkit.model.trial import Bill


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
    """At an address that is no provider's, such as a gateway's, it is the price of the maker."""
    from genai_prices import Usage, calc_price

    sellers: list[dict[str, Any]] = [{"provider_api_url": url}] if url else []
    # The names of these makers' embedding models do not show whose they are.
    sellers += [{}, {"provider_id": "openai"}, {"provider_id": "google"}]
    for seller in sellers if "embed" in model else sellers[:-2]:
        with suppress(LookupError, ValueError):  # the latter for counts that cannot all be true
            found = calc_price(Usage(**usage), model.removeprefix("models/"), **seller)
            return float(found.total_price)
    return None
