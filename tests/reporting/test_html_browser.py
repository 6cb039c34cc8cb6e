"""The HTML report in Chromium. Every test also demands a silent console and no request."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import Project, needs

pytestmark = needs("chromium")

MARKUP = '</script><!--<script><img src=x onerror="alert(1)">{{7*7}}=SUM(A1)&amp;'
AGENT = """
from pathlib import Path

def reply(text):
    if text == "crash":
        raise ValueError("out of stock")
    prompt = Path(__file__).with_name("prompt.md").read_text()
    return {
        "text": f"😀 {text}" + " guaranteed" * (False),
        "state": {"last": text, "shop": "open"},
        "actions": [{"name": "note", "args": {"brief": "brief" in prompt}, "status": "ok"}],
        "prompts": [prompt],
        "trace": {"route": "echo"},
    }
"""
INVARIANTS = """
invariants:
  - {id: no-promises, says: Nothing is promised., forbid_text: guaranteed}
"""
PROBE = """
- id: always-promises
  says: Every reply makes a promise.
  edits: [{file: agent.py, find: "False", replace: "True"}]
  breaks: [no-promises]
"""
CASES = [
    {"id": "prompted", "input": "hello", "require_prompt": "Never promise a refund."},
    *({"id": f"ok-{n}", "input": f"order {n}.", "require_text": "order"} for n in range(2)),
    {
        "id": "退款-late",
        "tags": ["refunds"],
        "turns": [
            {"input": "line\n" * 60, "require_text": "line"},
            {"input": "退款 please", "require_text": "退款"},
        ],
    },
    {
        "id": f"odd {MARKUP}",
        "tags": [MARKUP],
        "input": f"{MARKUP}\x1b[31m\u202e",
        "require_text": "absent",
    },
    {"id": "crashes", "input": "crash", "require_text": "x"},
    {"id": "later", "input": "x", "require_text": "x", "skip": "not built yet"},
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("html"))
    before = [case for case in CASES if case["id"] != "crashes"]
    project.setup(json.dumps(before), AGENT, 'sources = ["prompt.md"]')
    project.write("prompt.md", "- Never promise a refund.\n- Be brief in every reply.\n")
    project.write("cases/invariants.yaml", INVARIANTS)
    project.write("probes/faults.yaml", PROBE)
    for command in ("run", "baseline", "probe", "mutate"):
        assert project.cli(command).code in (0, 1)
    project.write("agent.py", AGENT.replace("False", 'text == "退款 please"'))
    project.write("cases/dev/cases.yaml", json.dumps(CASES))
    project.run("-k", 2)
    assert project.cli("report").code == 0
    return (project.root / "reports/report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, report):
    noise, pages = [], []

    def opened(address=report, **options):
        page = browser.new_page(**options)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noise.append(what))
        page.on("request", lambda request: address.startswith(request.url) or noise.append(request))
        page.goto(address)
        return page

    yield opened
    for page in pages:
        page.close()
    assert noise == []


def names(page):
    return page.locator(".case > summary .name")


@pytest.mark.slow
def test_two_clicks_lead_from_a_red_number_to_the_offending_turn(visit):
    page = visit()
    expect(page.locator("h1")).to_have_text("Do not ship")
    page.get_by_role("link", name="2 failed").click()
    expect(names(page)).to_have_text(["退款-late", f"odd {MARKUP}"])
    names(page).first.click()
    turn = page.locator(".offending")
    expect(turn.locator(".failure")).to_be_in_viewport(ratio=0.9)
    expect(turn.locator("mark.banned")).to_be_in_viewport()
    expect(turn.locator("mark.banned")).to_have_text("guaranteed")
    expect(turn.locator("mark.wanted")).to_have_text("退款")
    expect(turn.locator(".state ins")).to_have_text('"退款 please"')
    for text in ("Turn 2", "Nothing is promised.", '{"brief": true}', "Be brief", '"route"'):
        expect(turn).to_contain_text(text)
    page.get_by_role("button", name="Trial 2").click()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Trial 2: fail")


@pytest.mark.slow
def test_filters_search_and_links(visit, report):
    page = visit()
    page.select_option("#show", "pass")
    expect(names(page)).to_have_text(["prompted", "ok-0", "ok-1"])
    page.fill("#search", "😀 ORDER 1.")
    expect(names(page)).to_have_text(["ok-1"])
    page.click("#clear")
    expect(page.locator("#found")).to_have_text("7 of 7 cases")
    for link in ("1 regressed", "refunds", "violated in", "violated in"):
        page.get_by_role("link", name=link).click()
        expect(names(page)).to_have_text(["退款-late"])
        page.click("#clear")
    expect(visit(f"{report}#cases?case=later").locator(".detail")).to_contain_text("not built yet")
    expect(visit(f"{report}#cases?tag=none").locator("#found")).to_have_text("0 of 7 cases")


@pytest.mark.slow
def test_the_keyboard_alone_opens_a_failure(visit):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type("out of stock")
    for _ in range(6):
        if not page.locator(".case > summary:focus").count():
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".failure.error")).to_contain_text("out of stock")
    expect(page.locator(".bubble")).to_have_text(["crash", "(no answer)"])


@pytest.mark.slow
def test_markup_and_control_characters_stay_text(visit):
    page = visit()
    page.locator("#first-failures").get_by_role("link", name=MARKUP).click()
    shown = f"{MARKUP}\\x1b[31m\\u202e"
    expect(page.locator(".bubble")).to_have_text([shown, f"😀 {shown}"])
    expect(page.locator("#tags")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert not {"\x1b", "\u202e"} & set(page.content())


@pytest.mark.slow
def test_verdict_figures_and_proof_need_no_javascript(visit):
    page = visit(java_script_enabled=False)
    for selector, text in {
        "#split-dev": "3 of 6 passed",
        "#first-failures": "guaranteed",
        "#pass-k": "pass^2 is 50.0%",
        "#trend": "1 run ago",
        "#proof": "Out of date (probes)",
        "#invariants": "probe:always-promises",
        ".strip:has-text('no-promises') > :last-child": "1",
        ".strip:has-text('prompted') > :last-child": "3",
        "#survived": "- - Be brief in every reply.",
        "#blind-spots": "state.last",
        ".rule.guarded": "Never promise a refund.",
        ".rule.unguarded": "Be brief in every reply.",
    }.items():
        assert text in page.locator(selector).text_content(), selector


@pytest.mark.slow
def test_a_phone_needs_no_sideways_scrolling_and_the_theme_switches(visit):
    page = visit(viewport={"width": 360, "height": 700}, color_scheme="dark")
    for row in names(page).all():
        row.click()
    expect(page.locator(".detail")).to_have_count(7)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator(".bar")).to_have_css("background-color", "rgb(23, 27, 34)")
    page.click("#theme")
    expect(page.locator(".bar")).to_have_css("background-color", "rgb(255, 255, 255)")
