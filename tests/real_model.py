"""Starts llama.cpp with the very small model that `.ci/model-server install` fetched."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.support import REPO, wait_until


@contextmanager
def real_model(log):
    """Gives the server's address, which has no path. May skip."""
    folder = os.environ.get("EVALKIT_REAL_MODEL")
    if not folder:
        pytest.skip("EVALKIT_REAL_MODEL does not name a folder made by `.ci/model-server install`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [REPO / ".ci/model-server", "serve", Path(folder), str(port)]

    def is_ready():
        assert process.poll() is None, log.read_text()
        try:
            return httpx2.get(f"{address}/v1/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            wait_until(is_ready, 90)
            yield address
        finally:
            process.kill()
