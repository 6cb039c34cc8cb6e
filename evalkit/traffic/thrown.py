"""What agent frameworks tell the model when a tool threw, or could not be called."""

import re
from typing import Any

from evalkit.traffic.endings import data_in

_OPENINGS = re.compile(
    "|".join(
        (
            # OpenAI Agents SDK
            r"An error occurred while (running the tool|parsing tool arguments)\.",
            r"Tool '[^'\n]+' (not found|timed out after \S+ seconds)\.\Z",
            r"Tool execution was not approved\.\Z",
            # LangChain
            r"Tool call limit exceeded\. Do not ",
            r"Error: \S+ is not a valid tool, try one of \[",
            r"Error (invoking|executing) tool '[^'\n]+' with kwargs ",
            r"Tool '[^'\n]+' failed after \d+ attempts? ",
            r"Tool (execution|input validation) error\Z",
            # AI SDK
            r"Tool call execution denied\.\Z",
            r"(AI_\w+Error: )?(Invalid input for tool|Error executing tool) \S+: ",
            r"(AI_\w+Error: )?Model tried to call unavailable tool '",
        )
    )
)
_ENDINGS = (
    "\n Please fix your mistakes.",  # LangChain
    "\n\nFix the errors and try again.",  # pydantic-ai
)


def is_thrown(result: Any) -> bool:
    data = data_in(result)
    if isinstance(data, dict):  # the AI SDK and pydantic-ai, in an API that has no flag
        return data.keys() == {"error"} and data["error"] not in (None, False)
    return isinstance(result, str) and bool(_OPENINGS.match(result) or result.endswith(_ENDINGS))
