import sys
import time
from functools import cache
from types import SimpleNamespace

import pytest

from tests.faults.kiosk import WORDS, Kiosk, ended, essence


@pytest.fixture(autouse=True)
def needs_linux():
    if sys.platform != "linux":
        pytest.skip("these tests look at processes through /proc")


@pytest.fixture
def kiosk(tmp_path):
    return Kiosk(tmp_path)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A command's result, and `steps`: the seconds before, between and after its agent's calls."""

    @cache
    def measure(command):
        kiosk = Kiosk(tmp_path_factory.mktemp(command))
        with kiosk.running(*WORDS[command], "--json", env={"PAUSE": "0.005"}) as process:
            steps, last = [], time.monotonic()
            while process.poll() is None or len(steps) <= kiosk.calls:
                kiosk.await_calls(len(steps) + 1, process)
                steps.append(time.monotonic() - last)
                last += steps[-1]
            result = ended(process)
        assert result.code == 0, result
        return SimpleNamespace(essence=essence(result), calls=kiosk.calls, steps=steps)

    return measure
