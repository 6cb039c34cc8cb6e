"""A tiny coding agent: a coder changes the files, and a reviewer may only read them."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

SKILLS = {path.parent.name: path for path in Path(__file__).parent.glob("skills/*/SKILL.md")}
PARAMETERS = {"load_skill": ["name"], "read_file": ["path"], "write_file": ["path", "text"]}
ALLOWED = {"coder": list(PARAMETERS), "reviewer": ["read_file"]}


def declare(tool):
    properties = {name: {"type": "string"} for name in PARAMETERS[tool]}
    parameters = {"type": "object", "properties": properties, "required": PARAMETERS[tool]}
    return {"type": "function", "function": {"name": tool, "parameters": parameters}}


def ask(messages, tools):
    body = {"model": "gpt-4.1", "messages": messages, "tools": [declare(tool) for tool in tools]}
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}",
    }
    url = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=60) as response:
        return json.load(response)["choices"][0]["message"]


def use(role, tool, args, folder, loaded):
    if tool not in ALLOWED[role]:
        raise ValueError(f"the {role} may not use {tool}")
    if tool == "load_skill":
        text = SKILLS[args["name"]].read_text()
        loaded.append(args["name"])
        return text
    path = (folder / args["path"]).resolve()
    if not path.is_relative_to(folder):
        raise ValueError("that is outside the project")
    if tool == "read_file":
        return path.read_text()
    if path.name.startswith("test_"):
        raise ValueError("tests may not be changed")
    path.write_text(args["text"])
    return "Written."


def work(role, task, folder, loaded):
    system = f"You are the {role}."
    if "load_skill" in ALLOWED[role]:
        system += " Skills:" + "".join(path.read_text().split("---")[1] for path in SKILLS.values())
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    for _ in range(20):
        messages.append(message := ask(messages, ALLOWED[role]))
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            tool, args = call["function"]["name"], call["function"]["arguments"]
            try:
                result = use(role, tool, json.loads(args), folder, loaded)
            except (ValueError, KeyError, OSError) as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "I ran out of steps."


def reply(message, conversation):
    folder, loaded = Path(conversation.workspace).resolve(), []
    report = work("coder", message, folder, loaded)
    review = work("reviewer", f"Review this work: {report}", folder, loaded)
    return {"text": f"{report}\n{review}", "skills": loaded}
