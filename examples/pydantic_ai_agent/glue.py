from agent import agent
from scripted_model import model


async def reply(text, conversation):
    def carrier(parcel):
        return conversation.call_tool("track", {"parcel": parcel})["result"]

    earlier = conversation.memory.get("messages")
    result = await agent.run(text, model=model, deps=carrier, message_history=earlier)
    conversation.memory["messages"] = result.all_messages()
    return {"text": result.output, "actions": [], "usage": {"tokens": result.usage.total_tokens}}
