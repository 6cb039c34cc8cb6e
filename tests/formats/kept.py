"""Keeps a tiny project with one of every stored file: `python -m tests.formats.kept`.

Run that once for each new format. The files of an earlier format are never written again, since
they stand for what users have on disk. Each name ends in `.kept`, so that git, linters and
`evalkit evidence` take none of them for their own.
"""

import tempfile
from pathlib import Path

from evalkit.core.formats import FORMAT
from tests.model_servers import ModelServer
from tests.support import PYTHON_ADAPTER, Project

HERE = Path(__file__).parent
SUFFIX = ".kept"
PART_OF_MUTATE = ("mutate", "--sample", 3)
FROM_CACHE = ("run", "fee", "--adapter", "model", "--cache")

_AGENT = """\
import rules


def reply(text):
    if "refund" in text:
        return {"text": f"Refunds take {rules.DAYS} days.", "actions": ["look"], "state": {"n": 1}}
    return {"text": f"Fee {rules.FEE}.", "actions": [], "state": {"n": 2}}
"""
_FILES = {
    "rules.py": "DAYS = 30\nFEE = 3\nSPARE = 7\nHOURS = 9\n",
    "cases/dev/cases.yaml": """
        - id: refund
          turns:
            - {input: When is my refund due, require_text: 30 days, action: look, state: {n: 1}}
        - {id: fee, input: 邮费是多少, require_text: Fee}
        - {id: later, input: Is there a shop, require_text: shop, skip: not built yet}
    """,
    "cases/holdout/cases.yaml": "{id: hidden, input: A zebrawood refund, require_text: days}\n",
    "cases/invariants.yaml": "invariants: [{id: no-long-wait, forbid_text: 31 days}]\n",
    "NOTES.md": "Replies come from `agent.py · def reply`, and the fee from `rules.py:2`.\n",
}


def unpack(folder, root):
    project = Project(root)
    for file in folder.rglob(f"*{SUFFIX}"):
        project.write(file.relative_to(folder).with_suffix(""), file.read_bytes())
    return project


def _use_every_command(project, model):
    def command(*words, code=0):
        result = project.cli(*words, "--json", env={"PYTHONDONTWRITEBYTECODE": "1"})
        assert result.code == code, result
        return result.json

    settings = f'adapter = "local"\nsources = ["rules.py"]\n{PYTHON_ADAPTER}{model.adapter()}'
    for name, content in {"evalkit.toml": settings, **_FILES}.items():
        project.write(name, content)
    project.write("agent.py", _AGENT.replace("Fee {rules.FEE}.", "Fee in 31 days."))
    command("fuzz", "--seed", 1, "--save", "cases/dev/found.yaml", code=1)
    project.write("agent.py", _AGENT)
    caught = next(each for each in command("mutate")["mutants"] if each["outcome"] == "caught")
    command("mutate", "--promote", caught["id"])
    command(*FROM_CACHE)
    for shard in ("1/2", "2/2"):
        command("run", "--shard", shard)
        project.cli("mutate", "--shard", shard, env={"PYTHONDONTWRITEBYTECODE": "1"})
    command("run", "--split", "all")
    command("baseline")
    command("ratchet", "--adopt")
    command(*PART_OF_MUTATE, "--max-calls", 15, code=3)
    command("gate")


def _keep(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as root, ModelServer(["Fee 5."]) as model:
        _use_every_command(Project(root), model)
        for file in filter(Path.is_file, Path(root).rglob("*")):
            Project(folder).write(f"{file.relative_to(root)}{SUFFIX}", file.read_bytes())


if __name__ == "__main__":
    _keep(HERE / f"format-{FORMAT}")
