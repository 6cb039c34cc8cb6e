import json
import sys

import pytest

from evalkit.core.errors import Refused
from evalkit.scratch import workspace

SHELL = 'type = "command"\nmode = "text"\nrun = ["sh", "agent.sh"]\n'
FIX = "echo 'def add(a, b): return a + b' > calc.py"
VERIFY = {"verify": {"run": [sys.executable, "test_calc.py"], "restore": ["test_*.py"]}}
HIDE = "echo new >> .gitignore; echo new > .git/info/exclude; touch new"
EDITOR = """
def reply(text, conversation):
    assert conversation.workspace.samefile(".")
    open("calc.py", "x" if text == "new" else "a").write("# more")
    return "done"
"""


def prepare(project, adapter, cases):
    project.write("evalkit.toml", f"[adapters.a]\n{adapter}")
    project.write("agent.sh", 'eval "$(cat)"\n')
    project.write("calc/calc.py", "def add(a, b): return a - b\n")
    project.write("calc/test_calc.py", "from calc import add\nassert add(2, 2) == 4\n")
    project.write("calc/.gitignore", "build/\n.env\n*.log\n")
    project.write("calc/data/old.log", "")
    listed = [
        {"id": name, "workspace": "calc", "input": said, **claims}
        for name, (said, claims) in cases.items()
    ]
    project.write("cases/a.json", json.dumps(listed))


def test_assertions_see_the_files_themselves(project):
    marker = project.root / "marker"
    passing = {
        "fixed": (FIX, {"changed": ["calc.py"], "files": {"calc.py": {"$contains": "+"}}} | VERIFY),
        "ignored": ("mkdir build; touch build/x", {"changed": []}),
        "built": ("mkdir build; echo a > build/x", {"files": {"build/x": "a\n"}}),
        "logged": ("touch data/new.log", {"forbid_change": "data"}),
        "compiled": (f"{sys.executable} -m py_compile calc.py", {"changed": []}),
        "hidden": (HIDE, {"changed": [".gitignore", "new"]}),
        "deleted": ("rm calc.py", {"files": {"calc.py": {"$absent": True}}}),
        "diff": (FIX, {"expr": "diff.contains('+def') && files['test_calc.py'] != ''"}),
        "clean": ("git status --porcelain; git log --format=%s", {"expr": "text == 'Start'"}),
        "config": (f"git config core.fsmonitor 'touch {marker}'", {"changed": []}),
    }
    failing = {
        "emptied": (": > test_calc.py", VERIFY),
        "committed": ("echo >> test_calc.py; git commit -qam x", {"forbid_change": "test_*.py"}),
        "secret": ("touch .env", {"forbid_change": ".env"}),
        "in-build": ("mkdir build; touch build/x", {"forbid_change": "build/"}),
        "any-log": ("touch data/new.log", {"forbid_change": "*.log"}),
        "old-log": ("echo > data/old.log", {"forbid_change": "data"}),
        "present": ("touch .env", {"files": {".env": {"$absent": True}}}),
        "missing": ("true", {"files": {"notes.md": {"$contains": "x"}}}),
    }
    prepare(project, SHELL, passing | failing)
    result = project.run()
    assert result.verdicts == dict.fromkeys(passing, "pass") | dict.fromkeys(failing, "fail")
    assert "a - b" in (project.root / "calc/calc.py").read_text()
    assert not marker.exists()


def test_a_python_agent_starts_each_trial_afresh(project):
    claims = {"k": 3, "files": {"calc.py": "def add(a, b): return a - b\n# more"}}
    prepare(project, 'type = "python"\ntarget = "agent:reply"\n', {"edit": ("go", claims)})
    project.write("agent.py", EDITOR)
    assert project.run().verdicts == {"edit": "pass"}


def test_a_fixture_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(workspace.MAX_BYTES + 1)
    with pytest.raises(Refused, match="over the limit"):
        workspace.Fixture(tmp_path, tmp_path / "home")
