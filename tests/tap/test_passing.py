"""What goes through the tap, seen from both ends of it."""

import gzip
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import tracemalloc
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, IncompleteRead, RemoteDisconnected
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from evalkit.adapters.base import Budget, Context, Conversation, Variant
from evalkit.adapters.environment import TappableSettings, TapSettings
from evalkit.core.errors import AgentError, NoAnswer
from evalkit.core.limits import MAX_REQUEST_BYTES
from evalkit.providers.transport import Transport
from evalkit.tap.proxy import Tap
from evalkit.tap.routes import VARIABLES, Routes
from evalkit.tapes.source import Source
from tests.model_servers import Say
from tests.support import require

ASKED = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}).encode()
CALLED = json.dumps(Say(calls=[("look", {})]).openai(1)).encode()
CHAT = "/chat/completions"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {"path": self.path, "headers": self.headers.items(), "body": self.body}
        self.server.seen.append(SimpleNamespace(**seen, peer=self.client_address))
        with suppress(ConnectionError):
            self.server.script(self)

    do_CONNECT = do_POST

    def reply(self, body, status=200, **headers):
        self.begin(status, **{"Content-Length": len(body)} | headers)
        self.wfile.write(body)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in (headers or {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *args):
        pass


@pytest.fixture
def stack(monkeypatch):
    for name in list(os.environ):
        if name in VARIABLES or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    def serve(script, tls=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.script, server.seen = script, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return serve


@pytest.fixture
def tapped(stack, tmp_path):
    """A trial under a tap, and an agent's connection to it."""

    def tapped(url, source=None, variable="OPENAI_BASE_URL"):
        def conversation():
            return Conversation("one", 0, None, None, Budget())

        settings = TappableSettings(tap=TapSettings(openai=url, anthropic=url, gemini=url))
        tap = Tap(settings, Context(Variant(str(tmp_path)), 5), conversation(), Source())
        stack.enter_context(closing(tap))
        listener = stack.enter_context(closing(tap.listen()))
        listener.conversation = "one"
        trial = tap.begin(conversation(), source or Source())
        base = urlsplit(tap.variables(listener.port)[variable])
        agent = stack.enter_context(closing(HTTPConnection(base.netloc, timeout=10)))

        def post(path=CHAT, body=ASKED, **headers):
            agent.request("POST", base.path + path, body, headers)
            return agent.getresponse()

        return SimpleNamespace(
            trial=trial, post=post, agent=agent, variables=tap.variables(listener.port)
        )

    return tapped


def recorded(real_data, folder):
    files = sorted((real_data / folder).rglob("*.json"))
    assert files
    return {file.stem: json.loads(file.read_text()) for file in files}


def pass_through(serve, tapped, exchanges):
    def script(handler):
        each = exchanges[len(server.seen) - 1]
        kind = each.get("content_type", "application/json")
        headers = {"Content_Type": kind, "Transfer_Encoding": "chunked"}
        handler.begin(each.get("status", 200), **headers)
        for start in range(0, len(body := reply_of(each)), 997):
            handler.chunk(body[start : start + 997])
        handler.chunk(b"")

    def reply_of(each):
        return (each["body"] if "body" in each else json.dumps(each["response"])).encode()

    server = serve(script)
    through = tapped(server.url)
    for each in exchanges:
        path, body = re.sub("^https://[^/]+", "", each["uri"]), json.dumps(each["request"]).encode()
        assert through.post(path, body).read() == reply_of(each)
        assert (server.seen[-1].path, server.seen[-1].body) == (path, body)
    return through.trial.take_turn()


def test_real_exchanges_pass_byte_for_byte_and_are_read(real_data, serve, tapped):
    seen = {
        name: pass_through(serve, tapped, exchanges)
        for folder in ("wire", "messages")
        for name, exchanges in recorded(real_data, folder).items()
    }
    call = {"name": "get_capital", "args": {"country": "UK"}, "status": "ok", "result": "London"}
    assert seen["chat-stream"]["actions"] == [call]
    assert list(seen["chat-stream"]["usage"].values()) == [131, 24, 155]
    names = [action["name"] for action in seen["gemini-stream"]["actions"]]
    assert names == ["get_capital", "get_temperature"]
    assert list(seen["gemini-stream"]["usage"].values()) == [195, 22, 217]
    assert [each["status"] for each in seen["chat-stream-with-error"]["actions"]] == ["error", "ok"]


def test_headers_pass_and_connections_are_kept(serve, tapped):
    server = serve(lambda handler: handler.reply(b"slow down", 429, Retry_After="7"))
    through = tapped(server.url + "/v1?api-version=1")
    for body in (ASKED, iter([ASKED[:9], ASKED[9:]])):  # the second is sent in chunks
        reply = through.post(body=body, Authorization="Bearer k")
        assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
        assert reply.read() == b"slow down"
    first, second = server.seen
    assert first == second
    assert (first.path, first.body) == (f"/v1{CHAT}?api-version=1", ASKED)
    assert dict(first.headers) == {
        "Host": urlsplit(server.url).netloc,
        "Accept-Encoding": "identity",
        "Authorization": "Bearer k",
        "Content-Length": str(len(ASKED)),
    }
    assert through.trial.conversation.calls == 2


def test_a_compressed_reply_passes_as_it_is_and_is_read(serve, tapped):
    packed = gzip.compress(CALLED)
    server = serve(lambda handler: handler.reply(packed, Content_Encoding="gzip"))
    through = tapped(server.url)
    assert through.post(**{"Accept-Encoding": "gzip, deflate, br, zstd"}).read() == packed
    assert dict(server.seen[0].headers)["Accept-Encoding"] == "gzip, deflate"
    assert through.trial.take_turn()["actions"][0]["name"] == "look"


def test_a_stream_arrives_as_it_is_sent(serve, tapped):
    arrived = threading.Event()

    def script(handler):
        handler.begin()
        handler.chunk(b"first")
        handler.chunk(b"second" if arrived.wait(5) else b"late")
        handler.chunk(b"")

    reply = tapped(serve(script).url).post("/audio/speech")
    assert reply.read(5) == b"first"
    arrived.set()
    assert reply.read() == b"second"


@pytest.mark.parametrize(
    ("headers", "error"),
    [(None, RemoteDisconnected), ({}, IncompleteRead), ({"Content_Length": 99}, IncompleteRead)],
)
def test_a_dropped_connection_is_dropped_for_the_agent(serve, tapped, headers, error):
    def script(handler):
        if headers is not None:
            handler.begin(**headers)
            handler.chunk(b"{")
        handler.close_connection = True

    through = tapped(serve(script).url)
    with pytest.raises(error):
        through.post().read()
    through.trial.finish(is_whole=False)
    assert "no whole reply from 127.0.0.1" in str(through.trial.with_trouble(AgentError("x")))


def test_a_hang_lasts_until_the_agent_gives_up_and_no_longer(serve, tapped):
    left = threading.Event()
    through = tapped(serve(lambda handler: (handler.rfile.read(1), left.set())).url)
    through.agent.timeout = 0.2
    with pytest.raises(TimeoutError):
        through.post()
    through.agent.close()
    assert through.trial.take_turn()["actions"] == []
    assert left.wait(5)


def test_a_refusal_is_not_tried_again_and_spoils_the_trial(serve, tapped):
    class Silent(Source):
        def answer(self, request, upstream):
            raise NoAnswer("not on tape")

    server = serve(None)
    through = tapped(server.url, Silent())
    reply = through.post()
    assert (reply.status, json.load(reply)["error"]["message"]) == (400, "evalkit: not on tape")
    with pytest.raises(AgentError, match="not on tape"):
        through.trial.take_turn()
    assert (server.seen, through.trial.conversation.calls) == ([], 0)


@pytest.mark.parametrize("form", ["stated", "chunked", "compressed"])
def test_a_body_past_the_limit_is_refused(serve, tapped, form):
    server, body = serve(None), bytes(MAX_REQUEST_BYTES + 1)
    through = tapped(server.url)
    if form == "compressed":
        reply = through.post(body=gzip.compress(body, 1), **{"Content-Encoding": "gzip"})
    else:
        reply = through.post(body=iter([body]) if form == "chunked" else body)
    assert (reply.status, server.seen) == (413, [])
    with pytest.raises(AgentError, match="limit of 64 MB"):
        through.trial.take_turn()


@pytest.mark.slow
@pytest.mark.parametrize("path", [CHAT, "/audio/speech"])
def test_memory_does_not_grow_with_a_stream(serve, tapped, path):
    event = {"choices": [{"index": 0, "delta": {"content": ""}}], "obfuscation": "x" * 60_000}
    piece = b"data: %s\n\n" % json.dumps(event).encode()

    def script(handler):
        handler.begin()
        for _ in range(700):
            handler.chunk(piece)
        handler.chunk(b"")

    through = tapped(serve(script).url)
    tracemalloc.start()
    try:
        reply = through.post(path)
        size = sum(map(len, iter(lambda: reply.read(2**16), b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 700 * len(piece)
    assert peak < size / 10


@pytest.fixture
def tls(tmp_path):
    require("openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*words.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


def tunnel(handler):
    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)

    with socket.create_connection(tuple(handler.path.split(":"))) as onward:
        handler.begin(Via="test")
        threading.Thread(target=pump, args=(onward, handler.connection), daemon=True).start()
        pump(handler.connection, onward)
    handler.close_connection = True


def test_https_is_verified_and_goes_through_the_user_s_proxy(serve, tapped, tls, monkeypatch):
    server, proxy = serve(lambda handler: handler.reply(CALLED), tls[0]), serve(tunnel)
    with pytest.raises(RemoteDisconnected):
        (distrusting := tapped(server.url)).post()
    assert "CERTIFICATE_VERIFY_FAILED" in str(distrusting.trial.with_trouble(AgentError("x")))
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:secret@"))
    assert tapped(server.url).post().read() == CALLED
    assert dict(proxy.seen[0].headers)["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert tapped(server.url).post().read() == CALLED
    assert (len(server.seen), len(proxy.seen)) == (2, 1)


def test_a_model_has_the_price_of_the_seller_that_is_upstream(serve, tapped, monkeypatch):
    model, usage = "openai/gpt-oss-120b", {"prompt_tokens": 1000, "completion_tokens": 1000}
    said = json.dumps(json.loads(CALLED) | {"model": model, "usage": usage}).encode()
    server = serve(lambda handler: handler.reply(said))
    # The seller's address is only named: the connection is to the local server.
    monkeypatch.setattr(Transport, "_connect", lambda *_: connected(server))
    costs = []
    for url in ("https://me:pw@api.groq.com/openai/v1", "https://openrouter.ai/api/v1"):
        through = tapped(url)
        assert through.post().read() == said
        through.trial.finish(is_whole=True)
        costs.append(through.trial.conversation.bill.cost)
    assert 0 not in costs and costs[0] != costs[1]


def connected(server):
    connection = HTTPConnection("127.0.0.1", server.server_port, timeout=10)
    connection.connect()
    return connection


def test_a_plain_proxy_serves_upstream_and_the_agent_is_spared_it(serve, tapped, monkeypatch):
    server, proxy = serve(None), serve(lambda handler: handler.reply(CALLED))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("NO_PROXY", "example.invalid")
    through = tapped(server.url)
    assert through.post().read() == CALLED
    assert proxy.seen[0].path == server.url + CHAT
    assert through.variables["no_proxy"] == "example.invalid,127.0.0.1"


@pytest.mark.parametrize(
    ("table", "held", "variable", "path", "expected"),
    [
        ({}, {}, "OPENAI_API_BASE", CHAT, f"https://api.openai.com/v1{CHAT}"),
        ({}, {"OPENAI_API_BASE": "http://a/v1/"}, "OPENAI_BASE_URL", CHAT, f"http://a/v1{CHAT}"),
        (
            {"openai": "http://b"},
            {"OPENAI_BASE_URL": "http://a"},
            "OPENAI_BASE_URL",
            "/x",
            "http://b/x",
        ),
        ({}, {}, "ANTHROPIC_BASE_URL", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ({}, {}, "ANTHROPIC_BASE_URL", "/messages", "https://api.anthropic.com/v1/messages"),
        ({"env": ["GROQ_URL"]}, {"GROQ_URL": "http://g/v1"}, "GROQ_URL", "/x", "http://g/v1/x"),
        ({"env": ["GROQ_URL"]}, {}, "GROQ_URL", "/x", None),
        ({"env": {"LLM": "anthropic"}}, {}, "LLM", "/v1/x", "https://api.anthropic.com/v1/x"),
    ],
)
def test_upstream_is_the_table_s_or_the_variable_s_or_the_provider(
    table, held, variable, path, expected
):
    routes = Routes(TapSettings(**table), held)
    route, rest = routes.find(urlsplit(routes.variables(1)[variable]).path + path)
    url = route.upstream
    assert (url and f"{url.scheme}://{url.netloc}{route.target(rest)}") == expected
