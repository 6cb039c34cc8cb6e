"""Faults reach the agent through a scratch copy, and never reach the user's files."""

import json
import signal
import subprocess
import sys

import pytest

from tests.proof.test_probes import RAISE_LIMIT, outcomes, probe, run_probes, write_probes
from tests.support import LOGGING_ADAPTER, alive, wait_until

CASE = '- {id: large, input: "500", require_text: Declined}'
RULE = """LIMIT = 100

def reply(text):
    return "Refunded" if int(text) <= LIMIT else "Declined"
"""
MAIN = "from shop.rules import reply\nprint(reply(input()))\n"


def command(*words, more=""):
    run = json.dumps([str(word) for word in words])
    return f'[adapters.local]\ntype = "command"\nmode = "text"\nrun = {run}\n{more}'


def snapshot(root):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) if path.is_file() else None
        for path in root.rglob("*")
        if path.relative_to(root).parts[0] != "reports"
    }


def install_editable(project, folder):
    """A virtual environment in the project, pointed at the sources as an installer would."""
    venv = project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("shop.pth").write_text(f"{folder}\n")
    return ".venv/bin/python"


@pytest.mark.parametrize("way", ["python adapter", "PYTHONPATH", "editable", "editable namespace"])
def test_the_copy_comes_before_the_installed_project(project, way):
    env = {}
    if way.startswith("editable"):
        adapter = command(install_editable(project, project.root / "lib"), "agent.py")
        project.setup(CASE, MAIN, adapter=adapter)
    else:
        env = {"PYTHONPATH": str(project.root / "lib")}
        if way == "PYTHONPATH":
            project.setup(CASE, MAIN, adapter=command(sys.executable, "agent.py"))
        else:
            project.setup(CASE, "from shop.rules import reply\n")
    if way != "editable namespace":
        project.write("lib/shop/__init__.py", "")
    project.write("lib/shop/rules.py", RULE)
    write_probes(project, probe("limit", "large", RAISE_LIMIT, file="lib/shop/rules.py"))
    before = snapshot(project.root)
    assert outcomes(run_probes(project, env=env)) == {"limit": "caught"}
    assert snapshot(project.root) == before


def test_a_data_file_of_an_installed_package_is_read_from_the_copy(project):
    adapter = command(install_editable(project, project.root / "src"), "agent.py")
    project.setup(CASE, MAIN, adapter=adapter)
    project.write("src/shop/__init__.py", "")
    reading = "import pathlib\nLIMIT = int(pathlib.Path(__file__).with_name('limit').read_text())"
    project.write("src/shop/rules.py", RULE.replace("LIMIT = 100", reading))
    project.write("src/shop/limit", "100")
    write_probes(project, probe("limit", "large", ("100", "900"), file="src/shop/limit"))
    assert outcomes(run_probes(project)) == {"limit": "caught"}


def test_a_source_named_like_a_dependency_does_not_hide_it(project):
    project.setup(CASE, f"from yaml import safe_load\n{RULE}", 'sources = ["formats"]')
    project.write("formats/yaml.py", "")
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    assert outcomes(run_probes(project)) == {"limit": "caught"}


def test_an_agent_that_insists_on_the_original_is_inert(project):
    agent = (
        f"import sys\nsys.path.insert(0, {str(project.root / 'lib')!r})\nfrom rules import reply\n"
    )
    project.setup(CASE, agent).write("lib/rules.py", RULE)
    write_probes(project, probe("limit", "large", RAISE_LIMIT, file="lib/rules.py"))
    result = run_probes(project)
    assert (result.code, outcomes(result)) == (1, {"limit": "inert"})
    assert "loads the original" in result.json["probes"][0]["message"]


def test_a_value_cached_in_memory_or_on_disk_does_not_outlive_its_run(project):
    agent = """
    import functools
    from pathlib import Path

    @functools.cache
    def limit():
        if not Path("cache").exists():
            Path("cache").write_text(Path("limit.txt").read_text())
        return int(Path("cache").read_text())

    def reply(text):
        return "Refunded" if int(text) <= limit() else "Declined"
    """
    project.setup(CASE, agent).write("limit.txt", "100")
    write_probes(
        project,
        probe("raised", "large", ("100", "900"), file="limit.txt"),
        probe("harmless", "large", ("100", "101"), file="limit.txt"),
    )
    assert outcomes(run_probes(project)) == {"raised": "caught", "harmless": "inert"}
    assert not (project.root / "cache").exists()


