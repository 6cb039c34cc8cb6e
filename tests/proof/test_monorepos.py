"""Code outside the root takes faults in the copy, git works there, and the original is left be."""

import json
import os

import pytest

from evalkit.proof.mutants.find import find_mutants
from evalkit.scratch.copy import Scratch
from evalkit.suite.config import load_project
from tests.proof.test_probes import RAISE_LIMIT, outcomes, probe, run_probes, write_probes
from tests.proof.test_scratch import CASE, RULE, command
from tests.support import PYTHON_ADAPTER, Project, needs

pytestmark = [needs("git"), pytest.mark.slow]
IMPORT = "from rules import reply\n"


@pytest.fixture
def repo(tmp_path):
    repo = Project(tmp_path / "repo")
    repo.write("libs/rules.py", RULE)
    return repo


@pytest.fixture
def app(repo):
    return Project(repo.root / "apps/shop")


def snapshot(repo):
    """Git renews the time of an object that it would have written, even of a borrowed one."""
    return {
        file: (file.read_bytes(), "objects" in file.parts or file.stat().st_mtime_ns)
        for file in repo.root.rglob("*")
        if file.is_file() and "reports" not in file.parts
    }


@pytest.mark.parametrize("way", ["path", "absolute path", "PYTHONPATH", "folder link", "file link"])
def test_a_fault_outside_the_root_takes_effect(repo, app, way):
    env, file, libs = {}, "../../libs/rules.py", repo.root / "libs"
    if way.endswith("path"):
        folder = "../../libs" if way == "path" else libs
        app.setup(CASE, IMPORT, adapter=f'{PYTHON_ADAPTER}path = ["{folder}"]')
    elif way == "PYTHONPATH":
        app.setup(CASE, IMPORT, 'sources = ["../../libs/*.py"]')
        env = {"PYTHONPATH": str(libs)}
    elif way == "folder link":
        app.setup(CASE, "from shared.rules import reply\n")
        (app.root / "shared").symlink_to(libs)
        file = "shared/rules.py"
    else:
        app.setup(CASE, IMPORT)
        (app.root / "rules.py").symlink_to(file)
    write_probes(app, probe("limit", "large", RAISE_LIMIT, file=file))
    before = snapshot(repo)
    assert outcomes(run_probes(app, env=env)) == {"limit": "caught"}
    assert snapshot(repo) == before


@needs("node")
def test_a_workspace_package_is_loaded_from_the_copy(repo, app):
    repo.write("libs/index.js", "exports.LIMIT = 100")
    (repo.root / "node_modules/@shop").mkdir(parents=True)
    (repo.root / "node_modules/@shop/libs").symlink_to("../../libs")
    script = "console.log(require('@shop/libs').LIMIT < 500 ? 'Declined' : 'Refunded')"
    app.setup(CASE, config='sources = ["../../libs"]', adapter=command("node", "-e", script))
    write_probes(app, probe("limit", "large", ("100", "900"), file="../../libs/index.js"))
    assert outcomes(run_probes(app)) == {"limit": "caught"}


def test_outside_sources_are_mutated_and_promoted(repo, app):
    repo.write("libs/limits.py", "LIMIT = 100\n" + "".join(f"N{n} = {n}\n" for n in range(12)))
    repo.write("libs/rules.py", RULE.replace("LIMIT = 100", "from limits import LIMIT"))
    cases = '- {id: edge, input: "101", require_text: Declined}'
    app.setup(cases, IMPORT, 'sources = ["../../libs"]', f'{PYTHON_ADAPTER}path = "../../libs"')
    mutants = app.cli("mutate", "--json").json["mutants"]
    caught = [m for m in mutants if (m["file"], m["outcome"]) == ("../../libs/limits.py", "caught")]
    assert caught, mutants
    assert app.cli("mutate", "--promote", caught[0]["id"]).code == 0
    assert outcomes(run_probes(app)) == {caught[0]["id"]: "caught"}


