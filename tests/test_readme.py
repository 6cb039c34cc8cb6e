import re

import pytest

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import environment, require_packages
from tests.support import REPO
from tests.walkthrough import follow


@pytest.mark.slow
def test_the_readmes_project_does_what_the_page_says(project, monkeypatch):
    require_packages("pydantic-ai-slim")
    answers = [
        ScriptedAnswer(calls=(ScriptedCall("refund", {"order": "A-1", "amount": 40}),)),
        ScriptedAnswer("Done."),
    ]
    with DeskServer(answer=lambda _: answers.pop(0)) as server:
        for name, value in environment(server.address).items():
            monkeypatch.setenv(name, value)
        ran = follow(REPO / "README.md", project)
    assert [command.split()[1] for command in ran] == ["run", "run", "probe"]
    assert len(server.asked) == 2


def test_the_readmes_findings_are_output_that_the_tutorial_checks():
    [shown] = re.findall(r"(?ms)^```text\n(.*?)^```", (REPO / "README.md").read_text())
    tutorial = (REPO / "docs/tutorial.md").read_text()
    checked = "".join(re.findall(r"(?ms)^```console(\n.*?)^```", tutorial))
    for line in shown.splitlines():
        assert (f"\n{line} " if line.startswith("$ ") else f"\n{line}\n") in checked


def test_every_link_in_the_manual_leads_somewhere():
    pages = [REPO / "README.md", *REPO.glob("docs/*.md"), *REPO.glob("examples/*/README.md")]
    links = [
        (page, *target.partition("#")[::2])
        for page in pages
        for target in re.findall(r"\]\(([^)\s:]+)\)", prose_of(page))
    ]
    assert len(links) > 100
    for page, path, section in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not section or section in sections_of(target), (page.name, path, section)
    assert {path for _, path, _ in links} >= {f"docs/{p.name}" for p in REPO.glob("docs/*.md")}


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```|``.*?``|`[^`\n]*\]\([^`\n]*`", "", page.read_text())


def sections_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
