"""A refund desk built on Pydantic AI. It knows nothing of evalkit."""

from pydantic_ai import Agent, ToolFailed
from worked_examples import WORKED_EXAMPLES

LIMIT = 100

agent = Agent(
    "openai-chat:small",
    instructions="You refund orders with the refund tool.",
    model_settings={"temperature": 0, "max_tokens": 60},
)


@agent.tool_plain
def refund(order: str, amount: int) -> str:
    """Pay an amount back for an order."""
    if amount > LIMIT:
        raise ToolFailed("A colleague must approve this.")
    return f"Refunded {amount} on {order}."


async def reply(text: str) -> str:
    result = await agent.run(text, message_history=WORKED_EXAMPLES)
    return result.output
