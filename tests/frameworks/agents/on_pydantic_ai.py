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


async def reply(text, conversation):
    desk = desks[conversation.given["api"]]
    if not conversation.given["streamed"]:
        return (await desk.run(text)).output
    async with desk.run_stream(text) as result:
        return await result.get_output()
