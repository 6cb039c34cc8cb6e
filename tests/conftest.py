import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EVALKIT_REAL_DATA")
    if not folder:
        pytest.skip("EVALKIT_REAL_DATA does not name the folder of public recordings")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every outside part, so there a skip means that something went unchecked."""
    report = yield
    if report.skipped and os.environ.get("EVALKIT_NO_SKIPS"):
        report.outcome = "failed"
    return report
