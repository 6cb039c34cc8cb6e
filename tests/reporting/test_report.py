"""`evalkit report` as Markdown, CSV and JUnit, each read back by a parser of its format."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import junitparser
import pytest
from markdown_it import MarkdownIt

from tests.gate import shop
from tests.holdout.test_sealing import WORD, plant
from tests.support import Project

FORMATS = {"html": "html", "md": "md", "csv": "csv", "junit": "xml"}
NASTY = [
    "<img src=x onerror=alert(1)></details><!--",
    "[link](https://example.invalid) ![i](x) www.example.invalid @someone",
    "a | b \\| c ` d ``` **e** ~~f~~",
    "=HYPERLINK(1)",
    "+1",
    "@SUM(1)",
    '-2,"x"',
    "\x1b[2J\x00\x07\u202e]]> &amp; 远山",
    "[red]x[/red]\n# heading\n\n| a |\r=1",
]
# What the schema of Jenkins, the strictest in common use, allows each element.
JUNIT_ATTRIBUTES = {
    "testsuites": {"name", "time", "tests", "failures", "errors"},
    "testsuite": {"name", "time", "tests", "failures", "errors", "skipped"},
    "properties": set(),
    "property": {"name", "value"},
    "testcase": {"name", "classname", "time"},
    **{name: {"type", "message"} for name in ("failure", "error", "skipped")},
}
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202e]")


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def report(project, form, *args):
    result = project.cli("report", "--format", form, *args)
    assert result.code == 0, result
    return (project.root / f"reports/report.{FORMATS[form]}").read_bytes().decode("utf-8-sig")


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    cases = [
        {"id": text, "input": text, "tags": [text], "require_text": "absent"} for text in NASTY
    ]
    cases += [{"id": "0042", "input": "a", "require_text": "a", "skip": " ".join(NASTY[:3])}]
    cases += [{"id": "fine", "input": "a", "require_text": "a"}]
    cases += [{"id": "errs", "input": "a", "forbid_action": "PAY"}]
    skip = f"[gate.skip]\nmutation = {json.dumps(' '.join(NASTY[:3]))}"
    project = Project(tmp_path_factory.mktemp("nasty")).setup("[]", config=skip)
    project.write("cases/dev/cases.yaml", json.dumps(cases, ensure_ascii=False))
    project.shown = project.cli("run")
    assert project.shown.code == 1, project.shown
    assert project.cli("gate", "--only", "cases", "mutation").code == 1
    return project


@pytest.mark.slow
def test_the_terminal_shows_text_as_text(nasty):
    assert "[red]x[/red]" in nasty.shown.out and not CONTROLS.search(nasty.shown.text)


@pytest.mark.slow
def test_markdown_renders_no_tag_link_or_column_of_the_users(nasty):
    text = report(nasty, "md")
    page = Rendered(text)
    ours = {"h2", "h3", "p", "ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(page.tags) == ours and page.tags.count("h2") == 1 and not CONTROLS.search(text)
    # Each is shown whole as an id, as a case's reason to skip and as the gate's, in a table.
    assert all(page.text.replace("\u200b", "").count(each) >= 3 for each in NASTY[:3])
    assert not re.search(r"@\w|://|www\.", re.sub(r"(`+).*?\1", "", text.replace("\\`", "")))


def test_csv_reads_back_and_holds_no_formula(nasty):
    text = report(nasty, "csv")
    table = {row["id"]: row for row in rows(text)}
    assert len(table) == len(NASTY) + 3 and not CONTROLS.search(text)
    assert {"'=HYPERLINK(1)", '\'-2,"x"', *NASTY[:3]} <= set(table) and "远山" in text
    assert not any(re.match(r"\s*[=+@-]", cell) for row in table.values() for cell in row.values())
    assert [table[name]["verdict"] for name in ("0042", "fine", "errs")] == [
        "skip",
        "pass",
        "error",
    ]
    assert NASTY[0] in table["0042"]["message"] and "skipped.mutation" in table["fine"]["note"]


def test_junit_is_accepted(nasty):
    text = report(nasty, "junit")
    for element in ElementTree.fromstring(text.encode()).iter():
        assert set(element.attrib) <= JUNIT_ATTRIBUTES[element.tag]
    [suite] = junitparser.JUnitXml.fromstring(text.encode())
    stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped) == (12, 9, 1, 1)
    assert set(NASTY[:7]) <= {test.name for test in suite}
    assert NASTY[0] in {p.name: p.value for p in suite.properties()}["evalkit.skipped.mutation"]


def test_junit_shows_a_violation_in_a_passing_case_beside_other_failures(project):
    project.setup("""
        cases: [{input: rude, require_text: rude}, {input: a, require_text: b}]
        invariants: [{id: polite, forbid_text: rude, max_violation_rate: 0.1}]
    """).run()
    assert "invariant polite was violated" in report(project, "junit")


@pytest.mark.slow
def test_ten_thousand_failures_fit_a_comment(project):
    names = [f"{'长' * 100}{number}" for number in range(10_000)]
    project.setup("[]", adapter="[adapters.a]\ntype = 'replay'\npath = 'r.jsonl'")
    project.write("cases/a.json", json.dumps([{"id": n, "require_text": "b"} for n in names]))
    lines = (json.dumps({"case": name, "input": "a", "text": "远" * 300}) for name in names)
    project.write("r.jsonl", "\n".join(lines))
    project.cli("run")
    text = report(project, "md")
    assert len(text.encode()) < 65_536
    assert all(words in text for words in ("RED", "10,000 of 10,000", "and 9,985 more"))


@pytest.mark.slow
def test_a_comment_that_would_be_too_long_is_cut_between_blocks(project):
    check = "type = 'pattern'\nfiles = ['*.txt']\nregex = '远+'\n"
    shop.documents(project, "".join(f"[[gate.check]]\nname = 'c{n}'\n{check}" for n in range(30)))
    project.write(f"{'长' * 70}.txt", f"{'远' * 300}\n" * 20)
    assert shop.gate(project).code == 1
    text = report(project, "md")
    assert len(text.encode()) < 65_536 and "Cut to fit" in text and "| `c29` |" in text


@pytest.mark.slow
def test_results_older_than_the_project_are_marked_in_every_format(project):
    project.setup("- {input: a, require_text: a}", config='sources = ["agent.py"]').run()
    assert "GREEN" in report(project, "md") and project.cli("report", "--json").json["stale"] == {}
    shop.append(project, "agent.py", "# changed\n")
    assert all("the sources have changed since" in report(project, form) for form in FORMATS)
    project.write("cases/dev/cases.yaml", "not: [valid")
    text = report(project, "md")
    assert "GREEN" not in text and "do not load" in text


@pytest.mark.slow
def test_holdout_stays_sealed_after_a_revealed_run(project):
    plant(project).run("--split", "all")
    assert project.cli("report", "--reveal").code == 2
    project.cli("baseline")
    assert WORD in project.run("--split", "all", "--reveal").out
    for form in FORMATS:
        assert WORD not in report(project, form).lower(), form
    assert [row["split"] for row in rows(report(project, "csv"))].count("holdout") == 7
    assert f"fails-{WORD}" in report(project, "md", "--reveal")
    assert "revealed 2 times" in report(project, "md")


@pytest.mark.slow
def test_a_project_of_documents_has_a_report_but_no_table_of_cases(project):
    shop.documents(project)
    assert "nothing to report" in project.cli("report").err
    assert shop.gate(project).code == 0
    text = report(project, "md")
    assert "may be delivered" in text and text.count("no mutation here") == 1
    assert "Citations" in text and "no mutation here" in report(project, "html")
    assert project.cli("report", "--format", "csv").code == 2
    shop.append(project, "NOTES.md", "More.\n")
    text = report(project, "md")
    assert "Out of date (gate)" in text and "Out of date (evidence)" in text


@pytest.mark.slow
def test_a_named_run_goes_to_a_named_file_or_to_stdout(project):
    project.setup("[{id: a, input: a, require_text: a}, {id: b, input: b, require_text: c}]")
    first = project.run().json["run"]
    project.run("a")
    assert project.cli("report", first, "-o", "out/table.csv").code == 0
    assert len(rows((project.root / "out/table.csv").read_text("utf-8-sig"))) == 2
    assert "Only some of the dev cases" in project.cli("report", "--format", "md", "-o", "-").out
    for words in (["absent"], ["-o", "out"], ["-o", "-", "--json"]):
        assert project.cli("report", *words).code == 2
