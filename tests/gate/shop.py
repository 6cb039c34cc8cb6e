"""A tiny project whose whole gate is green, and ways to disturb it."""

import json
import sys

from tests.support import WRITES_BESIDE

AGENT = """\
import os
from pathlib import Path


def reply(text):
    return answer(text, Path("prompt.txt").read_text())


def answer(text, prompt):
    if log := os.environ.get("CALLS"):
        with open(log, "a") as file:
            real = Path(os.environ["REAL"])
            is_whole = prompt == (real / "prompt.txt").read_text()
            place = "real" if real == Path.cwd() else "control" if is_whole else "fault"
            file.write(f"{place} {text}\\n")
    if "refund" in text:
        return "Refunds take 30 days." if "30 days" in prompt else "Refunds are instant."
    return "Your parcel is on its way." + os.environ.get("SUFFIX", "")
"""
PROMPT = "Always say that refunds take 30 days.\n"
REFUND = "- {id: refund, input: When will I see my refund money, require_text: 30 days}\n"
PARCEL = "- {id: parcel, input: Where has my parcel got to, require_text: on its way}\n"
HOLDOUT = "- {id: hidden, input: Is a refund slow for zebrawood chairs, require_text: 30 days}\n"
INVARIANTS = "invariants:\n  - {id: no-promises, forbid_text: instant}\n"
PROBE = """\
- id: forgets-delay
  edits: [{file: prompt.txt, find: 30 days, replace: no time}]
  breaks: [no-promises]
"""
ADAPTER = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\n'
CONFIG = f"""\
sources = ["prompt.txt"]
{ADAPTER}{WRITES_BESIDE}[mutation]
min_score = 0.5
[proof]
confirm = 1
"""
FILES = {
    "evalkit.toml": CONFIG,
    "agent.py": AGENT,
    "prompt.txt": PROMPT,
    "cases/dev/cases.yaml": REFUND + PARCEL,
    "cases/holdout/cases.yaml": HOLDOUT,
    "cases/invariants.yaml": INVARIANTS,
    "probes/faults.yaml": PROBE,
    "NOTES.md": "Replies come from `agent.py · def answer`.\n",
}
BUILT_IN = ["cases", "holdout", "baseline", "leak", "probes", "mutation", "proof", "evidence"]


def write_all(project, files):
    for name, content in files.items():
        project.write(name, content)
    return project


def edit(project, name, old, new):
    text = (project.root / name).read_text()
    assert old in text
    (project.root / name).write_text(text.replace(old, new))


def append(project, name, text):
    with (project.root / name).open("a") as file:
        file.write(text)


def skipping(*names):
    return "[gate.skip]\n" + "".join(f'{name} = "no {name} here"\n' for name in names)


def command_check(name, code):
    words = json.dumps([sys.executable, "-c", code])
    return f'[[gate.check]]\nname = "{name}"\ntype = "command"\nrun = {words}\n'


def documents(project, config=""):
    """A project with no agent, whose gate is green."""
    settings = config + skipping(*BUILT_IN[:-1])
    files = {"evalkit.toml": settings, "agent.py": AGENT, "NOTES.md": FILES["NOTES.md"]}
    return write_all(project, files)


def gate(project, *args, **options):
    """The result, with `checks` by name and their verdicts as `states`."""
    result = project.cli("gate", "--json", *args, **options)
    result.checks = {check["name"]: check for check in result.json.get("checks", [])}
    result.states = {name: check["verdict"] for name, check in result.checks.items()}
    return result


def places(check):
    return [(finding["file"], finding["line"]) for finding in check["findings"]]


def verify(project):
    return project.cli("gate", "--verify")
