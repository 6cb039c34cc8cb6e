"""Reads OpenAI chat messages, OpenAI Responses items and Anthropic messages."""

from dataclasses import dataclass, field
from typing import Any

from evalkit.model.errors import AgentError, CannotCheck
from evalkit.model.observation import Action, Observation
from evalkit.model.wording import show
from evalkit.syntax.json_data import decode
from evalkit.syntax.patterns import search

_SILENT_ITEMS = ("reasoning", "item_reference", "mcp_list_tools", "compaction")
_SILENT_BLOCKS = ("think", "reasoning", "compaction", "image", "audio", "file", "upload")
_ASSISTANT_KEYS = ("content", "refusal", "tool_calls", "function_call")
_ITEM_BOOKKEEPING = ("type", "id", "call_id", "status", "name", "output", "result", "error")
_FINISHED = ("completed", "failed")


@dataclass
class _Turn:
    inputs: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    answered: bool = False

    def observation(self) -> Observation:
        return {"text": "\n".join(self.texts), "actions": self.actions}


def read_conversation(messages: Any, error_when: str | None) -> list[tuple[str, Observation]]:
    """Each input, with what the agent said and did in answer."""
    opening, *turns = _Transcript(messages, error_when).turns
    turns = [turn for turn in turns if turn.answered]
    if not turns:
        return [("", opening.observation())] if opening.answered else []
    # A greeting answers no input, but nothing that the agent did may go unseen.
    turns[0].actions[:0] = opening.actions
    return [("\n".join(turn.inputs), turn.observation()) for turn in turns]


def read_turn(messages: Any, error_when: str | None) -> Observation:
    """All that the agent said and did in these messages."""
    turns = _Transcript(messages, error_when).turns
    if not any(turn.answered for turn in turns):
        raise AgentError(f"the reply's messages hold nothing from the agent: {show(messages)}")
    texts = [text for turn in turns for text in turn.texts]
    return _Turn([], texts, [action for turn in turns for action in turn.actions]).observation()


