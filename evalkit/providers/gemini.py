"""Google's Gemini API: generateContent, whole or streamed. It takes keys in either case."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from evalkit.core.cases import ScriptedAnswer
from evalkit.core.wording import show
from evalkit.providers import content
from evalkit.providers.base import (
    Api,
    Assembler,
    Billing,
    CallFormat,
    Keeps,
    Schemas,
    Service,
    StubResult,
    Writer,
    grow,
    halves,
)
from evalkit.providers.parts import (
    Elsewhere,
    Json,
    Message,
    ModelRequest,
    Part,
    Reasoning,
    Reply,
    Role,
    TextPart,
    ToolCall,
    ToolResult,
    Unreadable,
    check_all,
    check_envelope,
    snake,
)
from evalkit.providers.status import require_complete

_READ = (
    *("text", "thought", "function_call", "function_response", "executable_code"),
    *("code_execution_result", "tool_call", "tool_response", "inline_data", "file_data"),
    *("media_resolution", "media_processing", "audio_transcription"),
)
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "function", "tool"), "user"),
    **dict.fromkeys(("model", "assistant"), "assistant"),
    "system": "system",
}
_CODE = "code_execution"
_OUTCOMES: dict[str, Any] = {"OUTCOME_OK": "ok", "OUTCOME_UNSPECIFIED": "unknown"}

_USAGE = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}


class _GeminiChunks(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._reason: Any = None
        self._parts: list[Json] = []

    def add(self, event: Json) -> None:
        event = _fields(event)
        self._envelope |= {k: event[k] for k in ("model_version", "usage_metadata") if k in event}
        candidate = _only_candidate(event)
        for part in map(_fields, (candidate.get("content") or {}).get("parts") or ()):
            self._add_part(part)
        if reason := candidate.get("finish_reason"):
            require_complete(reason, self.body()["candidates"][0]["content"]["parts"])
            self._reason, self.is_whole = reason, True

    def _add_part(self, part: Json) -> None:
        if "text" not in part or part.keys() - {"text", "thought", "thought_signature"}:
            self._parts.append(part)
            return
        is_thought = bool(part.get("thought"))
        last = self._parts[-1] if self._parts else {}
        if "pieces" not in last or last["thought"] != is_thought:
            self._parts.append(last := {"pieces": [], "thought": is_thought})
        grow(last["pieces"], part["text"])

    def body(self) -> Json:
        parts = [
            {"text": "".join(p["pieces"]), "thought": p["thought"]} if "pieces" in p else p
            for p in self._parts
        ]
        candidate = {"content": {"parts": parts}, "finish_reason": self._reason}
        return {**self._envelope, "candidates": [candidate]}


class GeminiWriter(Writer):
    sends_raw = False

    @property
    def is_streamed(self) -> bool:
        return ":streamGenerateContent" in self.path

    def tools(self) -> Schemas:
        return {
            tool["name"]: _schema(tool, "parametersJsonSchema", "parameters") or {}
            for group in self.request.get("tools") or ()
            for tool in _either_case(group, "functionDeclarations") or ()
        }

    def output_schema(self) -> Any:
        settings = _either_case(self.request, "generationConfig") or {}
        if _either_case(settings, "responseMimeType") != "application/json":
            return None
        return _schema(settings, "responseJsonSchema", "responseSchema") or {}

    def forced_tools(self) -> list[str]:
        choice = (
            _either_case(_either_case(self.request, "toolConfig") or {}, "functionCallingConfig")
            or {}
        )
        is_forced = choice.get("mode") == "ANY"
        return (
            list(_either_case(choice, "allowedFunctionNames") or self.tools()) if is_forced else []
        )

    def whole(self, answer: ScriptedAnswer) -> Json:
        parts: list[Json] = [{"text": answer.say}] if answer.say or not answer.calls else []
        parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in answer.calls]
        if any(call.raw is not None for call in answer.calls):
            return self._body([], "MALFORMED_FUNCTION_CALL")
        return self._body(parts, "MAX_TOKENS" if answer.cut else "STOP")

    def events(self, answer: ScriptedAnswer) -> Iterator[Json]:
        *first, last = halves(answer.say) or [""]
        yield from (self._body([{"text": piece}], None) for piece in first)
        yield self.whole(ScriptedAnswer(last, answer.calls, cut=answer.cut))

    def stream(self, answer: ScriptedAnswer) -> tuple[str, list[bytes]]:
        if "alt=sse" in self.path:
            return super().stream(answer)
        return "application/json", [json.dumps(list(self.events(answer))).encode()]

    def error(self, status: int, message: str) -> Json:
        name = "RESOURCE_EXHAUSTED" if status == 429 else "INTERNAL"
        return {"error": {"code": status, "message": message, "status": name}}

    def _body(self, parts: list[Json], reason: str | None) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        return {
            "candidates": [candidate | ({"finishReason": reason} if reason else {})],
            "usageMetadata": _USAGE,
            "modelVersion": self.path.rpartition("/")[2].partition(":")[0],
            "responseId": self.call_id("resp", 0),
        }


class _GeminiCalls(CallFormat):
    history, items, results_role = "contents", "parts", "user"

    def said(self, reply: Json) -> list[Json]:
        return ((reply.get("candidates") or [{}])[0].get("content") or {}).get("parts") or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        parts = [part for part in self.said(reply) if part.get("text") != ""]
        return [{"role": "model", "parts": parts}]

    def name(self, item: Any) -> str | None:
        return _call_in(item).get("name")

    def result(self, call: Json, answer: StubResult) -> Json:
        same = {key: value for key, value in _call_in(call).items() if key in ("id", "name")}
        response = {"error" if answer.failed else "result": answer.text}
        return {"functionResponse": same | {"response": response}}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        for event in events:
            if parts := self.said(event):
                parts[:] = list(filter(keeps, parts)) or [{"text": ""}]
            yield event


def _call_in(part: Json) -> Json:
    return _either_case(part, "functionCall") or {}


class Gemini(Api):
    name = "Google's Gemini"
    paths = (":generateContent", ":streamGenerateContent")
    assembler, writer = _GeminiChunks, GeminiWriter
    calls = _GeminiCalls()
    service = Service(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL",),
        (("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("GOOGLE_GENERATIVE_AI_API_KEY",)),
        ("GEMINI",),
    )
    billing = Billing(
        ("prompt_token_count", "tool_use_prompt_token_count"),
        ("candidates_token_count", "thoughts_token_count"),
    )

    def owns_reply(self, body: Json) -> bool:
        """Recognises a reply. An agent's own may have `candidates` too, such as for a job."""
        found = body.get("candidates")
        first = found[0] if isinstance(found, list) and found else None
        if isinstance(first, dict):
            said = first.get("content")
            return "finishReason" in first or (isinstance(said, dict) and "parts" in said)
        return "promptFeedback" in body

    def owns_event(self, event: Json) -> bool:
        return self.owns_reply(event) or "usageMetadata" in event

    def request(self, body: Json) -> ModelRequest:
        body = _fields(body)
        system = body.get("system_instruction")
        system = {"parts": [{"text": system}]} if isinstance(system, str) else system
        entries = [*([system | {"role": "system"}] if system else []), *_listed(body["contents"])]
        return ModelRequest.of(body, [message for entry in entries for message in _read(entry)])

    def reply(self, body: Json) -> Reply:
        body = _fields(body)
        if not body.get("candidates") and "prompt_feedback" not in body:
            raise KeyError("candidates")
        candidate = _only_candidate(body)
        said = candidate.get("content") or {}
        require_complete(candidate.get("finish_reason"), said.get("parts"))
        usage = body.get("usage_metadata") or {}
        counts = self.billing.tokens(_fields(usage))
        return Reply(body.get("model_version"), _read(said | {"role": "model"}), counts, usage)

    def stored(self, entry: Json) -> list[Message] | None:
        """Reads a stored entry. Other formats have `parts` too, but give each part a type."""
        parts = entry.get("parts")
        if "content" in entry or not isinstance(parts, list) or not entry.get("role"):
            return None
        return None if any("type" in part for part in parts) else _read(entry)


