import shop
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

tools = [function_tool(shop.find_order), function_tool(shop.refund)]
models = {"responses": "gpt-4.1", "chat": OpenAIChatCompletionsModel("gpt-4.1", AsyncOpenAI())}
desks = {
    api: Agent(name="desk", instructions=shop.INSTRUCTIONS, model=model, tools=tools)
    for api, model in models.items()
}


async def reply(text, conversation):
    desk = desks[conversation.given["api"]]
    if not conversation.given["streamed"]:
        return (await Runner.run(desk, text)).final_output
    result = Runner.run_streamed(desk, text)
    async for _ in result.stream_events():
        pass
    return result.final_output
