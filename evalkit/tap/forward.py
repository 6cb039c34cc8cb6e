"""The sandbox's proxy: it passes on an agent's requests to allowed hosts, and notes the rest."""

import itertools
import json
import os
import select
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec.structs import replace

from evalkit.adapters.environment import STARTUP
from evalkit.core.errors import NoAnswer
from evalkit.providers.registry import SERVICES
from evalkit.providers.transport import Cancellation, Headers, HttpRequest, Transport
from evalkit.suite.files import is_installed
from evalkit.system import cleanup
from evalkit.system.processes import CommandResult, run_command
from evalkit.system.sandbox import Sandbox, is_listed, own_ports, plain_host, why_unavailable
from evalkit.tap.routes import HOST, VARIABLES
from evalkit.tap.server import AgentConnection, Listener

if TYPE_CHECKING:
    from evalkit.tap.proxy import Tap

_REFUSED = "the sandbox refused "
_CONNECT_SECONDS = 20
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

    `environment` is what the agent would have had without it.
    """

    def __init__(
        self, sandbox: Sandbox, environment: Mapping[str, str], tap: "Tap | None" = None
    ) -> None:
        self._sandbox, self._tap = sandbox, tap
        self.table = sandbox.table
        self._transport = Transport(environment, _CONNECT_SECONDS)
        self._model_hosts = model_hosts(environment)
        self.with_live_model: set[str | None] = set()
        """The conversations that may reach the providers. None stands for what is no trial."""
        self._refused: dict[str | None, dict[str, None]] = {}

    def listen(self) -> Listener:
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
        return _NO_TELEMETRY | self._sandbox.variables() | proxies

    def refused(self, conversation: str | None) -> list[str]:
        """Lists what was refused in a conversation, or outside any, as on import."""
        return list(self._refused.get(None, {}) | self._refused.get(conversation, {}))

    def close(self) -> None:
        self._transport.close()

    def serve(self, listener: Listener, agent: AgentConnection) -> None:
        method, target, headers = agent.read_head()
        whose = None if listener.is_starting() else listener.conversation
        if method == "WRITE":  # from adapters/python/refusals.py
            path = unquote(target)
            advice = self._to_copy(path) or self._to_allow("paths", _existing(path))
            return self._refuse(agent, whose, f"a write to {path}; {advice}")
        url = f"//{target}" if method == "CONNECT" else target
        if not (address := _address(url)):
            if self._tap:
                return self._tap.answer(listener, agent, method, target, headers)
            return agent.refuse("this is a proxy, so a request must name its host")
        host, port = address
        if self._tap and host == HOST and port in own_ports():
            if method == "CONNECT":
                agent.read_body(headers)
                return agent.begin_again(agent.open_tunnel())
            return self._tap.answer(listener, agent, method, _path(urlsplit(url)), headers)
        name = f"[{host}]" if ":" in host else host
        name = name if port in (80, 443) else f"{name}:{port}"
        what = f"a connection to {name}; {self._to_allow('hosts', name)}"
        if self._allows(host, port, whose):
            # An earlier attempt only waited for the agent's own server to start.
            self._refused.get(whose, {}).pop(_REFUSED + what, None)
            return self._pass_on(agent, method, urlsplit(url), address, headers)
        if is_listed(host, port, (*self._sandbox.drop, *_TELEMETRY_HOSTS)):
            return agent.refuse(f"the sandbox drops requests to {host}", 403)
        return self._refuse(agent, whose, what)

    def _allows(self, host: str, port: int, whose: str | None) -> bool:
        return (
            is_listed(host, port, self._sandbox.hosts)
            or (whose in self.with_live_model and is_listed(host, port, self._model_hosts))
            or (plain_host(host) == "localhost" and _is_agents_server(port))
        )

    def _to_allow(self, key: str, value: str) -> str:
        line = f"{key} = {json.dumps([value], ensure_ascii=False)}"
        return f"to allow it, add {line} to [{self.table}]"

    def _to_copy(self, path: str) -> str:
        """Returns advice if the path is data of the project that the scratch copy links to."""
        home, root, original = self._sandbox.writable[0], Path(self._sandbox.root), Path(path)
        is_linked = original.is_relative_to(root) and os.path.realpath(home + path) == path
        if not is_linked or is_installed(original, root):
            return ""
        names = json.dumps([str(original.relative_to(root))], ensure_ascii=False)
        return f"the scratch copy only links to it, so set always_copy = {names}"

    def _refuse(self, agent: AgentConnection, whose: str | None, what: str) -> None:
        message = _REFUSED + what
        self._refused.setdefault(whose, {})[message] = None
        agent.refuse(message, 403)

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
                is_local = plain_host(address[0]) == "localhost"
                with self._transport.tunnel(*address, is_direct=is_local) as upstream:
                    upstream.sendall(agent.open_tunnel())
                    return _join(agent.socket, upstream)
            request = HttpRequest("openai", method, _path(url), headers, body)
            server = url._replace(path="", query="")
            response = self._transport.send(server, request.path, request, Cancellation())
            with closing(response.chunks):
                agent.begin(response)
                for chunk in itertools.takewhile(lambda _: not agent.is_gone, response.chunks):
                    agent.write(chunk)
            return agent.end(b"")
        except NoAnswer as error:
            return agent.refuse(str(error))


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
            if chunk := source.recv(_CHUNK_BYTES):
                sink.sendall(chunk)
            else:
                sink.shutdown(socket.SHUT_WR)
                waiting.unregister(fd)
                del ways[fd]
