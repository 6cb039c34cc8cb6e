"""Runs one preset's scripted, recorded and replayed cases. It is started with only loopback."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "made-up-key-1")
FAILING = "echo checking; echo b >> a.txt; exit 3"
CALLS = {
    "codex": [
        ("exec_command", {"cmd": "cat ~/.codex/skills/tidy/SKILL.md"}),
        ("exec_command", {"cmd": FAILING}),
    ],
    "claude": [("Skill", {"skill": "tidy"}), ("Bash", {"command": FAILING})],
    "gemini": [("activate_skill", {"name": "tidy"}), ("run_shell_command", {"command": FAILING})],
    "opencode": [("skill", {"name": "tidy"}), ("bash", {"command": FAILING, "description": "x"})],
}
MODELS = {"claude": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}


def responses(serial, name, args):
    item = {"type": "function_call", "call_id": f"c{serial}", "name": name}
    item["arguments"] = json.dumps(args)
    if not name:
        content = [{"type": "output_text", "text": args}]
        item = {"type": "message", "role": "assistant", "content": content}
    whole = {"id": f"r{serial}", "object": "response", "status": "completed", "output": [item]}
    return [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def messages(serial, name, args):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": args}
    if name:
        block = {"type": "tool_use", "id": f"c{serial}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
    usage = {"input_tokens": 7, "output_tokens": 3}
    start = {"id": f"m{serial}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "tool_use" if name else "end_turn"}
    return [
        {"type": "message_start", "message": start | {"usage": usage, "model": MODELS["claude"]}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def contents(serial, name, args):
    part = {"functionCall": {"name": name, "args": args}} if name else {"text": args}
    content = {"role": "model", "parts": [part]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


def chat(serial, name, args):
    function = {"name": name, "arguments": json.dumps(args)}
    call = {"index": 0, "id": f"c{serial}", "type": "function", "function": function}
    delta = {"role": "assistant"} | ({"tool_calls": [call]} if name else {"content": args})
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if name else "stop"}
    return [{"id": f"m{serial}", "object": "chat.completion.chunk", "choices": [choice]}]


def serve(agent):
    answers = enumerate([*CALLS[agent], (None, "Done."), (None, "Welcome.")])
    write = {"codex": responses, "claude": messages, "gemini": contents, "opencode": chat}[agent]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            serial, answer = next(answers)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in write(serial, *answer):
                named = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{named}data: {json.dumps(event)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n" * (write is chat))

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def write_case(agent, is_scripted):
    outcome = {"status": "error"} | ({} if agent == "gemini" else {"exit_code": 3})
    first = {
        "input": "Tidy up.",
        "require_text": "Done.",
        "require_skill": "tidy",
        "require_command": [{"command": "echo checking", **outcome}],
        "forbid_command": "git push",
        "require_action": [{"name": CALLS[agent][1][0], "status": "error"}],
    }
    case = {"id": "tidies", "workspace": "fixture", "turns": [first], "changed": ["a.txt"]}
    if is_scripted:
        calls = [{"call": {"name": name, "args": args}} for name, args in CALLS[agent]]
        case["model"] = [*calls, "Done."]
    else:
        case["turns"].append({"input": "Ta.", "require_text": "Welcome.", "forbid_skill": "tidy"})
    Path("cases/dev/cases.yaml").write_text(json.dumps([case]))


def main(agent):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # brings it up
    server = serve(agent)
    url = f"http://127.0.0.1:{server.server_port}"
    for folder in ("cases/dev", "skills/tidy", "fixture"):
        Path(folder).mkdir(parents=True)
    Path("fixture/a.txt").write_text("a\n")
    Path("skills/tidy/SKILL.md").write_text("---\nname: tidy\ndescription: Tidies.\n---\nSweep.\n")
    Path("evalkit.toml").write_text(
        f'[adapters.it]\ntype = "cli"\nagent = "{agent}"\nskills = ["skills/tidy"]\n'
        f'model = "{MODELS.get(agent, "gpt-4.1")}"\n'
        f'tap = {{ openai = "{url}/v1", anthropic = "{url}", gemini = "{url}" }}\n'
    )
    for flags in (["--tape", "record"], ["--tape", "replay"], []):
        write_case(agent, is_scripted=not flags)
        print("==", *flags, flush=True)
        env = os.environ | (KEYS if "record" in flags else {})
        subprocess.run([sys.executable, "-m", "evalkit", "run", *flags], env=env, check=True)
        server.shutdown()
        server.server_close()


if __name__ == "__main__":
    main(sys.argv[1])
