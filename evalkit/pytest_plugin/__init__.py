"""`pytest --evalkit`. Every pytest session loads this file, so it imports nothing until asked."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalkit")
    group.addoption("--evalkit", action="store_true", help="collect each dev case as a test")
    group.addoption("--evalkit-adapter", metavar="NAME", help="which configured adapter to use")
    modes = ("replay", "update", "record", "off")
    group.addoption("--evalkit-tape", choices=modes, help="replay or record the model")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("evalkit"):
        from evalkit.pytest_plugin.session import CaseSession

        config.addinivalue_line("markers", "evalkit: a case of the evalkit suite")
        config.pluginmanager.register(CaseSession(), "evalkit-session")
    elif config.getoption("evalkit_adapter"):
        raise pytest.UsageError("--evalkit-adapter needs --evalkit")
    elif config.getoption("evalkit_tape"):
        raise pytest.UsageError("--evalkit-tape needs --evalkit")
