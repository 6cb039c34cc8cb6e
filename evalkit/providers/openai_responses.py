"""OpenAI's Responses API: its items, whole or streamed."""

from collections.abc import Iterator
from typing import Any

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from evalkit.core.wording import show
from evalkit.providers import content
from evalkit.providers.base import (
    Api,
    Assembler,
    Billing,
    CallFormat,
    Keeps,
    Schemas,
    StubResult,
    Writer,
    arguments_of,
    grow,
    halves,
    renumbered,
)
from evalkit.providers.openai_chat import OPENAI
from evalkit.providers.parts import (
    Elsewhere,
    Json,
    Message,
    ModelRequest,
    Part,
    Reasoning,
    Reply,
    ToolCall,
    ToolResult,
    Unreadable,
    check_all,
)
from evalkit.providers.status import require_finished

_SILENT_ITEMS = (
    *("mcp_list_tools", "compaction", "compaction_trigger", "additional_tools"),
    *("configuration_update", "reasoning_deadline", "current_time_reminder"),
)
_OFFERING_ITEMS = ("additional_tools", "tool_search_output")
_OUTPUTS = ("output", "outputs", "result", "results", "tools", "error")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "name", "caller", "created_by", *_OUTPUTS)
_ANSWERED_APART = ("tool_search_call", "computer_call", "shell_call", "local_shell_call")

_ENDS = ("completed", "failed", "incomplete")
_TEXT_DELTAS = {"output_text.delta": "text", "refusal.delta": "refusal"}
# Each of these is repeated in the finished item.
_PROGRESS = (
    *("created", "queued", "in_progress", "content_part", "output_text", "refusal", "audio"),
    *("reasoning_text", "reasoning_summary_part", "reasoning_summary_text", "compaction"),
    *("function_call_arguments", "custom_tool_call_input", "mcp_call_arguments", "mcp_call"),
    *("mcp_list_tools", "code_interpreter_call", "code_interpreter_call_code", "file_search_call"),
    *("web_search_call", "image_generation_call", "shell_call_command", "reasoning"),
    *("shell_call_output_content", "apply_patch_call_operation_diff"),
)

_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}

_TEXT: Json = {"type": "string"}
_TEXTS: Json = {"type": "array", "items": _TEXT, "minItems": 1}
_EDITS: Json = {"type": "string", "enum": ["create_file", "update_file", "delete_file"]}
_ARGUMENTS: dict[str, Json] = {
    "custom": {"input": _TEXT},
    "shell": {"commands": _TEXTS},
    "local_shell": {"command": _TEXTS},
    "apply_patch": {"type": _EDITS, "path": _TEXT, "diff": _TEXT},
}
"""The arguments of the kinds of tool that the agent runs, and that declare no schema."""
_STREAMED = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


class _ResponseEvents(Assembler):
    opening = "response.created"

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._open: set[int] = set()
        self._texts: dict[int, list[str]] = {}
        self._transcript: list[str] = []

    def add(self, event: Json) -> None:
        kind = event["type"].removeprefix("response.")
        index = event.get("output_index") or 0
        if kind in _ENDS:
            self._response = {"status": kind, **(event.get("response") or {})}
            self.is_whole = True
        elif kind == "output_item.done":
            self._items[event.get("output_index", len(self._items))] = event["item"]
            self._open.discard(index)
        elif kind == "audio.transcript.delta":
            grow(self._transcript, event["delta"])
        elif kind in _TEXT_DELTAS:
            grow(self._texts.setdefault(index, []), event["delta"])
        elif kind == "output_item.added":
            if event["item"]["type"] not in ("message", "reasoning"):
                self._open.add(index)
        elif kind.partition(".")[0] not in _PROGRESS:
            raise Unreadable(f"the event {show(event['type'])} is not one that evalkit reads")
        elif "call" in kind and index not in self._items:
            self._open.add(index)

    def body(self) -> Json:
        """Returns the last event's response, with the items put in if a server left them out."""
        items = {index: _said(pieces) for index, pieces in self._texts.items()} | self._items
        output = self._response.get("output") or []
        if len(output) < len(items.keys() | self._open):
            if self._open and self._response.get("status") not in ("failed", "incomplete"):
                raise Unreadable("the stream begins a call that it never gives in full")
            output = [items[index] for index in sorted(items)]
        spoken = [_said(self._transcript)] if self._transcript else []
        return {**self._response, "output": [*output, *spoken]}


def _said(pieces: list[str]) -> Json:
    return {"type": "message", "role": "assistant", "content": "".join(pieces)}