def as_submodule(repo):
    Project(repo.root / "libs").commit()
    repo.git("init", "-q")
    repo.git("submodule", "add", "./libs", "libs")
    repo.git("submodule", "absorbgitdirs")


@pytest.mark.parametrize("is_submodule", [False, True])
def test_since_sees_the_changed_lines_outside_the_root(repo, app, is_submodule, monkeypatch):
    app.setup(CASE, IMPORT, 'sources = ["../../libs"]')
    if is_submodule:
        as_submodule(repo)
    repo.commit()
    repo.write("libs/rules.py", RULE.replace("100", "200"))
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, "elsewhere")
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u9")
    mutants = find_mutants(load_project(app.root), "HEAD")
    assert {(mutant.file, mutant.line) for mutant in mutants} == {("../../libs/rules.py", 1)}


@pytest.mark.parametrize("layout", ["checkout", "worktree", "submodule"])
def test_in_a_hook_the_copy_has_its_own_git_and_neighbours(repo, app, tmp_path, layout):
    agent = """
    import subprocess
    from pathlib import Path
    from rules import reply
    assert Path("../.env").read_text() == "KEY=1"
    assert "LIMIT" in subprocess.getoutput("git -C ../../libs show :./rules.py")
    assert subprocess.getoutput("git log --format=%s") == "snapshot"
    subprocess.run("git add -A; git tag -f mine", shell=True, check=True)
    Path("../../notes/log").write_text("scribble")
    """
    # A tag left by an earlier run would fail the build.
    build = json.dumps(["sh", "-c", "git -C ../../libs add -A && git tag built"])
    app.setup(CASE, agent, f"build = {build}", f'{PYTHON_ADAPTER}path = "../../libs"')
    write_probes(app, probe("limit", "large", RAISE_LIMIT, file="../../libs/rules.py"))
    repo.write("notes/log", "")
    repo.write(".gitignore", ".env\n__pycache__\n")
    if layout == "submodule":
        as_submodule(repo)
    repo.commit()
    checkout = repo
    if layout == "worktree":
        repo.git("worktree", "add", "-q", str(tmp_path / "second"))
        checkout = Project(tmp_path / "second")
    checkout.write("apps/.env", "KEY=1")
    folder = checkout.git("rev-parse", "--absolute-git-dir")
    hook = {"GIT_DIR": folder, "GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": "."}
    before = snapshot(repo), snapshot(checkout)
    result = run_probes(Project(checkout.root / "apps/shop"), env=hook)
    assert outcomes(result) == {"limit": "caught"}, result
    assert (snapshot(repo), snapshot(checkout)) == before


def test_large_neighbours_are_linked_and_links_survive_a_restore(repo, app):
    app.setup(CASE)
    with repo.write("data/large", "").open("wb") as stream:
        stream.truncate(2**30)
    (app.root / "data").symlink_to("../../data")
    (app.root / "up").symlink_to("..")
    (app.root / "loop").symlink_to("loop")
    repo.git("init", "-q")
    scratch = Scratch(load_project(app.root))
    try:
        with scratch.patched({}):
            (scratch.root / "../../data").unlink()
        assert (scratch.root / "data/large").resolve() == repo.root / "data/large"
        assert (scratch.root / "up/shop").resolve() == scratch.root
        assert not os.path.islink(scratch.root / "../../libs")
    finally:
        scratch.close()


def test_a_repository_that_git_calls_unsafe_is_named_as_such(repo, app):
    app.setup(CASE, RULE, 'sources = ["agent.py"]')
    repo.commit()
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    env["GIT_CONFIG_NOSYSTEM"] = "1"
    since = app.cli("mutate", "--since", "HEAD", "--json", env=env)
    assert since.code == 2 and "as unsafe" in since.messages and "safe.directory" in since.messages
    run = app.run(env=env)
    assert (run.code, run.err.count("as unsafe")) == (0, 1)
