"""Talks to an `Agent` of the OpenAI Agents SDK."""

from __future__ import annotations

from contextvars import ContextVar
from importlib import import_module
from typing import Any

from evalkit.adapters.python.frameworks.session import (
    Call,
    FrameworkSession,
    approves,
    as_args,
    as_text,
)

_sdk: Any = import_module("agents")
_failed: ContextVar[set[str]] = ContextVar("failed")
_DEFAULT_FAILURE = "An error occurred while running the tool"
_format_failure: Any = getattr(_sdk.tool, "maybe_invoke_function_tool_failure_error_function", None)


async def _note_failure(**named: Any) -> Any:
    """Notes a tool that raised, since the SDK keeps only the message that the model gets."""
    _failed.get(set()).add(getattr(named["context"], "tool_call_id", ""))
    return await _format_failure(**named)


_sdk.tool.maybe_invoke_function_tool_failure_error_function = _note_failure


class Session(FrameworkSession):
    _result: Any = None

    async def run(self, input: Any) -> Any:
        failed: set[str] = set()
        _failed.set(failed)
        # The SDK would upload each trial's trace.
        options = {"run_config": _sdk.RunConfig(tracing_disabled=True)}
        last = self._result
        if self.pending:
            start = last.to_state()
            for item in self.pending:
                if approves(input):
                    start.approve(item)
                else:
                    start.reject(item)
                    failed.add(item.call_id)
        else:
            message = {"role": "user", "content": as_text(input)}
            start = [*(last.to_input_list() if last else ()), message]
            kinds = getattr(getattr(self.agent, "__orig_class__", None), "__args__", [None])
            options["context"] = self.context(kinds[0])
        agent = last.last_agent if last else self.agent
        result = self._result = await _sdk.Runner.run(agent, start, **options)
        self.pending = list(getattr(result, "interruptions", ()))
        for item in result.new_items:
            raw = item.raw_item if isinstance(item.raw_item, dict) else vars(item.raw_item)
            id, output = raw.get("call_id", ""), raw.get("output")
            if raw.get("type") == "function_call":
                self.calls.setdefault(id, Call(raw["name"], as_args(raw["arguments"])))
            elif raw.get("type") == "function_call_output" and id not in self._reported:
                has_failed = id in failed or str(output).startswith(_DEFAULT_FAILURE)
                self.settle(id, output, has_failed=has_failed)
        return self.question() if self.pending else result.final_output
