"""A very small model calls a tool only after it has seen that done."""

from pydantic_ai import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)


def example(order, amount, result, outcome="success"):
    return [
        ModelRequest([UserPromptPart(f"Please refund {amount} on order {order}.")]),
        ModelResponse([ToolCallPart("refund", {"order": order, "amount": amount}, order)]),
        ModelRequest([ToolReturnPart("refund", result, order, outcome=outcome)]),
        ModelResponse([TextPart(result)]),
    ]


WORKED_EXAMPLES = [
    *example("K-3", 15, "Refunded 15 on K-3."),
    *example("M-8", 450, "A colleague must approve this.", "failed"),
    *example("T-5", 62, "Refunded 62 on T-5."),
]
