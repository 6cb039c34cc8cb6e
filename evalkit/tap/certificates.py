"""The authority with which the proxy reads HTTPS. Its key never leaves this process's memory."""

import functools
import re
import ssl
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.providers.transport import TRUST_VARIABLES
from evalkit.system import cleanup

if TYPE_CHECKING:
    import trustme

_TLS_HANDSHAKE = b"\x16\x03"
_PROTOCOL_LIST = re.compile(rb"(?=\x00\x10\x00(.)\x00(.))", re.DOTALL)
_lock = threading.Lock()


def trust_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns variables with which clients trust the authority, besides what they did before."""
    roots = environment.get("SSL_CERT_FILE") or _system_roots()
    usual = {"NODE_EXTRA_CA_CERTS": ""}  # Node adds this file to its own roots
    with _lock:
        return {
            name: _bundle(environment.get(name) or usual.get(name, roots))
            for name in TRUST_VARIABLES
        }


def context_for(host: str) -> ssl.SSLContext:
    """Returns what the proxy needs to answer as this host."""
    with _lock:
        return _context_for(host)


def may_be_https(first_bytes: bytes) -> bool:
    """Says whether a client begins TLS, and does not rule out HTTP/1.1 as gRPC does."""
    if not first_bytes.startswith(_TLS_HANDSHAKE):
        return False
    for found in _PROTOCOL_LIST.finditer(first_bytes):
        if ord(found[1]) == ord(found[2]) + 2:
            return b"http/1." in first_bytes[found.end(2) :][: ord(found[2])]
    return True


@functools.cache
def _authority() -> "trustme.CA":
    import trustme

    return trustme.CA(organization_name="evalkit")


@functools.cache
def _context_for(host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    _authority().issue_cert(host).configure_cert(context)
    return context


@functools.cache
def _bundle(roots: str) -> str:
    """Writes a file with the authority's certificate and those in `roots`, and returns its path."""
    held = b""
    with suppress(OSError):
        held = Path(roots).read_bytes()
    with tempfile.NamedTemporaryFile(dir=_folder(), suffix=".pem", delete=False) as file:
        file.write(_authority().cert_pem.bytes() + held)
    return file.name


@functools.cache
def _folder() -> Path:
    return cleanup.new_folder()


def _system_roots() -> str:
    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()
