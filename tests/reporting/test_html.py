"""The HTML report as a file: what it holds, and what it must not."""

import json
import re

import pytest

from evalkit.commands.report import gather
from evalkit.reporting.html.cases import case_data, listing, pieces
from evalkit.suite.config import load_project

LONG_REPLIES = 'def reply(text):\n    return "退款 <b> " * 200 + text\n'


def report(project, *args):
    result = project.cli("report", "-o", "-", *args)
    assert result.code == 0, result
    return result.out


def data_in(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


@pytest.mark.parametrize(
    ("text", "length", "highlights", "expected"),
    [
        ("😀𠮷 REFUND!", 99, [("wanted", "refund")], ["😀𠮷 ", ("wanted", "REFUND"), "!"]),
        ("\x1b退 款", 99, [("banned", "退款")], ["\\x1b", ("banned", "退 款")]),
        ("abc", 99, [("wanted", "ab"), ("banned", "bc")], [("wanted", "ab"), ("banned", "c")]),
        ("a\r\nb\u202e", 99, [], ["a\nb\\u202e"]),
        ({"n": 2**70}, 99, [], ['{"n": 1180591620717411303424}']),
        ("abcdef", 4, [], ["abcd", ("cut", "2 characters left out")]),
        (
            "." * 5000 + "bad",
            9,
            [("banned", "bad")],
            [("cut", "4,997 characters left out"), "...", ("banned", "bad")],
        ),
    ],
)
def test_a_text_is_cut_at_its_matches(text, length, highlights, expected):
    assert pieces(text, length, highlights) == expected


@pytest.mark.slow
def test_ten_thousand_long_replies_fit_and_failures_keep_their_conversations(project):
    cases = [
        {"id": f"c{n}", "input": f"order {n}", "forbid_text": "order" if n >= 9900 else "never"}
        for n in range(10_000)
    ]
    project.setup("", LONG_REPLIES).write("cases/dev/cases.yaml", json.dumps(cases))
    assert project.cli("run").code == 1
    page = report(project)
    assert len(page.encode()) < 15_000_000
    data = data_in(page)
    assert len(data["rows"]) == 10_000
    assert [row["id"] for row in data["rows"][:100]] == [f"c{n}" for n in range(9900, 10_000)]
    replies = [each["trials"][0]["turns"][0]["reply"] for each in data["details"][:101]]
    assert all(reply[:2] == ["退款 <b> " * 200, ["banned", "order"]] for reply in replies[:100])
    assert replies[100][-1][0] == "cut"


def test_the_cases_fit_any_room_and_passes_give_way_first(project):
    cases = [{"id": f"c{n}", "input": "x" * 300, "require_text": "xy"[n % 2]} for n in range(40)]
    project.setup(json.dumps(cases)).run()
    dossier = gather(load_project(project.root), None)
    kept = []
    for room in (1000, 12_000, 45_000, 100_000):
        text = case_data(dossier, listing(dossier.results), room)
        assert len(text.encode()) < room + 50
        data = json.loads(text)
        assert data["total"] == 40
        assert {row["verdict"] for row in data["rows"][:20]} == {"fail"}
        kept.append(sum(map(bool, data["details"])))
    assert kept[0] == 0 < kept[1] < 20 < kept[2] < kept[3] == 40


@pytest.mark.slow
def test_holdout_is_sealed_even_after_a_revealed_run_until_the_report_reveals_it(project):
    project.setup("- {id: open, input: hello, require_text: hello}")
    hidden = "- {id: zq-id, tags: [zq-tag], input: zq-input, require_text: zq-wanted}"
    project.write("cases/holdout/cases.yaml", hidden)
    project.run("--split", "all", "--reveal")
    sealed = report(project)
    assert "zq-" not in sealed
    assert "1 sealed holdout case" in sealed
    assert [row["id"] for row in data_in(sealed)["rows"]] == ["open"]
    revealed = report(project, "--reveal")
    assert all(f"zq-{word}" in revealed for word in ("id", "tag", "input", "wanted"))


@pytest.mark.slow
def test_the_verdict_claims_no_more_than_was_shown(project):
    idle = ("holdout", "baseline", "leak", "probes", "mutation", "proof", "evidence")
    skips = "[gate.skip]\n" + "".join(f'{name} = "no {name} <here>"\n' for name in idle)
    project.setup("- {id: one, input: hello, require_text: hello}", config=skips).commit()

    def verdict():
        page = report(project)
        assert all(page.count(f"no {name} &lt;here&gt;") == 1 for name in idle)
        assert '<meta name="format" content="1">' in page
        return re.search("<h1>(.*?)</h1>", page)[1], "Out of date (dev)" in page

    project.run()
    assert verdict() == ("Green so far", False)
    assert project.cli("gate").code == 0
    assert verdict() == ("Ready to ship", False)
    project.write("cases/dev/cases.yaml", "- {id: one, input: hello, require_text: bye}")
    assert verdict() == ("Inconclusive: do not ship yet", True)
    project.run()
    assert verdict() == ("Do not ship", False)


@pytest.mark.slow
def test_a_report_needs_no_run(project):
    project.setup("- {id: one, input: hello, require_text: hello}")
    project.write("notes.md", "See `agent.py · def reply` and `agent.py · def gone`.")
    (project.root / "reports").mkdir()
    project.commit()
    project.cli("evidence")
    page = report(project)
    assert "<h1>Do not ship</h1>" in page
    assert "agent.py · def gone" in page
    assert 'id="cases"' not in page
