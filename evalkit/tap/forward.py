"""The proxy: it hands a tapped agent's requests to the tap, and keeps to the sandbox's hosts."""

import copy
import itertools
import json
import os
import re
import select
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec.structs import replace

from evalkit.adapters.environment import STARTUP
from evalkit.core.errors import NoAnswer
from evalkit.providers.registry import SERVICES
from evalkit.providers.transport import (
    Cancellation,
    Headers,
    HttpRequest,
    HttpResponse,
    Transport,
    header,
    host_and_port,
    passed_on,
)
from evalkit.suite.files import is_installed
from evalkit.system import cleanup
from evalkit.system.processes import CommandResult, run_command
from evalkit.system.sandbox import Sandbox, is_listed, own_ports, plain_host, why_unavailable
from evalkit.tap import certificates
from evalkit.tap.routes import HOST, VARIABLES, route_by_shape
from evalkit.tap.server import AgentConnection, Listener, Refusal, TooLarge

if TYPE_CHECKING:
    from evalkit.tap.proxy import Tap

_REFUSED = "the sandbox refused "
_CONNECT_SECONDS = 20
_SILENT_SECONDS = 2
"""After this, a tunnel is taken to carry a protocol in which the server speaks first."""
_HTTP = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /")
_CHUNK_BYTES = 64 * 1024
_TELEMETRY_HOSTS = (
    "*.posthog.com",
    "*.sentry.io",
    "*.scarf.sh",
    "*.smith.langchain.com",
    "logfire*.pydantic.dev",
    "telemetry.crewai.com",
    "*api.agno.com",
    "api.segment.io",
)
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "npm_config_update_notifier": "false",
}
_OTHER_PROVIDERS = (
    "*.openai.azure.com",
    "*aiplatform.googleapis.com",
    "bedrock-runtime.*.amazonaws.com",
    "api.deepseek.com",
    "api.groq.com",
    "api.mistral.ai",
    "api.together.xyz",
    "api.x.ai",
    "openrouter.ai",
)
_turns = itertools.count()


