"""Talks to an agent or an `App` of Google's Agent Development Kit."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from evalkit.adapters.python.frameworks.session import Call, FrameworkSession, approves, as_text

_Runner = import_module("google.adk.runners").InMemoryRunner
_Content = import_module("google.genai.types").Content
_CONFIRMATION = "adk_request_confirmation"


class Session(FrameworkSession):
    _runner: Any = None

    async def run(self, input: Any) -> Any:
        ids = {"user_id": "user", "session_id": self.conversation.id}
        if self._runner is None:
            is_app = hasattr(self.agent, "root_agent") and not hasattr(self.agent, "run_async")
            self._runner = _Runner(app=self.agent) if is_app else _Runner(agent=self.agent)
            await self._runner.session_service.create_session(
                app_name=self._runner.app_name, state=dict(self.conversation.given), **ids
            )
        answer = {"name": _CONFIRMATION, "response": {"confirmed": approves(input)}}
        parts: list[Any] = [{"function_response": {"id": id, **answer}} for id in self.pending]
        message = _Content(role="user", parts=parts or [{"text": as_text(input)}])
        self.pending, texts = [], []
        async for event in self._runner.run_async(new_message=message, **ids):
            said = (event.content and event.content.parts) or ()
            if event.error_code and not said:
                raise RuntimeError(f"{event.error_code}: {event.error_message}")
            self._read_calls(event)
            if event.is_final_response():
                texts.append("".join(part.text or "" for part in said if not part.thought))
        sessions, app = self._runner.session_service, self._runner.app_name
        self.state = (await sessions.get_session(app_name=app, **ids)).state
        return self.question() if self.pending else "\n".join(filter(None, texts))

    def _read_calls(self, event: Any) -> None:
        for call in event.get_function_calls():
            if call.name == _CONFIRMATION:
                self.pending.append(call.id)
            else:
                self.calls[call.id] = Call(call.name, call.args)
        for each in event.get_function_responses():
            if each.id not in getattr(event.actions, "requested_tool_confirmations", ()):
                result = each.response or {}
                has_failed = result.get("error") or result.get("isError")
                self.settle(each.id, result, has_failed=bool(has_failed))
