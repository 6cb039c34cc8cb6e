"""What a model's reply costs, by the list that comes with genai-prices. Nothing is fetched."""

from collections.abc import Mapping

from evalkit.model.trial import Bill


def bill_for(model: str | None, usage: Mapping[str, int] | None, *, is_replayed: bool) -> Bill:
    tokens = sum(usage.get(key, 0) for key in ("input_tokens", "output_tokens")) if usage else 0
    if is_replayed or usage is None:
        return Bill(int(is_replayed), tokens)
    if not model:
        return Bill(tokens=tokens, unpriced="a reply names no model")
    if "input_tokens" not in usage:
        return Bill(tokens=tokens, unpriced=f"a reply of {model} reports no usage")
    cost = _price(model, usage)
    if cost is None:
        return Bill(tokens=tokens, unpriced=f"no price is known for {model}")
    return Bill(tokens=tokens, cost=cost)


def _price(model: str, usage: Mapping[str, int]) -> float | None:
    from genai_prices import Usage, calc_price

    try:
        return float(calc_price(Usage(**usage), model.removeprefix("models/")).total_price)
    except (LookupError, ValueError):  # the latter for counts that cannot all be true
        return None
