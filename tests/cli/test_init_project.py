"""What `init` makes of a project that exists: its sources, its citations and its workflow."""

import pytest
import yaml

from evalkit.scaffold.detection import sources_of
from evalkit.scaffold.files import WORKFLOW, workflow_for
from tests.support import ECHO, REPO, needs

SHOP = {
    "shop/core.py": "from . import rules\nopen(HERE / 'prompts' / 'system.md')\nopen('db.json')",
    "shop/rules.py": "LIMIT = 3",
    "shop/unused.py": "import os",
    "prompts/system.md": "Be kind.",
    "db.json": "{}",
}


@pytest.mark.parametrize(
    ("module", "body", "kept"),
    [
        ("talk", "return core.answer(text)", []),
        ("eval_adapter", "return core.answer(text) if text == '' else None", []),
        ("talk", "return 'no' if len(text) > 9 else core.answer(text)", ["talk.py"]),
        ("talk", "return core.answer('You are a kind clerk.', text)", ["talk.py"]),
    ],
)
def test_sources_are_the_code_and_prompts_behind_the_glue(project, module, body, kept):
    entry = {f"{module}.py": f"from shop import core\ndef reply(text):\n    {body}\n"}
    for name, text in (SHOP | entry).items():
        project.write(name, text)
    sources = sources_of(project.root, {"target": f"{module}:reply"})
    assert sources == ["prompts", "shop/core.py", "shop/rules.py", *kept]


@pytest.mark.slow
def test_evidence_is_skipped_only_until_a_document_cites_code(project):
    project.write("agent.py", ECHO)
    assert project.cli("init", "--python", "agent:reply").code == 0
    for verdict, code in (("skip", 3), ("fail", 1)):
        gate = project.cli("gate", "--only", "evidence", "--json")
        assert (gate.json["checks"][0]["verdict"], gate.code) == (verdict, code), gate
        project.write("README.md", "See `agent.py · def invented`.\n")
    (project.root / "evalkit.toml").unlink()
    (project.root / "cases/dev/first.yaml").unlink()
    assert project.cli("init", "--python", "agent:reply").code == 0
    assert "required" not in (project.root / "evalkit.toml").read_text()


@needs("git")
def test_a_workflow_is_written_in_a_repository_and_never_over_a_file(project):
    assert workflow_for(project.root) == {}
    project.git("init", "-q")
    example = (REPO / "examples/github-workflow.yml").read_text()
    assert workflow_for(project.root) == {WORKFLOW: example}
    made = project.cli("init", "my evals", "--python", "a:b")
    assert made.code == 0 and "EVALKIT_SOURCE" in made.out, made
    job = yaml.safe_load((project.root / WORKFLOW).read_text())["jobs"]["gate"]
    assert job["defaults"]["run"]["working-directory"] == "my evals"
    assert job["steps"][-1]["with"]["path"] == "my evals/reports/report.*"
    assert workflow_for(project.root) == {}