def model_hosts(environment: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the known providers' hosts, and those in the base-URL variables."""
    urls = [each.url for each in SERVICES.values()] + [environment.get(n, "") for n in VARIABLES]
    found = (_address(url.strip()) for url in urls)
    return (*_OTHER_PROVIDERS, *(f"{each[0]}:{each[1]}" for each in found if each))


class Proxy:
    """The proxy of one started agent. A tapped agent reaches its `tap` on the same ports.

    `environment` is what the agent would have had without it. In a live run the proxy `is_open`:
    it refuses nothing, and `sandbox` only says which hosts are left unread.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        environment: Mapping[str, str],
        tap: "Tap | None" = None,
        *,
        is_open: bool = False,
    ) -> None:
        self._sandbox, self._tap, self.is_open = sandbox, tap, is_open
        self._environment = environment
        self._listeners: dict[int, Listener] = {}
        self._others_ports: set[int] = set()
        """The local ports on which a server that is not the agent's has answered."""
        self.table = sandbox.table
        self._transport = Transport(environment, _CONNECT_SECONDS)
        self._model_hosts = model_hosts(environment)
        self.with_live_model: set[str | None] = set()
        """The conversations that may reach the providers. None stands for what is no trial."""
        self._refused: dict[str | None, dict[str, None]] = {}

    def for_hooks(self) -> "Proxy | None":
        """Returns a proxy that refuses the same hosts, but shows the tap nothing."""
        untapped = copy.copy(self)
        untapped._tap = None
        return None if self.is_open else untapped

    def listen(self) -> Listener:
        if self.is_open:
            listener = Listener(self.serve)
            self._listeners[listener.port] = listener
            return listener
        ports = own_ports()
        for _ in ports:
            with suppress(OSError):
                return Listener(self.serve, ports[next(_turns) % len(ports)])
        raise NoAnswer(f"all {len(ports)} ports of the sandbox are in use; lower `concurrency`")

    def variables(self, port: int) -> dict[str, str]:
        url = f"http://{HOST}:{port}/"
        proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": "", "no_proxy": ""}
        proxies |= {name.upper(): value for name, value in proxies.items()}
        proxies |= {"EVALKIT_PROXY": url, "NODE_USE_ENV_PROXY": "1"}
        script = json.dumps(os.path.join(STARTUP, "proxy.cjs"), ensure_ascii=False)
        options = self._environment.get("NODE_OPTIONS", "")
        proxies["NODE_OPTIONS"] = f"--require {script} {options}".strip()
        if self._tap:
            proxies |= certificates.trust_variables(self._environment)
        return proxies if self.is_open else _NO_TELEMETRY | self._sandbox.variables() | proxies

    def refused(self, conversation: str | None) -> list[str]:
        """Lists what was refused in a conversation, or outside any, as on import."""
        return list(self._refused.get(None, {}) | self._refused.get(conversation, {}))

    def close(self) -> None:
        self._transport.close()

    def serve(self, listener: Listener, agent: AgentConnection) -> None:
        method, target, headers = agent.read_head()
        if method == "WRITE":  # from adapters/python/refusals.py
            path = unquote(target)
            advice = self._to_copy(path) or self._to_allow("paths", _existing(path))
            return agent.refuse(self._note(listener, f"a write to {path}; {advice}"), 403)
        if method == "CONNECT":
            target = f"//{target}"
        elif target.startswith("/"):
            target = agent.origin + target
        if not (address := _address(target)):
            if self._tap:
                return self._tap.answer(listener, agent, method, target, headers)
            return agent.refuse("this is a proxy, so a request must name its host")
        url = urlsplit(target)
        if self._tap and address[0] == HOST and self._is_own(address[1]):
            if method == "CONNECT":
                agent.read_body(headers)
                return agent.begin_again(agent.open_tunnel())
            return self._tap.answer(listener, agent, method, _path(url), headers)
        # refusals.py opens a tunnel in this name for a bare socket, which may speak anything.
        is_read = header(headers, "host") != "evalkit" and not header(headers, "upgrade")
        try:
            if self._tap and is_read and (agent.origin or not self._is_left_alone(*address)):
                if method == "CONNECT":
                    agent.read_body(headers)
                    return self._look_into(self._tap, listener, agent, *address)
                return self._hand_to(self._tap, listener, agent, method, url, headers)
            self._admit(listener, *address)
            self._note_unread(listener, *address)
        except Refusal as refusal:
            return agent.refuse(str(refusal), 403)
        return self._pass_on(agent, method, url, address, headers)

    def _note_unread(self, listener: Listener, host: str, port: int) -> None:
        is_telemetry = is_listed(host, port, (*self._sandbox.drop, *_TELEMETRY_HOSTS))
        if self._tap and not is_telemetry and not self._is_agents(host, port):
            self._tap.trial_on(listener).web.unread_hosts.add(plain_host(host))

    def _is_own(self, port: int) -> bool:
        if self.is_open:
            return port in self._listeners and not self._listeners[port].is_closed
        return port in own_ports()

    def _is_left_alone(self, host: str, port: int) -> bool:
        named = (*self._sandbox.hosts, *self._sandbox.drop, *_TELEMETRY_HOSTS)
        return is_listed(host, port, named) or self._is_agents(host, port)

    def _is_agents(self, host: str, port: int) -> bool:
        is_local = plain_host(host) == "localhost"
        return is_local and port not in self._others_ports and _is_agents_server(port)

    def _admit(self, listener: Listener, host: str, port: int) -> None:
        """Raises Refusal if the sandbox forbids this address."""
        whose, name = _whose(listener), _name(host, port)
        what = f"a connection to {name}; {self._to_allow('hosts', name)}"
        if (
            self.is_open
            or is_listed(host, port, self._sandbox.hosts)
            or (whose in self.with_live_model and is_listed(host, port, self._model_hosts))
            or self._is_agents(host, port)
        ):
            # An earlier attempt only waited for the agent's own server to start.
            self._refused.get(whose, {}).pop(_REFUSED + what, None)
        elif is_listed(host, port, (*self._sandbox.drop, *_TELEMETRY_HOSTS)):
            raise Refusal(f"the sandbox drops requests to {host}")
        else:
            raise Refusal(self._note(listener, what))

    def _look_into(
        self, tap: "Tap", listener: Listener, agent: AgentConnection, host: str, port: int
    ) -> None:
        """Grants a tunnel. HTTP and HTTPS in it are read, and anything else is passed on."""
        received = agent.open_tunnel()
        first = received or agent.peek(_SILENT_SECONDS)
        is_tls = not received and certificates.may_be_https(first)
        if not is_tls and not _HTTP.match(first):
            with suppress(NoAnswer):
                self._admit(listener, host, port)
                self._note_unread(listener, host, port)
                with self._tunnel(host, port) as upstream:
                    upstream.sendall(received)
                    _join(agent.socket, upstream)
            return
        scheme, usual_port = ("https", 443) if is_tls else ("http", 80)
        agent.origin = f"{scheme}://{host_and_port(host, port, usual_port)}"
        if is_tls:
            with (trial := tap.trial_on(listener)).handshake():
                try:
                    agent.start_tls(certificates.context_for(host))
                except ssl.SSLEOFError:  # it only gave up
                    return
                except (ssl.SSLError, ValueError):
                    advice = self._to_allow("hosts", _name(host, port), "leave it unread")
                    said = f"a client rejected the tap's certificate for {host}; {advice}"
                    trial.refuse(agent, NoAnswer(said), has_response=True)
                    return
        agent.begin_again(received)

    def _hand_to(
        self,
        tap: "Tap",
        listener: Listener,
        agent: AgentConnection,
        method: str,
        url: SplitResult,
        headers: Headers,
    ) -> None:
        """Lets the trial answer a request, as one to a model if it has that shape."""
        try:
            body = agent.read_body(headers)
        except TooLarge as error:
            return tap.trial_on(listener).refuse(agent, error)
        if method == "POST" and (route := route_by_shape(url, body)):
            request = HttpRequest(route.provider, method, _path(url), headers, body)
            return tap.trial_on(listener, asks_model=True).serve(agent, route, request)

        def send(request: HttpRequest) -> HttpResponse:
            address = _address(request.path)
            assert address
            self._admit(listener, *address)
            response = self._send(urlsplit(request.path), request)
            if self.is_open and plain_host(address[0]) == "localhost":
                self._others_ports.add(address[1])  # the search for its owner is slow
            return response

        request = HttpRequest("openai", method, url.geturl(), headers, body)
        return tap.trial_on(listener).serve_web(agent, request, send)

    def _send(self, url: SplitResult, request: HttpRequest) -> HttpResponse:
        server = url._replace(path="", query="")
        return self._transport.send(server, _path(url), request, Cancellation())

    def _tunnel(self, host: str, port: int) -> socket.socket:
        return self._transport.tunnel(host, port, is_direct=plain_host(host) == "localhost")

    def _to_allow(self, key: str, value: str, aim: str = "allow it") -> str:
        line = f"{key} = {json.dumps([value], ensure_ascii=False)}"
        return f"to {aim}, add {line} to [{self.table}]"

    def _to_copy(self, path: str) -> str:
        """Returns advice if the path is data of the project that the scratch copy links to."""
        home, root, original = self._sandbox.writable[0], Path(self._sandbox.root), Path(path)
        is_linked = original.is_relative_to(root) and os.path.realpath(home + path) == path
        if not is_linked or is_installed(original, root):
            return ""
        names = json.dumps([str(original.relative_to(root))], ensure_ascii=False)
        return f"the scratch copy only links to it, so set always_copy = {names}"

    def _note(self, listener: Listener, what: str) -> str:
        """Notes a refusal for the conversation on this port, and returns its message."""
        message = _REFUSED + what
        self._refused.setdefault(_whose(listener), {})[message] = None
        return message

    def _pass_on(
        self,
        agent: AgentConnection,
        method: str,
        url: SplitResult,
        address: tuple[str, int],
        headers: Headers,
    ) -> None:
        try:
            body = agent.read_body(headers)
            if method == "CONNECT":
                with self._tunnel(*address) as upstream:
                    upstream.sendall(agent.open_tunnel())
                    return _join(agent.socket, upstream)
            if header(headers, "upgrade"):
                return self._upgrade(agent, method, url, address, headers, body)
            response = self._send(url, HttpRequest("openai", method, _path(url), headers, body))
            with closing(response.chunks):
                agent.begin(response)
                for chunk in itertools.takewhile(lambda _: not agent.is_gone, response.chunks):
                    agent.write(chunk)
            return agent.end(b"")
        except NoAnswer as error:
            return agent.refuse(str(error))

    def _upgrade(
        self,
        agent: AgentConnection,
        method: str,
        url: SplitResult,
        address: tuple[str, int],
        headers: Headers,
        body: bytes,
    ) -> None:
        """Passes on a request to change protocol, as to a WebSocket, and all that follows it."""
        lines = [f"{method} {_path(url)} HTTP/1.1", "Connection: " + header(headers, "connection")]
        lines += [f"{name}: {value}" for name, value in passed_on(headers)]
        upstream = self._tunnel(*address)
        if url.scheme in ("https", "wss"):
            upstream = self._transport.tls().wrap_socket(upstream, server_hostname=address[0])
        with upstream:
            upstream.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + body)
            _join(agent.socket, upstream)