class ResponsesWriter(Writer):
    names_events = True

    def tools(self) -> Schemas:
        return {name: _schema(tool) for name, tool in self._offered().items()}

    def _offered(self) -> dict[str, Json]:
        """Returns the tools that the agent runs. Those that share a name are `namespace.name`."""
        tools = list(self.request.get("tools") or ())
        for item in self.request.get("input") or ():
            if isinstance(item, dict) and item.get("type") in _OFFERING_ITEMS:
                tools += item["tools"]
        for group in [tool for tool in tools if tool["type"] == "namespace"]:
            tools += [tool | {"namespace": group["name"]} for tool in group["tools"]]
        found: dict[str, Json] = {}
        for tool in tools:
            is_local = (tool.get("environment") or {}).get("type", "local") == "local"
            if tool["type"] in ("function", *_ARGUMENTS) and is_local:
                name, group = tool.get("name", tool["type"]), tool.get("namespace")
                is_taken = name in found and found[name].get("namespace") != group
                found[f"{group}.{name}" if is_taken else name] = tool
        return found

    def _call(self, call: ScriptedCall, place: int) -> Json:
        tool = self._offered().get(call.name) or {"type": "function"}
        kind = tool["type"]
        ids = {"id": self.call_id("fc", place), "call_id": self.call_id("call", place)}
        if kind not in ("function", "custom") and call.raw is None:
            fixed: Json = {"type": "exec", "env": {}} if kind == "local_shell" else {}
            key = "operation" if kind == "apply_patch" else "action"
            return {"type": f"{kind}_call", **ids, key: fixed | call.args}
        named = ids | {"name": call.name} | {k: tool[k] for k in ("name", "namespace") if k in tool}
        if kind == "custom":
            text = call.args.get("input")
            text = text if isinstance(text, str) else arguments_of(call)
            return {"type": "custom_tool_call", **named, "input": text}
        return {"type": "function_call", **named, "arguments": arguments_of(call)}

    def output_schema(self) -> Any:
        wanted = (self.request.get("text") or {}).get("format") or {}
        return None if wanted.get("type", "text") == "text" else wanted.get("schema", {})

    def forced_tools(self) -> list[str]:
        choice = self.request.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") in ("function", *_ARGUMENTS):
            return [choice.get("name") or choice["type"]]
        return list(self.tools()) if choice == "required" else []

    def whole(self, answer: ScriptedAnswer) -> Json:
        status = "incomplete" if answer.cut else "completed"
        text = {"type": "output_text", "text": answer.say, "annotations": []}
        message = {"type": "message", "id": self.call_id("msg", 0), "role": "assistant"}
        output: list[Json] = (
            [message | {"content": [text]}] if answer.say or not answer.calls else []
        )
        output += [self._call(call, place) for place, call in enumerate(answer.calls)]
        return {
            "id": self.call_id("resp", 0),
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _USAGE,
        }

    def events(self, answer: ScriptedAnswer) -> Iterator[Json]:
        for number, (name, fields) in enumerate(_steps(self.whole(answer))):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _schema(tool: Json) -> Json:
    if keys := _ARGUMENTS.get(tool["type"]):
        return {"type": "object", "properties": keys, "required": list(keys)}
    return tool.get("parameters") or {}


class _ResponsesCalls(CallFormat):
    history = "input"

    def said(self, reply: Json) -> list[Json]:
        return reply["output"] or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        if request.get("store") is not False:
            return self.said(reply)
        # The server has kept nothing, so it could not look up an id.
        return [
            item if item["type"] == "reasoning" else {k: v for k, v in item.items() if k != "id"}
            for item in self.said(reply)
            if item["type"] != "reasoning" or item.get("encrypted_content")
        ]

    def name(self, item: Any) -> str | None:
        return item["name"] if item.get("type") == "function_call" else None

    def result(self, call: Json, answer: StubResult) -> Json:
        return {"type": "function_call_output", "call_id": call["call_id"], "output": answer.text}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        for event in renumbered(events, "output_index", "item", keeps):
            if output := (event.get("response") or {}).get("output"):
                output[:] = filter(keeps, output)
            yield event


