"""Talks to an `Agent` of pydantic-ai."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from evalkit.adapters.python.frameworks.session import (
    Call,
    FrameworkSession,
    approves,
    as_args,
    as_text,
)

_sdk: Any = import_module("pydantic_ai")
_OUTPUT_TOOL = "final_result"


class Session(FrameworkSession):
    _history: Any = None

    async def run(self, input: Any) -> Any:
        options = {"message_history": self._history, "deps": self.context(self.agent.deps_type)}
        if self.pending:
            answer = approves(input) or _sdk.ToolDenied(f"The user refused: {as_text(input)}")
            approvals = {call.tool_call_id: answer for call in self.pending}
            options["deferred_tool_results"] = _sdk.DeferredToolResults(approvals=approvals)
        result = await self.agent.run(None if self.pending else as_text(input), **options)
        self._history = result.all_messages()
        for part in (part for message in result.new_messages() for part in message.parts):
            if part.part_kind == "tool-call" and not part.tool_name.startswith(_OUTPUT_TOOL):
                self.calls[part.tool_call_id] = Call(part.tool_name, as_args(part.args))
            elif part.part_kind in ("tool-return", "retry-prompt"):
                is_done = getattr(part, "outcome", "success") == "success"
                has_failed = part.part_kind == "retry-prompt" or not is_done
                self.settle(part.tool_call_id, part.content, has_failed=has_failed)
        is_deferred = isinstance(result.output, _sdk.DeferredToolRequests)
        if is_deferred and result.output.calls:
            name = result.output.calls[0].tool_name
            raise RuntimeError(f"the agent leaves {name} for its caller to run; give it a stub")
        self.pending = result.output.approvals if is_deferred else []
        return self.question() if self.pending else result.output
