import shop
from pydantic_ai import Agent, ModelRetry

MODELS = {"responses": "openai:gpt-4.1", "chat": "openai-chat:gpt-4.1"}


def refund(order: str, amount: int) -> str:
    """Pay an amount back for an order."""
    try:
        return shop.refund(order, amount)
    except ValueError as error:
        raise ModelRetry(str(error)) from error  # any other exception ends the run


desks = {
    api: Agent(model, instructions=shop.INSTRUCTIONS, tools=[shop.find_order, refund])
    for api, model in MODELS.items()
}


async def drain(context, events):
    async for _ in events:
        pass


async def reply(text, conversation):
    desk = desks[conversation.given["api"]]
    # `run_stream` would end at the first text, even if calls follow it.
    handler = drain if conversation.given["streamed"] else None
    return (await desk.run(text, event_stream_handler=handler)).output