class Responses(Api):
    name = "OpenAI's Responses"
    paths = ("/responses",)
    assembler, writer = _ResponseEvents, ResponsesWriter
    calls = _ResponsesCalls()
    service = OPENAI
    billing = Billing(("input_tokens",), ("output_tokens",))

    def owns_reply(self, body: Json) -> bool:
        return body.get("object") == "response" and "output" in body

    def owns_event(self, event: Json) -> bool:
        return str(event.get("type")).startswith("response.")

    def request(self, body: Json) -> ModelRequest:
        entries: list[Json] = []
        for role, given in (("system", body.get("instructions")), ("user", body.get("input"))):
            entries += [{"role": role, "content": given}] if isinstance(given, str) else given or []
        return ModelRequest.of(body, [message for entry in entries for message in _read(entry)])

    def reply(self, body: Json) -> Reply:
        require_finished(body, body["output"])
        messages = [message for item in body["output"] for message in _read(item)]
        usage = body.get("usage") or {}
        counts = self.billing.tokens(usage)
        return Reply(body.get("model"), messages, counts, usage)

    def stored(self, entry: Json) -> list[Message] | None:
        is_item = "type" in entry and (not entry.get("role") or entry["type"] in _SILENT_ITEMS)
        return _read(entry) if is_item else None


def _read(item: Json) -> list[Message]:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        return content.read_message(item)
    if kind in _SILENT_ITEMS:
        return []
    if kind == "mcp_approval_response":
        refusal = ToolResult(item["approval_request_id"], item.get("reason"), "error")
        return [] if item["approve"] else [Message("tool", [refusal])]
    if kind.endswith("_call_output") or kind in ("program_output", "tool_search_output"):
        # A local shell's output has its call's id as its own.
        call_id = item.get("call_id", None if kind == "tool_search_output" else item.get("id"))
        name = item.get("name") or kind.removesuffix("_output").removesuffix("_call")
        return [Message("tool", [content.result(call_id, item, _output(item), name)])]
    parts = _parts(kind, item)
    return [Message("assistant", parts)] if parts else []


def _parts(kind: str, item: Json) -> list[Part]:
    if kind == "reasoning":
        thoughts = item.get("content") or item.get("summary") or []
        return [Reasoning(content.reasoning_in(each)) for each in thoughts]
    if kind == "item_reference":
        is_reasoning = item["id"].startswith("rs_")
        return [] if is_reasoning else [Elsewhere(f"an item_reference to {show(item['id'])}")]
    id = content.id_of(item.get("call_id") or item.get("id"))
    server = item.get("server_label") or item.get("namespace")
    if kind in ("function_call", "custom_tool_call", "mcp_approval_request"):
        require_finished(item, item)
        read = ("arguments", "input", "status", "namespace", "server_label")
        check_all(item, read, f"a {kind} item")
        name, is_custom = content.text_of(item["name"]), kind == "custom_tool_call"
        return [ToolCall(id, name, _arguments(item), is_free_text=is_custom, server=server)]
    if not kind.endswith("_call") and kind != "program":
        raise Unreadable(f"an item of the type {show(kind)} is not one that evalkit reads")
    name = content.text_of(item.get("name") or kind.removesuffix("_call"))
    is_hosted = not item.get("call_id") and kind not in _ANSWERED_APART
    approval = item.get("approval_request_id")
    call = ToolCall(id, name, _arguments(item), is_hosted, approved_as=approval, server=server)
    # A tool that the provider hosts carries its own outcome.
    if is_hosted and (item.get("status") or _output(item) is not None):
        return [call, content.result(id, item, _output(item), name)]
    return [call]


def _arguments(item: Json) -> Any:
    if "arguments" in item or "input" in item:
        return content.arguments(item.get("arguments", item.get("input")))
    details = {k: v for k, v in item.items() if k not in _NOT_ARGUMENTS and v is not None}
    action = details.get("action")
    batch = {"actions": details["actions"]} if details.get("actions") else {}
    return action | batch if isinstance(action, dict) else batch or details


def _output(item: Json) -> Any:
    given = [item[key] for key in _OUTPUTS if item.get(key) is not None]
    return next(filter(None, given), given[0] if given else None)


def _steps(whole: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": whole | begun}
    yield "in_progress", {"response": whole | begun}
    for index, item in enumerate(whole["output"]):
        is_text = item["type"] == "message"
        event, key = _STREAMED.get(item["type"], ("", ""))
        blank: Json = {"content": []} if is_text else {key: ""} if key else {}
        empty = item | blank | {"status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": empty}
        place = {"item_id": item["id"], "output_index": index}
        if is_text:
            part, place = item["content"][0], place | {"content_index": 0}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for piece in halves(part["text"]):
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        elif key:
            for piece in halves(item[key]):
                yield f"{event}.delta", place | {"delta": piece}
            yield f"{event}.done", place | {"name": item["name"], key: item[key]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}
