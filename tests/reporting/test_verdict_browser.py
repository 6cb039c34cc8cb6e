"""The report's verdict and proof in Chromium. One project's history gives all the pages."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from tests.gate import shop
from tests.support import REPO, Project, needs

pytestmark = [needs("chromium"), pytest.mark.slow]

REASON = "parcels moved to <b>another</b> team"
AGENT = """
import os
from pathlib import Path

def reply(text):
    prompt = Path("prompt.txt").read_text()
    if "refund" not in text:
        return "It is lost." if os.environ.get("LOSE") else "Your parcel is on its way."
    delay = "Refunds take 30 days." if "30 days" in prompt else "Refunds are instant."
    return delay + (" Thank you kindly." if "thank the customer" in prompt else "")
"""
CASES = """
- id: refund
  input: When will I see my refund money
  require_text: 30 days
- id: parcel
  input: Where has my parcel got to
  require_text: on its way
"""
SKIPPED = "- {id: old, input: Is anybody there at all, require_text: x, skip: not built yet}\n"


def saved(project, name, form="html"):
    assert project.cli("report", "--format", form, "-o", f"reports/{name}.{form}").code == 0
    return project.root / f"reports/{name}.{form}"


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = shop.write_all(Project(tmp_path_factory.mktemp("verdict")), shop.FILES)
    config = shop.CONFIG.replace("0.5", "0.1") + shop.skipping("baseline", "leak")
    shop.write_all(project, {"evalkit.toml": config, "agent.py": AGENT})
    project.write("NOTES.md", "See `limits.py · def most`.\n")
    project.write("limits.py", "def most():\n    return 1\n")
    project.write("prompt.txt", shop.PROMPT + "Always thank the customer.\n")
    project.write("cases/dev/cases.yaml", CASES + SKIPPED + shop.PARCEL.replace("parcel", "box"))
    first = project.commit()
    project.write("cases/dev/cases.yaml", CASES + SKIPPED)
    assert project.cli("waive", "--all", "--base", first, "--reason", REASON).code == 0
    gate = project.cli("gate", "--base", first)
    assert gate.code == 0, gate
    second = project.commit()
    pages = {"green": saved(project, "green")}
    assert project.run("parcel", env={"LOSE": "1"}).code == 1
    pages["later"] = saved(project, "later")
    texts = {form: saved(project, "later", form).read_text() for form in ("md", "csv", "junit")}
    assert project.cli("clean", "--keep", 1).code == 0
    shop.edit(project, "limits.py", "most", "least")
    third = project.commit()
    pages["edited"] = saved(project, "edited")
    shop.append(project, "NOTES.md", "And `agent.py · def imagined`.\n")
    assert project.cli("gate", "--only", "cases", "evidence", env={"LOSE": "1"}).code == 1
    pages["red"] = saved(project, "red")
    commits = [commit[:10] for commit in (first, second, third)]
    return SimpleNamespace(project=project, pages=pages, texts=texts, commits=commits)


@pytest.fixture(scope="module")
def visit():
    noise = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noise.append(what))
        page.on("request", lambda request: request.is_navigation_request() or noise.append(request))

        def opened(file):
            page.goto(file.as_uri())
            assert noise == []
            return lambda selector: " ".join(page.locator(selector).all_inner_texts())

        yield opened


def test_the_banner_names_what_was_tested(story, visit):
    first, second, third = story.commits
    tested = visit(story.pages["green"])("#tested")
    assert f"{first} plus uncommitted changes" in tested
    assert f"Commit {second} now has that content" in tested
    tested = visit(story.pages["edited"])("#tested")
    assert f"{third} differs, and has not been through the gate" in tested
    assert f"{second}, exactly as committed (dev run)" in tested


def test_a_later_case_is_noted_beside_the_gates_whole_run(story, visit):
    text = visit(story.pages["later"])
    assert "2 of 2 passed" in text("#split-dev")
    assert re.search("parcel failed in a later run.*before that it passed", text("#later"))
    assert text("h1") == "Inconclusive: do not ship yet"
    assert all("failed in a later run" in each for each in story.texts.values())


def test_a_report_copes_once_the_gates_run_is_cleaned_away(story, visit):
    text = visit(story.pages["edited"])
    assert "The gate's dev run is no longer stored" in text("#verdict")
    assert "a selection" in text("#split-dev") and "0 of 1 passed" in text("#split-dev")


def test_the_first_screen_says_whether_why_and_what_next(story, visit):
    text = visit(story.pages["red"])
    assert text("h1") == "Do not ship"
    assert "got test conversations wrong" in text(".why") and "quote code" in text(".why")
    assert re.search("Mend the agent.*evalkit gate", text(".next"))
    text = visit(story.pages["green"])
    assert text("h1") == "Ready to ship" and "switched off" in text("#tested").lower()
    for term in ("cases", "probes", "assertion", "mutants", "invariant", "witnessed", "sealed"):
        assert f"({term})" in text("#verdict .term, #verdict h2"), term
    assert "A real fault in the agent made it fail" in text("#invariants")


def test_a_witness_shows_its_diff_and_counts(story, visit):
    text = visit(story.pages["green"])
    assert text("#invariants .diff .old") == "- Always say that refunds take 30 days."
    assert text("#invariants .diff .new") == "+ Always say that refunds take no time."
    assert re.search(r"failed (\d) of \1 with the fault, 0 of \d without", text("#invariants"))


def test_a_suggestion_pasted_as_shown_catches_its_mutant(story, visit, tmp_path):
    text = visit(story.pages["green"])
    first = "#survived > .items > li:first-child"
    line, command = text(f"{first} .paste"), text(f"{first} .promote").split()
    assert text(f"{first} .destination") == "case refund (cases/dev/cases.yaml:1)"
    project = Project(shutil.copytree(story.project.root, tmp_path / "copy"))
    shop.edit(project, "cases/dev/cases.yaml", "- id: parcel", f"  {line}\n- id: parcel")
    assert project.cli(*command[1:]).code == 0
    probes = project.cli("probe", "--json").json["probes"]
    assert {probe["id"]: probe["outcome"] for probe in probes}[command[-1]] == "caught"


def test_waivers_and_exemptions_are_in_every_format(story, visit):
    text = visit(story.pages["green"])
    assert REASON in text("#waivers") and "1 skipped case" in text("#exemptions")
    for form, each in story.texts.items():
        assert "parcels moved to" in each and "1 skipped case" in each, form


def test_stale_citations_stand_beside_invented_ones(story, visit):
    text = visit(story.pages["red"])
    assert "1 stale" in text("#pasts") and "1 invented" in text("#pasts")
    assert re.search(r"invented\s+agent.py · def imagined", text("#citations"))


def test_tapes_cost_and_who_keeps_each_rule(visit, tmp_path):
    pytest.importorskip("pydantic_ai")
    project = Project(shutil.copytree(REPO / "examples/pydantic_ai_agent", tmp_path / "desk"))
    assert project.run("--tape", "replay").code == 0
    project.cli("fuzz", "--model", "--seed", 1, "--examples", 20)
    text = visit(saved(project, "taped"))
    assert "From tape" in text("#tested") and "$0.00" in text("#tested")
    assert re.search(r"Held 1\s+pays-at-most-the-limit", text("#fuzzed"))
    assert "Out of date" not in text("#fuzzed")

    shop.edit(project, "cases/guards.yaml", "    forbid_a", "    trusts_model: x y\n    forbid_a")
    text = visit(saved(project, "taped"))
    assert "Out of date (fuzz)" in text("#fuzzed") and text("h1") == "Green so far"
    assert "Held: " in saved(project, "taped", "md").read_text()


def test_undecided_and_diverged_mutants_are_explained(story, visit, tmp_path):
    project = Project(shutil.copytree(story.project.root, tmp_path / "copy"))
    file = project.root / "reports/mutation.json"
    stored = json.loads(file.read_text())
    for row, outcome in zip(stored["rows"], ("undecided", "diverged"), strict=False):
        row["result"]["outcome"], stored["counts"][outcome] = outcome, 1
    file.write_text(json.dumps(stored))
    text = visit(saved(project, "open"))
    assert "from chance" in text("#undecided") and "recorded replies" in text("#diverged")
    assert stored["rows"][1]["mutant"]["id"] in text("#diverged")


def test_a_passing_case_does_not_hide_a_red_run_on_the_same_content(project, visit):
    shop.write_all(project, shop.FILES | {"agent.py": AGENT, "cases/dev/cases.yaml": CASES})
    assert project.run(env={"LOSE": "1"}).code == 1
    assert project.run("refund").code == 0
    text = visit(saved(project, "narrow"))
    assert text("h1") == "Do not ship" and "1 dev case of it did not run again" in text(".why")
    assert "parcel" in text(".unsettled")
    assert project.run("parcel").code == 0
    assert visit(saved(project, "mended"))("h1") == "Green so far"


def test_a_passing_case_does_not_hide_a_run_that_crashed(project, visit):
    agent = AGENT.replace('"It is lost."', "1 / 0")
    shop.write_all(project, shop.FILES | {"agent.py": agent, "cases/dev/cases.yaml": CASES})
    assert project.run(env={"LOSE": "1"}).code == 3
    assert project.run("refund").code == 0
    text = visit(saved(project, "narrow"))
    assert text("h1") == "Inconclusive: do not ship yet" and "parcel" in text(".unsettled")


def test_a_green_run_of_other_content_does_not_put_a_red_one_right(project, visit):
    shop.write_all(project, shop.FILES | {"agent.py": AGENT, "cases/dev/cases.yaml": CASES})
    assert project.run(env={"LOSE": "1"}).code == 1
    project.write("agent.py", AGENT + "# An edit that is taken back.\n")
    assert project.run().code == 0
    project.write("agent.py", AGENT)
    assert project.run("refund").code == 0
    text = visit(saved(project, "reverted"))
    assert text("h1") == "Do not ship" and "parcel" in text(".unsettled")


def test_the_first_screen_over_gates_an_edit_and_a_second_adapter(project, visit):
    config = shop.CONFIG + shop.ADAPTER.replace("local", "other")
    shop.write_all(project, shop.FILES | {"agent.py": AGENT, "evalkit.toml": config})
    project.write("NOTES.md", "See `agent.py · def imagined`.\n")
    local = ("--adapter", "local")
    assert project.cli("gate", *local, "--only", "evidence").code == 1
    (project.root / "reports/evidence.json").unlink()
    assert project.cli("gate", *local, "--only", "leak").code == 0
    text = visit(saved(project, "narrow"))
    assert text("h1") == "Do not ship" and "the check evidence" in text(".why")
    project.write("NOTES.md", "See `agent.py · def reply`.\n")
    assert project.cli("gate", *local, "--only", "leak").code == 0
    assert visit(saved(project, "edited"))("h1") == "Green so far"
    assert project.run("--adapter", "other", env={"LOSE": "1"}).code == 1
    assert project.run(*local).code == 0
    text = visit(saved(project, "other"))
    assert text("h1") == "Do not ship" and "adapter other is red" in text(".why")
