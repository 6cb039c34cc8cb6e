import shop
from langchain.chat_models import init_chat_model
from langchain.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

tools = [tool(shop.find_order), tool(shop.refund)]


def desk_on(name):
    model = init_chat_model(name).bind_tools(tools)

    def ask(state):
        return {"messages": [model.invoke([("system", shop.INSTRUCTIONS), *state["messages"]])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", ask)
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


desks = {"chat": desk_on("openai:gpt-4.1"), "anthropic": desk_on("anthropic:claude-sonnet-4-5")}


def reply(text, conversation):
    desk, state = desks[conversation.given["api"]], {"messages": [("user", text)]}
    if not conversation.given["streamed"]:
        return str(desk.invoke(state)["messages"][-1].text)
    chunks = desk.stream(state, stream_mode="messages")
    return "".join(chunk.text for chunk, about in chunks if about["langgraph_node"] == "model")
