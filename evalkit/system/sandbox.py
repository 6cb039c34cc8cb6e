"""Starts processes in the operating system's sandbox: Landlock on Linux, Seatbelt on macOS.

The system filters by port only, so hosts are decided by the proxy in tap/forward.py. Run a whole
command through `run_sandboxed` there, which also lists what was refused.
"""

import functools
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from evalkit.system import cleanup

Host = Annotated[str, Meta(pattern=r"^([\w*.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?$")]

_DEVICES = ("null", "zero", "full", "tty", "ptmx", "pts", "shm", "nvidiactl", "nvidia0", "dri")
_PORTS_VARIABLE = "EVALKIT_SANDBOX_PORTS"
_PORT_COUNT, _FIRST_PORT = 512, 61000  # Linux hands out no port from here on by itself
_DNS = 53
_PROOF = """
import _socket, sys
try: open(sys.argv[1], "w"); print("a forbidden write got through")
except PermissionError: pass
if not _socket.socket().connect_ex(("127.0.0.1", int(sys.argv[2]))):
    print("a forbidden connection got through")
"""


class SandboxSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `sandbox` table. A setting of this type may also be true or false."""

    hosts: list[Host] = []
    paths: list[str] = []
    drop: list[Host] = []


class Sandbox(Struct, frozen=True):
    """What a process may write and reach. `table` is where the settings would widen that.

    One that is not `is_enforced` has only the proxy.
    """

    writable: tuple[str, ...]
    hosts: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    table: str = "sandbox"
    is_enforced: bool = True
    root: str = ""
    """The original project."""

    @classmethod
    def of(
        cls, setting: bool | SandboxSettings, root: Path | str, folder: Path | str, table: str
    ) -> Self | None:
        """Returns a sandbox that may write in `folder`, or None if the setting is false.

        The setting's `paths` start from `root`, the original project.
        """
        if setting is False:
            return None
        own = SandboxSettings() if setting is True else setting
        paths = [folder, *(Path(root, os.path.expanduser(path)) for path in own.paths)]
        writable = tuple(map(os.path.realpath, paths))
        return cls(writable, tuple(own.hosts), tuple(own.drop), table, root=str(root))

    @property
    def all_writable(self) -> list[str]:
        return [
            *self.writable,
            temporary_folder(),
            *_caches(),
            *(f"/dev/{name}" for name in _DEVICES),
        ]

    @property
    def ports(self) -> list[int]:
        """Returns the ports that are open without the proxy. Those of the web never are."""
        named = {int(port) for _, port in map(_split, self.hosts) if port}
        return [*own_ports(), *(port for port in named - {80, 443} if port < 2**16)]

    def variables(self) -> dict[str, str]:
        found = {"TMPDIR": temporary_folder(), _PORTS_VARIABLE: str(own_ports()[0])}
        if self.is_enforced:
            found["EVALKIT_WRITABLE"] = json.dumps(self.all_writable)
        return found


def is_listed(host: str, port: int, patterns: Iterable[str]) -> bool:
    """Says whether a pattern names this address. One without a port names every port."""
    return any(
        fnmatchcase(plain_host(host), plain_host(name)) and listed in ("", str(port))
        for name, listed in map(_split, patterns)
    )


def plain_host(host: str) -> str:
    host = host.lower().strip("[]").rstrip(".")
    return "localhost" if host in ("127.0.0.1", "::1", "0.0.0.0") else host


def _split(pattern: str) -> tuple[str, str]:
    name, _, port = pattern.rpartition(":")
    return (name, port) if name and port.isdigit() else (pattern, "")


@functools.cache
def own_ports() -> list[int]:
    """Returns free ports for evalkit's listeners, since a sandbox can open no further one later."""
    chosen = _FIRST_PORT + int.from_bytes(os.urandom(2)) % (2**16 - _FIRST_PORT - _PORT_COUNT)
    first, free = int(os.environ.get(_PORTS_VARIABLE, chosen)), []
    for port in range(first, min(first + _PORT_COUNT, 2**16)):
        with socket.socket() as trial, suppress(OSError):
            trial.bind(("127.0.0.1", port))
            free.append(port)
    return free


