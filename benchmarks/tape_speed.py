"""Replay of two-request cases, against echo cases. Exits 1 on a missed target.

The client's own time is that of the same agent, alone in one process, with its replies from memory.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from timing import Command, byte_compile, describe_machine, meets, time_in_turn, time_once

from tests.model_servers import ModelServer, Say
from tests.support import ECHO, EVALKIT, PYTHON_ADAPTER, Project

AGENT = """\
import openai

client = openai.OpenAI()

def reply(text):
    messages = [{"role": "user", "content": text}]
    for _ in range(2):
        said = client.chat.completions.create(model="m", messages=messages).choices[0].message
        messages += [{"role": "assistant", "content": said.content}, messages[0]]
    return said.content
"""
_CLIENT_ALONE = """\
import agent, httpx2, openai

transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={reply!r}))
agent.client = openai.OpenAI(http_client=httpx2.Client(transport=transport))
print(sum(agent.reply(f"order {{n}}") == "order" for n in range({cases})))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    size, key = given.cases, {"OPENAI_API_KEY": "none"}
    cases = "".join(f"- {{id: c{n}, input: order {n}, require_text: order}}\n" for n in range(size))

    def run(name: str, project: Project, counted: str, wanted: int, *words: str) -> Command:
        def did_its_work(out: str) -> bool:
            result = json.loads(next(row for row in out.splitlines() if row.startswith("{")))
            return (result["splits"]["dev"]["passed"], result["usage"][counted]) == (size, wanted)

        return Command(name, [*EVALKIT, "run", "--json", *words], project.root, did_its_work, key)

    print(describe_machine())
    byte_compile("evalkit")
    with tempfile.TemporaryDirectory() as folder:
        echo, taped = Project(Path(folder, "echo")), Project(Path(folder, "taped"))
        echo.setup(cases, ECHO)
        with ModelServer(["order"]) as model:
            adapter = f'{PYTHON_ADAPTER}tap = {{openai = "{model.url()}"}}'
            taped.setup(cases, AGENT, adapter=adapter)
            time_once(run("record", taped, "calls", 2 * size, "--tape", "record"))
        alone = [
            sys.executable,
            "-c",
            _CLIENT_ALONE.format(reply=Say("order").openai(0), cases=size),
        ]
        commands = [
            run("echo", echo, "calls", size),
            Command("client", alone, taped.root, lambda out: out.strip() == str(size), key),
            run("replay", taped, "replayed", 2 * size),
        ]
        timings = time_in_turn(commands, given.rounds)
    for command, timing in zip(commands, timings, strict=True):
        print(f"  {command.name}: {timing}")
    echoed, client, replayed = (timing.median for timing in timings)
    return 0 if meets("replay / (4 x echo + client)", replayed / (4 * echoed + client), 1) else 1


if __name__ == "__main__":
    sys.exit(main())
