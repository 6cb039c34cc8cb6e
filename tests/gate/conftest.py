import shutil

import pytest

from tests.gate.shop import FILES, gate, write_all
from tests.support import Project


@pytest.fixture(scope="package")
def delivered(tmp_path_factory):
    project = write_all(Project(tmp_path_factory.mktemp("delivered")), FILES)
    assert project.run("--split", "all").code == 0
    assert project.cli("baseline").code == 0
    result = gate(project)
    assert result.code == 0, result
    return project


@pytest.fixture
def shop(delivered, project):
    """A copy of the tiny project, with its baseline and a green receipt."""
    shutil.copytree(delivered.root, project.root, dirs_exist_ok=True)
    return project
