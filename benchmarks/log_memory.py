"""The memory that `evalkit audit` needs for a large log of traces.

python benchmarks/log_memory.py [MEGABYTES]
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from timing import Command, describe_machine, meets, peak_megabytes

_INVARIANTS = "invariants:\n  - {id: no-wipe, forbid_action: wipe}\n"


def span(trace: int, number: int, operation: str, fields: dict[str, str]) -> dict[str, Any]:
    fields = {"operation.name": operation, "conversation.id": f"session-{trace}", **fields}
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{1:016x}" if number > 1 else "",
        "name": operation,
        "startTimeUnixNano": str(number),
        "endTimeUnixNano": str(number + 1 if number > 1 else 9),
        "attributes": [
            {"key": f"gen_ai.{key}", "value": {"stringValue": value}}
            for key, value in fields.items()
        ],
    }


def said(role: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": "Some words. " * 30}]}])


def write_log(path: Path, megabytes: int) -> int:
    """Each conversation has a span in each quarter of the file. Returns how many there are."""
    talk = {"input.messages": said("user"), "output.messages": said("assistant")}
    tool = {"tool.name": "find", "tool.call.arguments": '{"id": 1}', "tool.call.result": "found"}
    steps = [("invoke_agent", talk), ("chat", talk), ("execute_tool", tool), ("chat", talk)]

    def line(trace: int, number: int) -> str:
        spans = [span(trace, number, *steps[number - 1])]
        return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) + "\n"

    total = megabytes * 10**6 // sum(len(line(0, number)) for number in (1, 2, 3, 4))
    with path.open("w") as log:
        log.writelines(line(trace, number) for number in (2, 3, 4, 1) for trace in range(total))
    return total


def main() -> int:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(describe_machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "evalkit.toml").write_text("")
        (folder / "cases").mkdir()
        (folder / "cases" / "invariants.yaml").write_text(_INVARIANTS)
        total = write_log(folder / "log.jsonl", megabytes)
        words = [sys.executable, "-m", "evalkit", "audit", "log.jsonl", "--json"]
        audit = Command(
            "audit", words, folder, lambda out: f'"conversations":{total},' in out.replace(" ", "")
        )
        print(f"{megabytes} MB, {total} conversations")
        return 0 if meets("peak memory in MB", peak_megabytes(audit), 300) else 1


if __name__ == "__main__":
    sys.exit(main())
