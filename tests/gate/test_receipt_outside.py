"""The receipt covers what the agent loads from outside the root, and outlives a refusal."""

import shutil

import pytest

from evalkit.gate.receipt import Content
from evalkit.suite.config import load_project
from tests.gate.shop import gate, verify
from tests.support import PYTHON_ADAPTER, Project

CASE = "{id: a, input: hi, require_text: hi}"
WAYS = {
    "path": {"adapter": f'{PYTHON_ADAPTER}path = "../libs"'},
    "parent": {"adapter": f'{PYTHON_ADAPTER}path = [".."]'},
    "variable": {"adapter": PYTHON_ADAPTER + 'path = ["${LIBS}"]'},
    "sources": {"config": 'sources = ["../libs/**/*.txt"]'},
    "script": {"adapter": '[adapters.a]\ntype = "command"\nrun = ["sh", "../libs/deep/a.txt"]'},
    "link": {},
    "link to a link": {},
}


def content(project):
    return Content(load_project(project.root)).hash


@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no git"])
@pytest.mark.parametrize("way", WAYS)
def test_an_edit_outside_the_root_changes_the_content(tmp_path, monkeypatch, way, in_git):
    monkeypatch.setenv("LIBS", "../libs")
    repo = Project(tmp_path / "repo")
    app = Project(repo.root / "app").setup(CASE, **WAYS[way])
    repo.write("libs/deep/a.txt", "good")
    if way == "link":
        (app.root / "shared").symlink_to("../libs")
    elif way == "link to a link":
        repo.write("between/a.py", "").with_name("on").symlink_to("../libs")
        (app.root / "shared").symlink_to("../between")
    if in_git:
        repo.commit()
    before = content(app)
    for name in ("libs/__pycache__/a.pyc", "app/reports/a.html"):
        repo.write(name, "")
    if way != "parent":
        repo.write("other/a.py", "")
    shutil.copytree(repo.root, tmp_path / "moved", symlinks=True)
    assert content(app) == before == content(Project(tmp_path / "moved/app"))
    repo.write("libs/deep/a.txt", "evil")
    assert content(app) != before


def test_links_to_dependencies_or_within_the_root_add_nothing(project, tmp_path):
    project.setup(CASE).write("lib/a.py", "")
    before = content(project)
    Project(tmp_path / "venv").write("pyvenv.cfg", "")
    (project.root / ".venv").symlink_to(tmp_path / "venv")
    (project.root / "alias").symlink_to("lib")
    assert content(project) == before


@pytest.mark.slow
def test_a_refused_gate_leaves_the_receipt(shop):
    receipt = shop.root / "reports/gate.json"
    before = receipt.read_bytes()
    for words in (["--only", "csaes"], ["--adapter", "absent"]):
        assert shop.cli("gate", *words).code == 2
        assert receipt.read_bytes() == before, words
    broken = shop.write("cases/dev/broken.yaml", "{inptu: hi}")
    assert gate(shop).code == 2
    broken.unlink()
    assert verify(shop).code == 0
