"""Tells whether a model finished its reply, and whether a tool succeeded."""

import json
import re
from contextlib import suppress
from typing import Any

from evalkit.core.errors import AgentError, CannotCheck
from evalkit.core.trials import ErrorWhen, Status
from evalkit.core.wording import show
from evalkit.providers.parts import Json, ToolResult, Unfinished, snake
from evalkit.syntax.json_data import DuplicateKey, decode
from evalkit.syntax.patterns import search

REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
PAUSES = ("pause_turn", "compaction")

# Compatible servers have their own words for a whole reply.
_COMPLETE = (
    *("stop", "tool_calls", "tool_call", "function_call", "eos", "eos_token", "end_turn"),
    *("stop_sequence", "tool_use", "complete", "completed", *PAUSES),
)
_TOKEN_LIMIT = "the reply was cut off by the token limit"
_CAUSES = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), _TOKEN_LIMIT),
    **dict.fromkeys(
        ("model_context_window_exceeded", "model_length"),
        "the reply was cut off by the model's context window; shorten the prompt or the "
        "conversation",
    ),
    **dict.fromkeys(
        ("content_filter", "refusal", "safety"), "the provider's content filter stopped the reply"
    ),
}
_SUCCESSES = ("completed", "complete", "success", "succeeded", "ok", "done", "finished")
_FAILURES = (
    *("error", "errored", "failed", "failure", "incomplete", "cancelled", "canceled"),
    *("abort", "aborted", "timeout", "timed_out", "denied", "rejected"),
)
_EXIT_KEYS = ("exit_code", "exitcode", "exit_status", "return_code", "returncode")
_EXIT_LINE = re.compile(r"\s*(exit code|process exited with code):? -?[1-9]", re.IGNORECASE)

_FAILED_STATUSES = ("error", "failed", "failure", "rejected", "denied")
_RESULT_KEYS = ("result", "results", "data", "output")

# How each framework's text opens when a tool threw, was denied, or was stopped by a guardrail.
_FAILURE_WORDS = {
    "any tool, agent-framework": (r"\s*(?i:error):",),
    "OpenAI Agents SDK": (
        r"An error occurred while (running the tool|parsing tool arguments)\.",
        r"Tool '[^'\n]+' (not found|timed out after \S+ seconds)\.\Z",
        r"Tool execution was not approved\.\Z",
    ),
    "LangChain": (
        r"Tool call limit exceeded\. Do not ",
        r"Error (invoking|executing) tool '[^'\n]+' with kwargs ",
        r"Tool '[^'\n]+' failed after \d+ attempts? ",
        r"Tool (execution|input validation) error\Z",
        r"User rejected the tool call for `",
        r"(?s:.*)\n Please fix your mistakes\.\Z",
    ),
    "pydantic-ai": (
        r"The tool call was denied\.\Z",
        r"(?s:.*)\n\nFix the errors and try again\.\Z",
    ),
    "CrewAI": (
        r"Error executing (tool|MCP tool \S+): ",
        r"\s*I encountered an error while trying to use the tool\.",
        r"You tried to use the tool .+, but it doesn't exist\.",
        r"Tool '[^'\n]+' (has reached its (maximum )?usage limit|arguments validation failed)",
        r"Tool execution blocked by hook\.",
        r"Tool not found\Z",
    ),
    "Strands": (
        r"Unknown tool: \S+\Z",
        r"(?i:tool) (cancelled by (hook|user)|execution cancelled)\.?\Z",
        r"Tool execution failed: ",
    ),
    "smolagents": (r"(?s:.*)\nNow let's retry: take care not to repeat previous errors!",),
    "Mastra": (r"Tool call was not approved by the user", r"Tool (input )?validation failed"),
    "AI SDK": (
        r"Tool (call )?execution denied\.\Z",
        r"(AI_\w+Error: )?(Invalid input for tool|Error executing tool) \S+: ",
        r"(AI_\w+Error: )?Model tried to call unavailable tool '",
    ),
}
_FAILURE_TEXT = re.compile("|".join(each for row in _FAILURE_WORDS.values() for each in row))


def require_complete(reason: Any, said: Any) -> None:
    """Raises Unfinished unless the reason for stopping is missing or means a whole reply."""
    word = snake(str(reason))
    if reason not in (None, "") and word not in _COMPLETE:
        cause = _CAUSES.get(word, "the model did not finish its reply")
        message = f"{cause} (it stopped with {show(reason)}, having said {show(said)})"
        raise Unfinished(message, at_token_limit=cause == _TOKEN_LIMIT)


