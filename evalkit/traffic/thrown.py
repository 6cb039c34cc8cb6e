"""What agent frameworks tell the model when a tool threw, or could not be called."""

import re
from typing import Any

_OPENINGS = re.compile(
    "|".join(
        (
            # OpenAI Agents SDK
            r"An error occurred while (running the tool|parsing tool arguments)\.",
            # LangChain
            r"Error: \S+ is not a valid tool, try one of \[",
            r"Error (invoking|executing) tool '[^'\n]+' with kwargs ",
            r"Tool '[^'\n]+' failed after \d+ attempts? ",
            r"Tool (execution|input validation) error\Z",
            # AI SDK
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
    return isinstance(result, str) and bool(_OPENINGS.match(result) or result.endswith(_ENDINGS))
