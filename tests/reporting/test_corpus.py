"""`evalkit run --corpus`"""

import json

import pytest
from markdown_it import MarkdownIt

from tests.support import PYTHON_ADAPTER, Project

AGENT = """
import os, random, time

def reply(text, conversation):
    time.sleep(random.Random(text).random() / 50)
    brief = f"Work in {os.getcwd()}/src as {conversation.id}, with {os.environ['SHOP_KEY']}."
    return {"text": "ok", "prompts": [{"text": brief, "to": "builder", "kind": "system"}, text]}
"""
MARKUP = "```\n# 标题\n<script>"
CASES = [
    {"id": "b", "k": 3, "turns": [{"input": "one"}, {"input": MARKUP}], "require_text": "ok"},
    {"id": "a", "input": "fails", "require_text": "never"},
    {"id": "h", "split": "holdout", "input": "sealed words", "require_text": "ok"},
]


def corpus(project, cases, *flags):
    project.setup(json.dumps(cases), AGENT, adapter=PYTHON_ADAPTER + 'error_when = "${SHOP_KEY}"')
    result = project.run("--corpus", "out/prompts", *flags, env={"SHOP_KEY": "hunter2222"})
    assert result.code == 1, result
    return {path.name: path.read_text() for path in (project.root / "out/prompts").iterdir()}


@pytest.mark.slow
def test_it_is_the_same_across_runs_roots_and_orders_and_holds_dev_only(project, tmp_path):
    files = corpus(project, CASES)
    elsewhere = Project(tmp_path / "别处 two")
    assert corpus(elsewhere, CASES[::-1], "--split", "all", "--reveal", "-j", 1) == files
    assert corpus(project, CASES, "--regrade") == files

    stored = json.loads(files["prompts.json"])
    brief = "Work in <project>/src as <conversation>, with ${SHOP_KEY}."
    texts = [brief, "fails", brief, "one", brief, MARKUP]
    assert (stored["format"], [prompt["text"] for prompt in stored["prompts"]]) == (1, texts)
    where = {"case": "b", "trial": 0, "turn": 2, "to": "builder", "kind": "system"}
    assert stored["prompts"][4] == {**where, "text": brief}
    blocks = MarkdownIt().parse(files["prompts.md"])
    assert [block.content[:-1] for block in blocks if block.type == "fence"] == texts


def test_a_trial_with_other_prompts_is_listed_too(project):
    agent = "n = iter('aab')\ndef reply(text): return {'text': text, 'prompts': [next(n)]}"
    project.setup("- {id: c, k: 3, input: x, require_text: x}", agent).run("--corpus", ".", "-j", 1)
    lines = (project.root / "prompts.md").read_text().splitlines()
    assert [x for x in lines if x.startswith("## ")] == [
        "## `c, turn 1`",
        "## `c, turn 1, trial 3`",
    ]


@pytest.mark.slow
def test_an_empty_or_unfinished_corpus_is_announced(project):
    project.setup("- {input: x, require_text: x}")
    assert "reported no `prompts`" in project.run("--corpus", "out").err
    stopped = project.run("--corpus", "partial", "--max-calls", 0)
    assert (stopped.code, (project.root / "partial").exists()) == (3, False)
    assert project.run("--corpus", "agent.py").code == 2


def test_temporary_paths_are_hidden_and_others_stay(project):
    project.setup("{input: hi, require_text: hi}")
    project.write(
        "agent.py",
        "import tempfile\n"
        "def reply(text):\n"
        "    with tempfile.TemporaryDirectory() as at:\n"
        "        return {'text': text, 'prompts': [f'Use {at}/a.md, {at}. Not src/tmp/b.']}\n",
    )
    assert project.run("--corpus", "out").code == 0
    assert "Use <tmp>/a.md, <tmp>. Not src/tmp/b." in (project.root / "out/prompts.md").read_text()