def require_finished(message: Json, said: Any) -> None:
    """Raises Unfinished if a message's own status or reason says that it is incomplete."""
    for key in REASON_KEYS:
        require_complete(message.get(key), said)
    status = message.get("status")
    if isinstance(status, str) and status.lower() not in (*_SUCCESSES, "sent", "delivered"):
        details = message.get("incomplete_details")
        require_complete(details.get("reason") if isinstance(details, dict) else None, said)
        require_complete(status, message.get("error") or said)
    if cut := message.get("incomplete_content"):
        require_complete("incomplete_content", cut)
    if error := message.get("error"):
        require_complete("error", error)


def refuse_if_cut(record: Json) -> None:
    """Raises Unfinished if a record in the user's own shape says that it was cut off."""
    choices = record.get("choices")
    inner = [record.get("delta"), *(choices if isinstance(choices, list) else ())]
    for part in (each for each in inner if isinstance(each, dict)):
        for key in REASON_KEYS:
            require_complete(part.get(key), part)
    for key in REASON_KEYS:
        if key in record and snake(str(record[key])) in (*_CAUSES, "error"):
            require_complete(record[key], record)
    if record.get("type") == "response.incomplete":
        require_complete("incomplete", record)


def status_of(result: Json, content: Any) -> Status:
    """Returns a tool's status. `result` is the message, block or item that carries `content`."""
    word = result.get("status")
    if isinstance(word, int):  # a flag, or an HTTP status
        word = "ok" if word is True or 200 <= word < 300 else "error"
    word = "ok" if word is None else str(word).lower()
    if word in _FAILURES or result.get("error") or result.get("success") is False:
        return "error"
    if _shows_failure(result) or _shows_failure(data_in(content)):
        return "error"
    return "ok" if word in _SUCCESSES else "unknown"


def data_in(content: Any) -> Any:
    """Returns a tool's result, parsed if it is JSON with no duplicate keys."""
    if isinstance(content, str):
        with suppress(ValueError, DuplicateKey):
            return decode(content)
    return content


def _shows_failure(data: Any) -> bool:
    if isinstance(data, str):
        return bool(_EXIT_LINE.match(data))
    if isinstance(data, list):
        return any(_shows_failure(item) for item in data if isinstance(item, dict))
    if not isinstance(data, dict):
        return False
    for key, value in data.items():
        name = snake(key)
        if name in _EXIT_KEYS and re.fullmatch(r"-?[1-9][0-9]*", str(value)):
            return True
        if name == "is_error" and value:
            return True
        is_nested = name in ("outcome", "metadata") and isinstance(value, dict)
        if is_nested and (value.get("type") == "timeout" or _shows_failure(value)):
            return True
    kind = str(data.get("type"))
    return kind.endswith("tool_result_error") or kind == "mcp_tool_execution_error"


def final_status(result: ToolResult, error_when: ErrorWhen | None) -> Status:
    """Returns the status that follows from a result's marks and content, and the patterns."""
    data, patterns = data_in(result.content), error_when or ErrorWhen()
    if _matches("ok_when", patterns.unless, result.content):
        # A pattern corrects what was read from the content, but not the API's own mark.
        is_from_content = _shows_failure(data) or (isinstance(data, dict) and "error" in data)
        return "ok" if is_from_content else result.status
    if _matches("error_when", patterns.matches, result.content) or _tells_of_failure(data):
        return "error"
    return result.status


def _matches(setting: str, pattern: str | None, content: Any) -> bool:
    """Searches a result. Data is searched as JSON, both with spaces and without."""
    if pattern is None or content is None:
        return False
    forms = (json.dumps(content, ensure_ascii=False, separators=s) for s in (None, (",", ":")))
    try:
        return any(search(pattern, t) for t in ([content] if isinstance(content, str) else forms))
    except CannotCheck as error:
        raise AgentError(f"{setting}: {error}") from None


def _tells_of_failure(data: Any) -> bool:
    """Says whether a result has a common shape of failure, or a framework's words for one."""
    if not isinstance(data, dict):
        return isinstance(data, str) and bool(_FAILURE_TEXT.match(data))
    if data.get("type") == "text":  # an MCP block that the client passed on whole
        return _tells_of_failure(data_in(data.get("text")))
    has_error = data.get("error") or data in ({"error": ""}, {"error": {}})
    is_measure = isinstance(data.get("error"), float)  # as in a mean and its error
    return (
        any(data.get(key) is False for key in ("success", "ok"))
        or str(data.get("status")).lower() in _FAILED_STATUSES
        or (
            bool(has_error)
            and not is_measure
            and all(data.get(key) is None for key in _RESULT_KEYS)
        )
    )
