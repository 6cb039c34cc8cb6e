"""Names what the sandbox refuses a Python process, since the system tells evalkit nothing.

It also leads plain connections through the proxy. It enforces nothing that matters: the system
does. It runs in the agent's own Python, so it needs only Python 3.8.
"""

from __future__ import annotations

import errno
import json
import os
import socket
import sys
from importlib.machinery import PathFinder
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each event, the places of the paths that it changes, and of the folders that they start from.
_EVENTS: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "os.truncate": [(0, None)],
    "sqlite3.connect": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}
_FOLLOW_LINKS = ("open", "os.truncate", "sqlite3.connect", "os.chmod", "os.chown")
_LOCAL = ("127.0.0.1", "::1", "localhost")
_connect, _look_up = socket.socket.connect, socket.getaddrinfo
_names: dict[str, str] = {}


def watch() -> None:
    """Leads aiohttp to the proxy if there is one, and begins to watch if there is a sandbox."""
    if "EVALKIT_PROXY" in os.environ:
        sys.meta_path.insert(0, _AiohttpFinder())
    if "EVALKIT_WRITABLE" not in os.environ:
        return
    allowed = (*json.loads(os.environ["EVALKIT_WRITABLE"]), "/proc", "/dev/fd")
    writable, proxy = tuple(f"{path}/" for path in allowed), os.environ["EVALKIT_PROXY"]

    def ask(through: socket.socket, method: str, target: str) -> None:
        _ask(through, os.environ.get("EVALKIT_PROXY", proxy), method, target)

    def check_write(event: str, args: Any) -> None:
        if event not in _EVENTS or (event == "open" and not args[2] & _WRITING):
            return
        for at, folder_at in _EVENTS[event]:
            path = _changed(event, args[at], args[folder_at] if folder_at else None)
            if path and not f"{path}/".startswith(writable):
                with socket.socket() as own:
                    ask(own, "WRITE", "".join(f"%{byte:02x}" for byte in os.fsencode(path)))

    def connect(self: socket.socket, address: Any) -> None:
        if self.family not in (socket.AF_INET, socket.AF_INET6) or self.type != socket.SOCK_STREAM:
            return _connect(self, address)
        try:
            if address[0] in _LOCAL:
                return _connect(self, address)
        except PermissionError:
            pass
        return ask(self, "CONNECT", _target(_names.get(address[0], address[0]), address[1]))

    def connect_ex(self: socket.socket, address: Any) -> int:
        try:
            connect(self, address)
        except OSError as error:
            return error.errno or errno.EAGAIN  # a time-out has no number
        return 0

    def look_up(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = host.decode() if isinstance(host, bytes) else host
        try:
            found = _look_up(host, port, *args, **options)
        except socket.gaierror:
            if name and str(port).isdigit() and int(port):  # it was about to connect
                with socket.socket() as own:
                    ask(own, "CONNECT", _target(name, port))
            raise
        _names.update(
            {str(each[4][0]): name for each in found if name and each[4][0] not in _LOCAL}
        )
        return found

    sys.addaudithook(check_write)
    socket.socket.connect = connect  # type: ignore[method-assign, assignment]
    socket.socket.connect_ex = connect_ex  # type: ignore[method-assign, assignment]
    socket.getaddrinfo = look_up


class _AiohttpFinder:
    """Makes the proxy aiohttp's default as it is imported, since it ignores HTTP_PROXY."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "aiohttp.client" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_lead(module: Any) -> None:
                load(module)
                _lead(module.ClientSession)

            spec.loader.exec_module = load_and_lead
        return spec


def _lead(session: Any) -> None:
    direct = session._request

    def request(self: Any, *args: Any, **options: Any) -> Any:
        is_local = hasattr(self.connector, "path")  # a Unix socket
        if not (is_local or options.get("proxy") or getattr(self, "_default_proxy", None)):
            options["proxy"] = os.environ.get("EVALKIT_PROXY")
        return direct(self, *args, **options)

    session._request = request


def _target(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _changed(event: str, name: Any, folder_fd: int | None) -> str | None:
    """Returns the real path that an operation would change, or None if it would change none."""
    if isinstance(name, int) or "__pycache__" in (path := os.fsdecode(name)):
        return None
    if path.endswith(".pyc") or ".pyc." in path:
        return None
    if folder_fd is not None and folder_fd >= 0:
        path = os.path.join(f"/proc/self/fd/{folder_fd}", path)
    exists = os.path.lexists(path)
    if event in ("os.mkdir", "sqlite3.connect") and exists:  # a database may only be read
        return None
    if event in ("os.remove", "os.rmdir") and not exists:
        return None
    folder, last = os.path.split(os.path.realpath(path) if event in _FOLLOW_LINKS else path)
    folder = os.path.realpath(folder)
    return os.path.normpath(os.path.join(folder, last)) if os.path.isdir(folder) else None


def _ask(through: socket.socket, proxy: str, method: str, target: str) -> None:
    """Connects a socket to the proxy and sends one request. It raises unless that is granted."""
    host = "::ffff:127.0.0.1" if through.family == socket.AF_INET6 else "127.0.0.1"
    limit, answer = through.gettimeout(), b""
    through.settimeout(None)
    try:
        _connect(through, (host, int(proxy.rstrip("/").rpartition(":")[2])))
        os.write(through.fileno(), f"{method} {target} HTTP/1.1\r\nHost: evalkit\r\n\r\n".encode())
        while not answer.endswith(b"\r\n\r\n") and (byte := os.read(through.fileno(), 1)):
            answer += byte
        if not answer:
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"cannot connect to {target}")
        if not answer.startswith(b"HTTP/1.1 200"):
            said = json.loads(os.read(through.fileno(), 65536))["error"]["message"]
            raise PermissionError(errno.EACCES, said)
    finally:
        through.settimeout(limit)