def _fields(data: Json) -> Json:
    return {snake(key): value for key, value in data.items() if value is not None}


def _either_case(data: Json, key: str) -> Any:
    """Returns the value of a key, which the API takes in camel case and in snake case."""
    return data.get(key, data.get(snake(key)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _only_candidate(body: Json) -> Json:
    check_envelope(body, (), "the reply")
    if blocked := _fields(body.get("prompt_feedback") or {}).get("block_reason"):
        require_complete("safety", f"nothing, as the prompt was blocked: {blocked}")
    candidates = body.get("candidates") or [{}]
    if len(candidates) > 1 or candidates[0].get("index"):
        raise Unreadable(f"the reply has several candidates: {show(candidates)}; ask for one")
    check_envelope(candidates[0], ("content",), "a candidate")
    return _fields(candidates[0])


def _read(entry: Json) -> list[Message]:
    role = _ROLES.get((entry.get("role") or "user").lower())
    if role is None:
        raise Unreadable(f"the role {show(entry['role'])} is not one that evalkit reads")
    check_all(entry, ("parts",), "a message")
    parts: list[Part] = []
    for part in (one for each in _listed(entry.get("parts") or []) for one in _parts(each, role)):
        if (
            role == "assistant"
            and isinstance(part, TextPart)
            and parts
            and type(parts[-1]) is TextPart
        ):
            parts[-1] = TextPart(parts[-1].text + part.text)
        else:
            parts.append(part)
    if role == "assistant":
        is_silent = all(isinstance(part, Reasoning) for part in parts)
        return [Message(role, [*parts, TextPart("")] if is_silent else parts)]
    results: list[Part] = [part for part in parts if isinstance(part, ToolResult)]
    rest: list[Part] = [part for part in parts if not isinstance(part, ToolResult)]
    messages = [Message("tool", results)] if results else []
    return [*messages, Message(role, rest)] if rest or not results else messages


def _parts(given: Json, role: Role) -> list[Part]:
    part = _fields(given)
    check_all(part, _READ, "a part")
    found: list[Part] = []
    if "text" in part:
        found.append(
            (Reasoning if part.get("thought") else TextPart)(content.text_of(part["text"]))
        )
    if spoken := part.get("audio_transcription", {}).get("text"):
        found.append(TextPart(content.text_of(spoken)))
    media = _fields(part.get("inline_data") or part.get("file_data") or {})
    if role == "assistant" and not found and media.get("mime_type", "").startswith("audio/"):
        found.append(Elsewhere("audio with no transcript"))
    for key, read in _TOOL_PARTS.items():
        if key in part:
            found.append(read(_fields(part[key])))
    return found


def _function_call(call: Json) -> ToolCall:
    if call.get("partial_args") or call.get("will_continue"):
        raise Unreadable(
            "a call's arguments come in pieces, which evalkit does not read; "
            "turn off stream_function_call_arguments"
        )
    check_all(call, ("args",), "a function call")
    name = content.text_of(call["name"])
    return ToolCall(content.id_of(call.get("id")), name, content.arguments(call.get("args")))


def _function_response(answer: Json) -> ToolResult:
    """Reads a tool's result, without the object that each client wraps it in."""
    name, value = answer.get("name"), answer.get("response")
    carrier = {}
    if isinstance(value, dict):
        carrier = {"error": value.get("error") not in (None, False)}
        if len(value) == 1 and value.keys() <= {"output", "result", "return_value", "error"}:
            (value,) = value.values()
        elif value.keys() == {"name", "content"} and value["name"] == name:
            value = value["content"]
    return content.result(answer.get("id"), carrier, value, name)


def _code(code: Json) -> ToolCall:
    args = {key: code[key] for key in ("language", "code") if key in code}
    return ToolCall(content.id_of(code.get("id")), _CODE, args, is_hosted=True)


def _code_result(ran: Json) -> ToolResult:
    status = _OUTCOMES.get(ran.get("outcome", "OUTCOME_UNSPECIFIED"), "error")
    return ToolResult(content.id_of(ran.get("id")), ran.get("output"), status, _CODE)


def _hosted_call(call: Json) -> ToolCall:
    name = call.get("tool_name") or call["tool_type"].lower()
    return ToolCall(content.id_of(call.get("id")), name, call.get("args", {}), is_hosted=True)


def _hosted_response(answer: Json) -> ToolResult:
    return _function_response(answer | {"name": answer.get("tool_type", "").lower() or None})


_TOOL_PARTS: dict[str, Callable[[Json], Part]] = {
    "function_call": _function_call,
    "function_response": _function_response,
    "executable_code": _code,
    "code_execution_result": _code_result,
    "tool_call": _hosted_call,
    "tool_response": _hosted_response,
}


def _schema(data: Json, standard: str, own: str) -> Any:
    return _either_case(data, standard) or _with_standard_types(_either_case(data, own))


def _with_standard_types(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_standard_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: item.lower() if key == "type" and isinstance(item, str) else _with_standard_types(item)
        for key, item in schema.items()
    }
