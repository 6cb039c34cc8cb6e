"""The example suite runs green from an installed copy, with the checkout out of reach."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import REPO, Project, needs

PIP = [sys.executable, "-m", "pip", "--quiet"]


def call(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(names, folder):
    folder.mkdir()
    for name in names:
        if (REPO / name).is_dir():
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPO / name, folder / name, ignore=ignored)
        else:
            shutil.copy(REPO / name, folder)
    return folder


@pytest.fixture(scope="module")
def package_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    ask = [*PIP, "download", "--no-deps", "--retries", "1", "--timeout", "15", "hatchling"]
    if subprocess.run(ask, cwd=folder, capture_output=True, timeout=120).returncode:
        pytest.skip("pip reaches no package index")


@pytest.fixture
def source(tmp_path, package_index):
    return copy(["evalkit", "pyproject.toml", "README.md"], tmp_path / "source")


def run_example(requirement, source):
    """Install the requirement alone, remove its source, and return the example's JSON."""
    folder = source.parent
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"
    call(*PIP, "--python", python, "install", "--no-compile", requirement, cwd=folder)
    shutil.rmtree(source)
    example = copy(["cases", "examples", "pyproject.toml"], folder / "example")
    return json.loads(call(folder / "venv/bin/evalkit", "run", "--json", cwd=example))


@pytest.mark.slow
def test_the_example_is_green_from_a_wheel(source):
    call(*PIP, "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    dev = run_example(wheel, source)["splits"]["dev"]
    assert dev["passed"] == dev["cases"] >= 40


@pytest.mark.slow
@needs("git")
def test_the_example_is_green_from_a_git_url(source):
    Project(source).commit()
    dev = run_example(f"git+{source.as_uri()}", source)["splits"]["dev"]
    assert dev["passed"] == dev["cases"] >= 40
