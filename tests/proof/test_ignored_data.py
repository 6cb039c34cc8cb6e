"""What git ignores can be read in the copy, costs little there, and is safe from its writes."""

import os
import shutil
from contextlib import closing

import pytest

from evalkit.scratch import layout
from evalkit.scratch.copy import Scratch
from evalkit.suite.config import load_project
from evalkit.suite.files import MANY_FILES, PathPatterns, code_files
from tests.proof.test_probes import outcomes, probe, run_probes, write_probes
from tests.proof.test_scratch import CASE, RULE
from tests.support import PYTHON_ADAPTER, needs

pytestmark = needs("git")
ALWAYS_COPY = 'always_copy = ["data"]'


@pytest.fixture
def heavy(project):
    project.setup(CASE, RULE)
    project.write(".gitignore", "data/\nmodels/\nstate/\ndist/\n.env\nkept/*\n!.gitkeep\n")
    for name in (".env", "state/cache.json", "models/config.json", "kept/.gitkeep", "data/in/deep"):
        project.write(name, "old")
    crowd(project, "data/{}.txt")
    os.truncate(project.write("models/weights", "old"), 40 * 2**20)
    project.git("init", "-q")
    return project


def crowd(project, pattern):
    for number in range(MANY_FILES + 1):
        project.write(pattern.format(number), "old")


def copy_of(project, settings="", editable=()):
    project.write("evalkit.toml", f"{settings}\n{PYTHON_ADAPTER}")
    return closing(Scratch(load_project(project.root), editable))


def contents(root):
    found = {}
    for name in ("data", "models", "state"):
        for parent, _, files in os.walk(root / name, followlinks=True):
            for file in files:
                with open(f"{parent}/{file}", "rb") as stream:
                    found[os.path.relpath(stream.name, root)] = stream.read(9), stream.seek(0, 2)
    return found


def test_only_bulk_is_linked_and_all_can_be_read(heavy):
    crowd(heavy, "kept/{}.txt")
    crowd(heavy, "dist/{}.js")
    heavy.write("dist/0.js.map", "old")
    heavy.write("data/prepare.py", "")
    with copy_of(heavy) as scratch:
        linked = {path for path in scratch.root.rglob("*") if path.is_symlink()}
        assert linked == {scratch.root / name for name in ("data", "kept", "models/weights")}
        assert contents(scratch.root) == contents(heavy.root)
    code = {path.relative_to(heavy.root).parts[0] for path in code_files(load_project(heavy.root))}
    assert code == {"agent.py", "dist"}


def test_what_takes_faults_is_copied_and_what_is_excluded_is_absent(heavy):
    with copy_of(heavy, 'exclude = ["models/", "*.json", "deep"]', ["data/in/deep"]) as scratch:
        assert not (scratch.root / "models").exists()
        assert os.listdir(scratch.root / "state") == []
        with scratch.patched({"data/in/deep": b"new"}):
            assert (scratch.root / "data/in/deep").read_text() == "new"
            assert (heavy.root / "data/in/deep").read_text() == "old"


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("data", ["data", "a/data"]),
        ("/data", ["data"]),
        ("./data/", ["data"]),
        ("data/**", ["data"]),
        ("**/data", ["data", "a/data"]),
        ("a/**/*.bin", ["a/x.bin"]),
    ],
)
def test_patterns(tmp_path, pattern, matched):
    names = ["data", "a/data", "metadata", "a/x.bin"]
    assert [
        name for name in names if tmp_path / name in PathPatterns(tmp_path, [pattern])
    ] == matched


def test_an_unreadable_ignored_folder_stops_nothing(heavy, monkeypatch):
    def refusing(function):
        def call(path=".", *args, **options):
            if str(path) == str(heavy.root / "state"):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path, *args, **options)

        return call

    # Modes do not bind root, who runs the tests in many containers.
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(os, "listdir", refusing(os.listdir))
    monkeypatch.setattr(layout.os, "access", lambda path, mode: path != heavy.root / "state")
    with copy_of(heavy) as scratch:
        assert (scratch.root / "state").is_symlink()
    assert [*code_files(load_project(heavy.root))] == [heavy.root / "agent.py"]


def test_a_folder_swapped_for_a_link_is_restored_without_going_through_it(heavy):
    before = contents(heavy.root)
    with copy_of(heavy) as scratch:
        with scratch.patched({}):
            shutil.rmtree(scratch.root / "state")
            (scratch.root / "state").symlink_to(heavy.root / "state")
        assert not (scratch.root / "state").is_symlink()
        assert contents(scratch.root) == before == contents(heavy.root)


@pytest.mark.slow
@pytest.mark.parametrize(("config", "outcome"), [("", "crashed"), (ALWAYS_COPY, "caught")])
def test_a_write_to_linked_data_is_refused_until_it_is_copied(heavy, config, outcome):
    heavy.setup(CASE, RULE, config)
    fault = "open('data/1.txt', 'a').write('new')\n    return 'Refunded'\n    return"
    write_probes(heavy, probe("limit", "large", ("return", fault), file="agent.py"))
    before = contents(heavy.root)
    result = run_probes(heavy)
    assert outcomes(result) == {"limit": outcome}
    assert config or "always_copy" in result.json["probes"][0]["message"]
    assert contents(heavy.root) == before
