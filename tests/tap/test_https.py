"""A tapped agent's requests to other hosts, all aimed at servers that these tests make."""

import json
import resource
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
import trustme

from evalkit.adapters.environment import TapSettings
from evalkit.tap.certificates import may_be_https
from evalkit.tap.routes import Routes, route_by_shape
from tests.model_servers import LocalServer
from tests.support import PYTHON_ADAPTER, require

AGENT = """
import asyncio, http.client, json, os, socket, ssl, subprocess, urllib.request
def output(*words):
    return subprocess.check_output(words, text=True)
def node(code):
    return output("node", "-e", code)
async def with_aiohttp(url):
    import aiohttp
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()
def pinned(url, roots):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(roots)
    return urllib.request.urlopen(url, context=context).read()
def tunnelled(port, sent):
    connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"][7:-1])
    connection.set_tunnel("127.0.0.1", port)
    connection.connect()
    connection.sock.sendall(sent)
    return connection.sock.recv(99)
def upgraded(port):
    connection = http.client.HTTPSConnection(os.environ["HTTPS_PROXY"][7:-1])
    connection.set_tunnel("127.0.0.1", port)
    connection.request("GET", "/", headers={"Upgrade": "websocket", "Connection": "Upgrade"})
    return connection.getresponse().read()
def reply(text):
    return str(eval(text))
"""
CALL = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
MESSAGE = {"role": "assistant", "content": "served", "tool_calls": [CALL]}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.dumps({"choices": [{"message": MESSAGE, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def shop(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = LocalServer(Shop)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url, server.roots = server.address.replace("http", "https"), tmp_path / "roots.pem"
    authority.cert_pem.write_to_path(server.roots)
    with server:
        yield server


def run(project, shop, cases, settings=""):
    listed = [{"id": name, "require_text": "served", **case} for name, case in cases.items()]
    project.setup(json.dumps(listed), AGENT, adapter=f"{PYTHON_ADAPTER}tap = true\n{settings}")
    return project.run(env={"SSL_CERT_FILE": str(shop.roots), "no_proxy": "127.0.0.1"})


@pytest.mark.slow
def test_each_client_is_read_and_other_protocols_pass(project, shop):
    require("node")
    require("curl")
    url = f"{shop.url}/orders"
    fetch = "fetch('{}').then(r => r.text()).then(console.log)"
    get = f"require('https').get('{url}', r => r.pipe(process.stdout))"
    asked = json.dumps({"messages": [{"role": "user", "content": "hi"}]}).encode()
    azure = f"{shop.url}/openai/deployments/d/chat/completions?api-version=1"
    with LocalServer(Shop) as plain, socket.create_server(("127.0.0.1", 0)) as echo:

        def answer():
            with echo.accept()[0] as connection:
                connection.sendall(connection.recv(99))

        threading.Thread(target=answer, daemon=True).start()
        clients = {
            "urllib": f"urllib.request.urlopen('{url}').read()",
            "httpx": f"__import__('httpx2').get('{url}').text",
            "aiohttp": f"asyncio.run(with_aiohttp('{url}'))",
            "curl": f"output('curl', '-sS', '{url}')",
            "fetch": f"node({fetch.format(url)!r})",
            "https": f"node({get!r})",
        }
        cases = {
            name: {"input": code, "require_request": {"url": url}} for name, code in clients.items()
        }
        cases["plain"] = {
            "input": f"node({fetch.format(plain.address + '/a')!r})",
            "require_request": {"url": f"{plain.address}/a"},
        }
        cases["model"] = {
            "input": f"urllib.request.urlopen('{azure}', {asked!r}).read()",
            "require_action": "pay",
        }
        cases["echo"] = {"input": f"tunnelled({echo.getsockname()[1]}, b'served')"}
        cases["upgrade"] = {"input": f"upgraded({shop.server_port})"}
        cases["pinned"] = {"input": f"pinned('{url}', '{shop.roots}')"}
        result = run(project, shop, cases)
    assert result.verdicts == dict.fromkeys(cases, "pass") | {"pinned": "error"}, str(result.json)
    assert "certificate for 127.0.0.1" in str(result.json)
    assert "[adapters.local.sandbox]" in str(result.json)


@pytest.mark.slow
def test_a_listed_host_keeps_its_own_certificate(project, shop):
    cases = {"pinned": {"input": f"pinned('{shop.url}', '{shop.roots}')"}}
    hosts = f'sandbox = {{ hosts = ["127.0.0.1:{shop.server_port}"] }}'
    assert run(project, shop, cases, hosts).verdicts == {"pinned": "pass"}


@pytest.mark.parametrize(
    ("offered", "is_read"), [([], True), (["h2", "http/1.1"], True), (["h2"], False)]
)
def test_tls_that_rules_out_http_1_is_left_unread(offered, is_read):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.set_alpn_protocols(offered)
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.example").do_handshake()
    assert may_be_https(sent.read()) == is_read


@pytest.mark.parametrize(
    ("path", "keys", "provider"),
    [
        ("/openai/v1/chat/completions", ["model", "messages"], "openai"),
        ("/openai/responses", ["model", "input"], "openai"),
        ("/v1/messages", ["model", "messages"], "anthropic"),
        ("/v1/projects/p/publishers/google/models/m:streamGenerateContent", ["contents"], "gemini"),
        ("/channels/1/messages", ["messages"], None),
        ("/surveys/1/responses", ["input"], None),
    ],
)
def test_a_model_request_is_known_by_its_shape(path, keys, provider):
    body = json.dumps(dict.fromkeys(keys, "")).encode()
    route = route_by_shape(urlsplit(f"https://a.example{path}"), body)
    assert (route and (route.provider, route.address)) == (
        provider and (provider, "https://a.example")
    )


@pytest.mark.parametrize("name", ["GROQ_BASE_URL", "AZURE_OPENAI_ENDPOINT", "ACME_BASE_URL"])
def test_another_companys_variable_never_leads_to_openai(name):
    settings, held = TapSettings(env=[name], openai="http://o/v1"), {"ACME_API_KEY": "k"}
    assert Routes(settings, held).find(f"/{name}/v1/x")[0].upstream is None
    assert (
        Routes(settings, held | {name: "http://g/v1"}).find(f"/{name}/v1/x")[0].address
        == "http://g/v1"
    )


def test_azures_key_is_not_sent_to_openai():
    routes = Routes(TapSettings(), {"AZURE_OPENAI_API_KEY": "az"})
    assert routes.find("/OPENAI_API_BASE/v1/x", [("api-key", "az")])[0].upstream is None
    assert routes.find("/OPENAI_API_BASE/v1/x", [("authorization", "Bearer sk")])[0].upstream


def test_concurrency_is_lowered_to_fit_the_open_files():
    code = "from evalkit.runner.execute import _within_file_limit as fit; print(fit(200))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024)),
        capture_output=True,
        text=True,
    )
    assert done.stdout == "96\n"
    assert "lowered from 200 to 96" in done.stderr
