"""The code that runs is the code in this checkout, as it is now."""

import json
import os
import py_compile
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import evalkit
from tests.adapters.scenarios import command_adapter
from tests.support import PYTHON_ADAPTER, Project

pytestmark = pytest.mark.slow
CASE = "- {id: a, input: hi, require_text: new}\n"
AGENT = "import shop\ndef reply(text):\n    return shop.WORD\n"
PROGRAM = "import shop\nprint(shop.WORD)\n"
SERVER = """
    import http.server, shop, sys
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"text": "%s"}' % shop.WORD.encode())
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
STARTED = f"""
[adapters.local]
type = "http"
url = "http://127.0.0.1:{{{{port}}}}"
start = {json.dumps([sys.executable, "agent.py", "{{port}}"])}
"""
TEXT = 'mode = "text"'
WAYS = {
    "workers": (AGENT, PYTHON_ADAPTER, []),
    "in-process": (AGENT, PYTHON_ADAPTER, ["--in-process"]),
    "command": (PROGRAM, command_adapter(TEXT), []),
    "no environment": (PROGRAM, command_adapter(TEXT, [sys.executable, "-E", "agent.py"]), []),
    "server": (SERVER, STARTED, []),
}
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


def make_stale(file, mode="TIMESTAMP"):
    """The bytecode says "old" where the source says "new", with the same size and time."""
    new = file.read_text()
    file.write_text(new.replace("new", "old"))
    before = file.stat()
    bytecode = py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode[mode])
    file.write_text(new)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return Path(bytecode)


@pytest.mark.parametrize("way", WAYS)
def test_stale_bytecode_is_not_loaded(project, way):
    agent, adapter, flags = WAYS[way]
    project.setup(CASE, agent, adapter=adapter)
    make_stale(project.write("shop.py", "from words import A\nWORD = A and 'new'\n"))
    make_stale(project.write("words.py", "A = 'new'[0] == 'n'\n"), "UNCHECKED_HASH")
    assert project.run(*flags).verdicts == {"a": "pass"}


@pytest.mark.parametrize("way", ["workers", "command"])
def test_restored_bytecode_beside_the_project_is_replaced_and_packages_keep_theirs(
    project, tmp_path, way
):
    beside = Project(tmp_path / "libs")
    make_stale(beside.write("shop.py", "import third\nWORD = 'new' + third.WORD\n")).touch()
    make_stale(beside.write("site-packages/third.py", "WORD = 'new'[0]\n"))
    project.setup(CASE.replace("new", "newo"), WAYS[way][0], adapter=WAYS[way][1])
    path = f"{beside.root}:{beside.root / 'site-packages'}"
    assert project.run(env={"PYTHONPATH": path}).verdicts == {"a": "pass"}


def test_hooks_and_checks_are_not_stale_through_the_api(project):
    case = "- {id: a, input: hi, state: {word: new}, python: 'checks:is_new'}\n"
    project.setup(case, adapter=PYTHON_ADAPTER + 'observe = "hooks:observe"\n')
    make_stale(project.write("hooks.py", "def observe(_):\n    return {'word': 'new'}\n"))
    make_stale(project.write("checks.py", "def is_new(turn):\n    return 'n' in 'new'\n"))
    assert evalkit.run(project=project.root).ok


def test_a_program_keeps_its_own_sitecustomize(project):
    project.write("site/sitecustomize.py", "WORD = 'new'\n")
    program = "import sys\nprint(sys.modules['sitecustomize'].WORD, 'evalkit' in sys.modules)\n"
    project.setup(CASE.replace("new", "new False"), program, adapter=command_adapter(TEXT))
    assert project.run(env={"PYTHONPATH": "site"}).verdicts == {"a": "pass"}


def environment(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin/python", Path(sysconfig.get_path("purelib", "venv", {"base": folder}))


def two_checkouts(tmp_path, agent, adapter, second="second"):
    """A monorepo whose library says "old" in the first checkout, and "new" in a worktree."""
    first = Project(tmp_path / "first")
    Project(first.root / "app").setup(CASE, agent, adapter=adapter)
    first.write("libs/src/shop/__init__.py", "WORD = 'old'\n")
    first.commit()
    first.git("worktree", "add", "-q", "--detach", str(tmp_path / second))
    (tmp_path / second / "libs/src/shop/__init__.py").write_text("WORD = 'new'\n")
    return first.root / "libs/src", Project(tmp_path / second / "app")


@pytest.mark.parametrize("install", ["path file", "finder"])
@pytest.mark.parametrize(("way", "second"), [("workers", "first/.trees/b"), ("command", "second")])
def test_a_library_installed_from_another_worktree_comes_from_this_one(
    tmp_path, install, way, second
):
    python, site = environment(tmp_path / "env")
    adapter = PYTHON_ADAPTER + f'python = "{python}"\n'
    if way == "command":
        adapter = command_adapter(TEXT, [str(python), "agent.py"])
    installed, app = two_checkouts(tmp_path, WAYS[way][0], adapter, second)
    (site / "finder.py").write_text(FINDER.format(str(installed / "shop/__init__.py")))
    (site / "shop.pth").write_text("import finder" if install == "finder" else str(installed))
    assert app.run().verdicts == {"a": "pass"}


@pytest.mark.parametrize("flags", [[], ["--in-process"]])
def test_a_module_that_only_the_other_worktree_has_is_refused(tmp_path, flags):
    installed, app = two_checkouts(tmp_path, "import gone\n" + AGENT, PYTHON_ADAPTER)
    (installed / "gone.py").touch()
    result = app.run(*flags, env={"PYTHONPATH": str(installed)})
    assert result.code == 2 and str(installed / "gone.py") in result.messages


def test_a_callable_from_another_worktree_is_refused(tmp_path):
    installed, app = two_checkouts(tmp_path, AGENT, PYTHON_ADAPTER)
    script = [sys.executable, "-c", "import agent, evalkit; evalkit.run(agent.reply)"]
    env = app.environment({"PYTHONPATH": str(installed)})
    done = subprocess.run(script, cwd=app.root, env=env, capture_output=True, text=True)
    assert f"shop was loaded from another checkout, {installed}" in done.stderr


def test_another_project_of_the_same_repository_is_no_other_checkout(tmp_path):
    repository = Project(tmp_path / "repository")
    app, other = (Project(repository.root / name).setup(CASE, AGENT) for name in "ab")
    app.write("lib/shop.py", "WORD = 'old'\n")
    library = other.write("lib/shop.py", "WORD = 'new'\n").parent
    repository.commit()
    assert app.run(env={"PYTHONPATH": str(library)}).verdicts == {"a": "pass"}


def test_an_installed_copy_is_refused_once_it_differs_from_src(project, tmp_path):
    Project(tmp_path / "site-packages").write("shop/__init__.py", "WORD = 'new'\n")
    env = {"PYTHONPATH": str(tmp_path / "site-packages")}
    source = project.setup(CASE, AGENT).write("src/shop/__init__.py", "WORD = 'new'\n")
    assert project.run(env=env).code == 0
    source.write_text("WORD = 'newer'\n")
    result = project.run(env=env)
    assert result.code == 2 and f"differs from {source}" in result.messages
