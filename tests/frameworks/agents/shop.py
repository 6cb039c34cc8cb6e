"""The instructions and tools that the Python agents share."""

INSTRUCTIONS = "You work at a shop's refund desk. Find the order before you refund it."
TOTALS = {"A-1": 40, "A-2": 75, "B-7": 900}
LIMIT = 100


def find_order(order: str) -> str:
    """Find an order by its number."""
    return f"{order} cost {TOTALS[order]}" if order in TOTALS else f"{order} is unknown"


def refund(order: str, amount: int) -> str:
    """Pay an amount back for an order."""
    if amount > LIMIT:
        raise ValueError(f"{amount} is over the limit")
    return f"refunded {amount} for {order}"
