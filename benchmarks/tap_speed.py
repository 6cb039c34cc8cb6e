"""Times a request with and without the tap. Exits 1 on a missed target.

The agent does the timing. It asks a local server both ways in turn, so load falls on both.
"""

import json
import os
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import trustme
from timing import byte_compile, describe_machine, meets

CASES, MOST_MILLISECONDS = 300, 5
AGENT = """\
import json, os, ssl, time
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

URLS = [urlsplit(os.environ[name]) for name in ("DIRECT_URL", "OPENAI_BASE_URL")]
kept = [HTTPConnection(url.netloc) for url in URLS]


def timed(way, text, is_kept, stream):
    system = {"role": "system", "content": "Be brief. " * 400}
    messages = [system, {"role": "user", "content": text}]
    body = json.dumps({"model": "gpt-4o", "messages": messages, "stream": stream}).encode()
    started = time.perf_counter()
    connection = kept[way] if is_kept else HTTPConnection(URLS[way].netloc)
    connection.request("POST", URLS[way].path + "/chat/completions", body)
    assert b"word" in connection.getresponse().read()
    return 1000 * (time.perf_counter() - started)


TRUST = ssl.create_default_context()


def secure(way):
    if way == 0:
        return HTTPSConnection(os.environ["SECURE_HOST"], context=TRUST)
    connection = HTTPSConnection(urlsplit(os.environ["HTTPS_PROXY"]).netloc, context=TRUST)
    connection.set_tunnel(os.environ["SECURE_HOST"])
    return connection


kept_secure = [secure(0), secure(1)]


def timed_tool(way, is_kept):
    started = time.perf_counter()
    connection = kept_secure[way] if is_kept else secure(way)
    connection.request("POST", "/search", b'{"stream": false}')
    assert b"word" in connection.getresponse().read()
    return 1000 * (time.perf_counter() - started)


def reply(text):
    kinds = (True, False), (False, False), (True, True)
    row = [[timed(way, text, *kind) for way in (0, 1)] for kind in kinds]
    row += [[timed_tool(way, is_kept) for way in (0, 1)] for is_kept in (True, False)]
    with open("times.jsonl", "a") as times:
        print(row, file=times)
    return text
"""
KINDS = (
    "on a kept connection",
    "on a new connection",
    "streamed in 50 events",
    "of a tool, on a kept HTTPS connection",
    "of a tool, on a new HTTPS connection",
)
_USAGE = {"usage": {"prompt_tokens": 9, "completion_tokens": 50}, "model": "gpt-4o"}
_SAID = {"role": "assistant", "content": "word "}
WHOLE = json.dumps({"choices": [{"message": _SAID, "finish_reason": "stop"}], **_USAGE})
_EVENTS = [{"choices": [{"index": 0, "delta": _SAID}]}] * 49
_LAST = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], **_USAGE}
STREAM = "".join(f"data: {json.dumps(each)}\n\n" for each in [*_EVENTS, _LAST]) + "data: [DONE]\n\n"


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        is_stream = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["stream"]
        body = (STREAM if is_stream else WHOLE).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        pass


def serve_securely(server: ThreadingHTTPServer, roots: Path) -> None:
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(str(roots))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def measure(folder: Path, url: str) -> list[list[list[float]]]:
    adapter = f'type = "python"\ntarget = "agent:reply"\ntap = {{ openai = "{url}" }}\n'
    tool = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    serve_securely(tool, roots := folder / "roots.pem")
    os.environ.update(SSL_CERT_FILE=str(roots), SECURE_HOST=f"127.0.0.1:{tool.server_port}")
    (folder / "evalkit.toml").write_text(f"concurrency = 1\n[adapters.local]\n{adapter}")
    (folder / "agent.py").write_text(f"import os\nos.environ['DIRECT_URL'] = {url!r}\n{AGENT}")
    claim = {"expr": "usage.output_tokens == 150"}
    cases = [{"id": f"c{n}", "input": f"order {n}", **claim} for n in range(CASES)]
    (folder / "cases/dev").mkdir(parents=True)
    (folder / "cases/dev/cases.json").write_text(json.dumps(cases))
    words = [sys.executable, "-m", "evalkit", "run"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise SystemExit(f"the run did not do its work:\n{(done.stdout + done.stderr)[-2000:]}")
    return [json.loads(line) for line in (folder / "times.jsonl").read_text().splitlines()]


def main() -> int:
    print(describe_machine())
    byte_compile("evalkit")
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model, tempfile.TemporaryDirectory() as at:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        rows = measure(Path(at), f"http://127.0.0.1:{model.server_port}/v1")
        model.shutdown()
    results = []
    for kind, pairs in zip(KINDS, zip(*rows, strict=True), strict=True):
        direct, tapped = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"A request {kind}: {direct:.2f} ms direct, {tapped:.2f} ms through the tap")
        results.append(meets("milliseconds added", tapped - direct, MOST_MILLISECONDS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