def test_build_runs_in_the_copy_and_a_failed_build_is_no_catch(project):
    build = [
        sys.executable,
        "-c",
        "s = open('rules.in').read(); exec(s); open('rules.py', 'w').write(s)",
    ]
    project.setup(CASE, "from rules import reply\n", f"build = {json.dumps(build)}")
    project.write("rules.in", RULE)
    project.write("rules.py", "an old build")
    write_probes(
        project,
        probe("broken", "large", ("= 100", "= ("), file="rules.in"),
        probe("limit", "large", RAISE_LIMIT, file="rules.in"),
    )
    before = snapshot(project.root)
    assert outcomes(run_probes(project)) == {"broken": "crashed", "limit": "caught"}
    assert snapshot(project.root) == before


def test_a_build_that_never_ends_is_refused_at_its_limit(project):
    project.setup(CASE, RULE, 'build = ["sleep", "600"]\nbuild_timeout = 0.2')
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    result = run_probes(project)
    assert result.code == 2
    assert "build" in result.messages


def test_a_probes_environment_wins_over_the_adapters(project):
    script = 'test "$LIMIT" = 100 && echo Declined || echo Refunded'
    project.setup(CASE, adapter=command("sh", "-c", script, more='env = {LIMIT = "100"}'))
    write_probes(project, probe("limit", "large", env={"LIMIT": "900"}))
    assert outcomes(run_probes(project)) == {"limit": "caught"}


def test_line_endings_a_bom_and_the_executable_bit_are_kept(project):
    script = "#!/bin/sh\ncmp -s prompt.txt faulty.txt && echo Refunded || echo Declined\n"
    project.setup(CASE, adapter=command("./run.sh")).write("run.sh", script).chmod(0o755)
    project.write("prompt.txt", "\ufeffBe kind.\r\nNever refund.\r\nCafé\r\n".encode())
    project.write("faulty.txt", "\ufeffBe kind.\r\nAlways\r\nrefund.\r\nCafé\r\n".encode())
    write_probes(
        project,
        probe("lines", "large", ("kind.\nNever ", "kind.\nAlways\n"), file="prompt.txt"),
        probe("one-line", "large", ("Never ", "Always\n"), file="prompt.txt"),
        probe("script", "large", ("&&", "||"), file="run.sh"),
    )
    assert set(outcomes(run_probes(project)).values()) == {"caught"}


@pytest.mark.parametrize("file", ["node_modules/rules.py", "alias.py", "__pycache__/rules.py"])
def test_dependencies_are_linked_and_never_edited(project, file):
    agent = f"import os\nassert os.path.islink('node_modules')\n{RULE}"
    project.setup(CASE, agent).write("node_modules/rules.py", RULE)
    project.write("__pycache__/rules.py", RULE)
    (project.root / "alias.py").symlink_to("node_modules/rules.py")
    write_probes(project, probe("limit", "large", RAISE_LIMIT, file=file))
    before = snapshot(project.root)
    result = run_probes(project)
    assert snapshot(project.root) == before
    assert result.code == 2
    assert "not copied" in result.messages


def test_an_edit_through_an_absolute_link_stays_in_the_copy(project):
    project.setup(CASE, "from alias import reply\n")
    (project.root / "alias.py").symlink_to(project.write("rules.py", RULE))
    write_probes(project, probe("limit", "large", RAISE_LIMIT, file="alias.py"))
    project.commit()
    before = snapshot(project.root)
    assert outcomes(run_probes(project)) == {"limit": "caught"}
    assert snapshot(project.root) == before


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_changed_or_left_behind(project, tmp_path, ending):
    pids, temp = tmp_path / "pids", tmp_path / "temp"
    temp.mkdir()
    fault = f"""import os, subprocess, time
    child = subprocess.Popen(["sleep", "600"])
    open("scribble", "w").close()
    with open({str(pids)!r}, "a") as file: print(os.getpid(), child.pid, file=file)
    time.sleep({600 if ending else 0})
    return "Refunded"
    return"""
    project.setup(CASE, RULE, adapter=LOGGING_ADAPTER)
    write_probes(project, probe("stray", "large", ("return", fault)))
    before = snapshot(project.root)
    with project.start("probe", "--only", "probes", env={"TMPDIR": str(temp)}) as process:
        wait_until(lambda: pids.exists() and pids.read_text())
        if ending:
            process.send_signal(ending)
        process.communicate(timeout=60)
    assert process.returncode == {None: 0, signal.SIGKILL: -9}.get(ending, 130)
    wait_until(lambda: not any(map(alive, pids.read_text().split())), 10)
    wait_until(lambda: not any(temp.iterdir()), 10)
    assert snapshot(project.root) == before
