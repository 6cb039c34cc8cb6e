"""Runs the refund desk under a framework's own instrumentation, and writes its spans to a file.

    python export_traces.py FRAMEWORK FILE

With pydantic-ai there is one more session, `private`, whose content is not captured.
"""

import sys
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

sys.path.insert(0, str(Path(__file__).with_name("agents")))

TURNS = [("first", "Refund 40 on A-1"), ("second", "Refund 500 on A-1"), ("first", "Thanks")]


def on_pydantic_ai(provider):
    from on_pydantic_ai import desks
    from pydantic_ai import Agent, InstrumentationSettings

    histories = {}
    for session, text in [*TURNS, ("private", TURNS[0][1])]:
        Agent.instrument_all(
            InstrumentationSettings(tracer_provider=provider, include_content=session != "private")
        )
        history = histories.get(session)
        result = desks["chat"].run_sync(text, message_history=history, conversation_id=session)
        histories[session] = result.all_messages()


def on_langchain(provider):
    import shop
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)
    desk = create_agent(
        "openai:gpt-4.1",
        [shop.find_order, shop.refund],
        system_prompt=shop.INSTRUCTIONS,
        middleware=[ToolRetryMiddleware(max_retries=0)],
        checkpointer=InMemorySaver(),
    )
    for session, text in TURNS:
        desk.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": session}})


if __name__ == "__main__":
    with open(sys.argv[2], "w", encoding="utf-8") as file:
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
        {"pydantic-ai": on_pydantic_ai, "langchain": on_langchain}[sys.argv[1]](provider)
        provider.shutdown()