@functools.cache
def temporary_folder() -> str:
    return str(cleanup.new_folder())


def _caches() -> list[str]:
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    with suppress(OSError):
        os.mkdir(usual)
    found = map(os.path.realpath, (usual, *map(os.path.expanduser, ("~/.npm", "~/Library/Caches"))))
    return [cache for cache in found if not Path.cwd().is_relative_to(cache)]


@functools.cache
def why_unavailable() -> str:
    """Tries a forbidden write and a forbidden connection. It returns "" if both were stopped."""
    with (
        cleanup.temporary(cleanup.new_folder()) as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        targets = [str(folder / "forbidden"), str(listener.getsockname()[1])]
        command = [sys.executable, "-I", "-S", "-c", _PROOF, *targets]
        try:
            process = start(command, Sandbox(()), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except OSError as error:
            return f"this system has no sandbox: {error.strerror or error}"
        said = process.communicate()[0].decode(errors="replace").strip().replace("\n", ", and ")
    return said or (f"its test exited with {process.returncode}" if process.returncode else "")


def start(
    command: Sequence[str], sandbox: Sandbox | None, **options: Any
) -> "subprocess.Popen[bytes]":
    """Starts a process as `Popen` does, in the sandbox if there is one."""
    if sandbox is None or not sandbox.is_enforced:
        return subprocess.Popen(command, **options)
    paths, ports = sandbox.all_writable, sandbox.ports
    if sys.platform == "darwin":
        prefix = ["/usr/bin/sandbox-exec", "-p", _seatbelt_profile(paths, ports)]
        return subprocess.Popen([*prefix, *command], **options)

    def restricted() -> "subprocess.Popen[bytes]":
        _restrict_thread(paths, ports)
        return subprocess.Popen(command, **options)

    # Landlock binds one thread and all that it starts, so this thread is used only once.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(restricted).result()


def _restrict_thread(paths: list[str], ports: list[int]) -> None:
    import ctypes

    from landlock import FSAccess, plumbing

    # The library's structures end before the network's fields, so arrays stand in for them.
    def record(kind: Any, *fields: int) -> Any:
        return ctypes.cast((ctypes.c_uint64 * len(fields))(*fields), ctypes.POINTER(kind))

    def allow(rule_type: int, access: int, target: int) -> None:
        plumbing.get_add_rule()(
            rules, rule_type, record(plumbing.PathBeneathAttr, access, target), 0
        )

    if (version := plumbing.landlock_abi_version()) < 4:
        raise OSError("Landlock closes ports only from Linux 6.7 on")
    reach_socket = 1 << 16 if version >= 9 else 0
    tcp, udp = 1 << 1, 1 << 3 if version >= 10 else 0
    scopes = 0b11 if version >= 6 else 0  # abstract sockets, and signals to other processes
    reads = FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV
    writes = int(FSAccess.all() & ~reads) | reach_socket
    of_a_file = int(FSAccess.WRITE_FILE | FSAccess.TRUNCATE) | reach_socket
    handled = record(plumbing.RulesetAttr, writes, tcp | udp, scopes)
    rules = plumbing.get_create_ruleset()(handled, 24, 0)
    try:
        for path in filter(os.path.exists, paths):
            fd = os.open(path, os.O_PATH)
            try:
                allow(1, writes if os.path.isdir(path) else of_a_file, fd)
            finally:
                os.close(fd)
        for port in ports:
            allow(2, tcp | udp, port)
        if udp:
            allow(2, udp, _DNS)
        plumbing.get_prctl()(plumbing.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        plumbing.get_restrict_self()(rules, 0)
    finally:
        os.close(rules)


def _seatbelt_profile(paths: list[str], ports: list[int]) -> str:
    places = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in paths)
    reached = " ".join(f'(remote ip "*:{port}")' for port in ports)
    return (
        "(version 1) (allow default) (deny file-write*) (deny network-outbound)"
        f'(allow file-write* {places} (subpath "/dev/fd"))'
        f'(allow network-outbound {places} {reached} (literal "/private/var/run/mDNSResponder"))'
    )