def run_sandboxed(
    command: Sequence[str],
    folder: Path,
    env: dict[str, str],
    seconds: float,
    sandbox: Sandbox | None,
) -> CommandResult:
    """Runs a command as `run_command` does, behind a proxy, and lists what was `refused`."""
    if sandbox is None:
        return run_command(command, folder, env, seconds)
    if cause := why_unavailable():
        message = f"{cause}; to run without one, set sandbox = false"
        return CommandResult(None, message, refused=(message,))
    held = os.environ | env
    path = os.pathsep.join(filter(None, [STARTUP, held.get("PYTHONPATH")]))
    with closing(Proxy(sandbox, held)) as proxy, closing(proxy.listen()) as listener:
        env = env | proxy.variables(listener.port) | {"PYTHONPATH": path}
        done = run_command(command, folder, env, seconds, sandbox)
        return replace(done, refused=tuple(proxy.refused(None)))


def _whose(listener: Listener) -> str | None:
    return None if listener.is_starting() else listener.conversation


def _name(host: str, port: int) -> str:
    """Returns an address as `hosts` would list it."""
    return host_and_port(host, port, 80, 443)


def _address(url: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname:
            return parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    return None


def _path(url: SplitResult) -> str:
    return (url.path or "/") + (f"?{url.query}" if url.query else "")


def _existing(path: str) -> str:
    """Returns the nearest folder that exists, since only such a one can be opened to writes."""
    return str(next((folder for folder in Path(path).parents if folder.is_dir()), path))


def _is_agents_server(port: int) -> bool:
    """Says whether a process that evalkit started, or one of its children, listens on the port."""
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            held = process.net_connections("tcp")
            if any(not each.raddr and each.laddr[1] == port for each in held):
                family = (process, *process.parents())
                started = itertools.takewhile(lambda each: each.pid != os.getpid(), family)
                return any(cleanup.MARK_VARIABLE in each.environ() for each in started)
    return False


def _join(one: socket.socket, other: socket.socket) -> None:
    """Copies bytes both ways, until both sides have ended."""
    ways = {one.fileno(): (one, other), other.fileno(): (other, one)}
    waiting = select.poll()
    for fd in ways:
        waiting.register(fd, select.POLLIN)
    while ways:
        for fd, _ in waiting.poll():
            source, sink = ways[fd]
            source.setblocking(False)  # what arrived may be TLS's own, with nothing to read
            try:
                chunk = source.recv(_CHUNK_BYTES)
            except ssl.SSLWantReadError:
                continue
            finally:
                source.setblocking(True)
            if chunk:
                sink.sendall(chunk)
            elif isinstance(sink, ssl.SSLSocket):  # it cannot be half closed
                return
            else:
                sink.shutdown(socket.SHUT_WR)
                waiting.unregister(fd)
                del ways[fd]