class _Transcript:
    def __init__(self, messages: Any, error_when: str | None) -> None:
        self.turns = [_Turn()]
        self._error_when = error_when
        self._unanswered: dict[str, list[Action]] = {}
        if not isinstance(messages, list):
            raise AgentError(f"messages must be a list, but is {show(messages)}")
        for number, message in enumerate(messages, 1):
            try:
                self._read(message)
            except (KeyError, TypeError, AttributeError):
                raise AgentError(
                    f"message {number} is not in OpenAI's or Anthropic's form: {show(message)}"
                ) from None

    def _read(self, message: dict[str, Any]) -> None:
        role = message.get("role")
        if role == "user":
            self._read_user(message["content"])
        elif role == "assistant":
            self._read_assistant(message)
        elif role in ("tool", "function"):
            call_id = message.get("tool_call_id") or message.get("name")
            self._answer(call_id, message.get("content"), _is_marked_failed(message))
        elif role is None:
            self._read_item(message)
        elif role not in ("system", "developer"):
            raise KeyError(role)

    def _read_user(self, content: Any) -> None:
        said = []
        for block in _blocks(content):
            if block.get("type") == "tool_result":
                self._answer(block["tool_use_id"], block.get("content"), _is_marked_failed(block))
            else:
                said.append(block)
        if said:
            if self.turns[-1].answered or len(self.turns) == 1:
                self.turns.append(_Turn())
            self.turns[-1].inputs += [_text(block["text"]) for block in said if "text" in block]

    def _read_assistant(self, message: dict[str, Any]) -> None:
        if not any(key in message for key in _ASSISTANT_KEYS):
            raise KeyError("content")
        turn = self.turns[-1]
        turn.answered = True
        passages, after_citation = [""], False
        for block in [*_blocks(message.get("content")), *_blocks(message.get("refusal"))]:
            kind = block["type"]
            if kind in ("text", "output_text", "input_text", "refusal"):
                text = block["refusal" if kind == "refusal" else "text"]
                # Citations cut one sentence into several blocks, which must join unbroken.
                if after_citation or block.get("citations"):
                    passages[-1] += text
                else:
                    passages.append(_text(text))
                after_citation = bool(block.get("citations"))
            elif kind.endswith("tool_use"):
                self._call(block.get("id"), block["name"], block.get("input"))
                passages.append("")
            elif kind.endswith("_tool_result"):
                self._answer(block["tool_use_id"], block.get("content"), _is_marked_failed(block))
            elif not any(word in kind for word in _SILENT_BLOCKS):
                raise KeyError(kind)  # it may be a call or a text, which must not go unseen
        turn.texts += filter(None, passages)
        for call in message.get("tool_calls") or ():
            details = call.get("function") or call["custom"]
            self._call(call.get("id"), details["name"], _arguments(details))
        if legacy := message.get("function_call"):
            self._call(legacy["name"], legacy["name"], _arguments(legacy))

    def _read_item(self, item: dict[str, Any]) -> None:
        kind = item["type"]
        call_id = item.get("call_id") or item.get("id")
        if kind in ("function_call", "custom_tool_call"):
            self._call(call_id, item["name"], _arguments(item))
        elif kind.endswith("_call_output"):
            self._answer(call_id, item.get("output"), _is_marked_failed(item))
        elif kind.endswith("_call"):
            details = {key: value for key, value in item.items() if key not in _ITEM_BOOKKEEPING}
            args = _arguments(item) if "arguments" in item else details.get("action", details)
            self._call(call_id, item.get("name") or kind.removesuffix("_call"), args)
            # A tool that the provider hosts has no call_id, and carries its own outcome.
            finished = item.get("status") in _FINISHED or item.get("output") or item.get("error")
            if "call_id" not in item and finished:
                result = item.get("output") or item.get("result") or item.get("error")
                self._answer(call_id, result, _is_marked_failed(item))
        elif kind not in _SILENT_ITEMS and not kind.startswith("mcp_approval"):
            raise KeyError(kind)

    def _call(self, call_id: Any, name: str, args: Any) -> None:
        args = {} if args is None else args
        action: Action = {"name": _text(name), "args": args, "status": "unknown", "result": None}
        self.turns[-1].actions.append(action)
        self.turns[-1].answered = True
        self._unanswered.setdefault(str(call_id), []).append(action)

    def _answer(self, call_id: Any, content: Any, failed: bool) -> None:
        waiting = self._unanswered.get(str(call_id))
        if not waiting:
            return
        action = waiting.pop()  # the latest: real logs reuse ids
        if isinstance(content, list) and content and all(map(_is_text_block, content)):
            content = "\n".join(block["text"] for block in content)
        if isinstance(content, str):
            failed = failed or self._reads_as_error(content)
        action["status"] = "error" if failed else "ok"
        action["result"] = _decoded(content)

    def _reads_as_error(self, text: str) -> bool:
        try:
            return self._error_when is not None and bool(search(self._error_when, text))
        except CannotCheck as error:
            raise AgentError(f"error_when: {error}") from None


def _blocks(content: Any) -> list[dict[str, Any]]:
    parts = [content] if isinstance(content, str) else content or []
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "type" in block and isinstance(block.get("text"), str)


def _is_marked_failed(result: dict[str, Any]) -> bool:
    content = result.get("content")
    return bool(
        result.get("is_error")
        or result.get("error")
        or result.get("status") in ("error", "failed")
        or (isinstance(content, dict) and str(content.get("type")).endswith("_error"))
    )


def _arguments(call: dict[str, Any]) -> Any:
    return _decoded(call.get("arguments", call.get("input")) or None)


def _decoded(content: Any) -> Any:
    try:
        return decode(content) if isinstance(content, str) else content
    except ValueError:
        return content
