"""The HTML report in Chromium. Every test also demands a silent console and no request."""

import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.model_servers import ModelServer
from tests.support import PYTHON_ADAPTER, Project, needs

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
        "trace": {"route": "echo", "careful": "Never promise a refund." in prompt},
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
    {
        "id": "prompted",
        "input": "hello",
        "require_prompt": "Never promise a refund.",
        "trace": {"careful": True},
    },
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


SHOP = """
import json, os, urllib.request

def reply(text, promise=" It is guaranteed."):
    if text == "ask the model":
        model = "gpt-4o" if promise else "gpt-4o-mini"
        body = json.dumps({"model": model, "messages": [{"role": "user", "content": text}]})
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    if text in ("I want a refund.", "It is 1041."):
        question = "Your name?" if "1041" in text else "Your order number?"
        return {"text": question, "state": {}}
    is_order = text.startswith("Where is")
    lookup = {"name": "lookup", "args": {"depot": "north-7"}, "result": {"van": 'The "Zebra"'}}
    return {
        "text": f"Noted: {text}" + (promise if is_order else ""),
        "state": {"cart": {"coupon": "WINTER-55"}} if text == "Thanks." else {},
        "actions": [lookup] if text == "Where is my parcel?" else [],
    }

def careful(text):
    return reply(text, "")
"""
RIVALS = "".join(
    PYTHON_ADAPTER.replace("local", name).replace("reply", target) + 'tap.openai = "UPSTREAM"\n'
    for name, target in (("careful", "careful"), ("bold", "reply"))
)
TURNS = [{"input": text} for text in ("Hello.", "Where is my parcel?", "Thanks.")]
SHOP_CASES = [
    {"id": "it's mid-way", "turns": TURNS, "forbid_text": "guaranteed"},
    {"id": "never-sorry", "turns": TURNS[:1] * 2, "require_text": "sorry"},
    {
        "id": "reacts",
        "user": {
            "opening": "I want a refund.",
            "answers": [{"when": "order number", "say": "It is 1041."}],
            "until": "has(state.done)",
        },
    },
    {
        "id": "scripted",
        "turns": [{"input": "ask the model", "model": ["All done."], "require_text": "done"}],
    },
    *(
        {"id": f"w{n}", "input": f"Where is {MARKUP}", "forbid_text": "guaranteed"}
        for n in range(6)
    ),
    *({"id": f"ok-{n}", "input": "Hello.", "require_text": "Noted"} for n in range(25)),
    {"id": "ok-25", "input": "ask the model", "require_text": "Noted"},
]


@pytest.fixture(scope="module")
def upstream():
    with ModelServer(lambda request: "Noted.") as server:
        yield server.url()


@pytest.fixture(scope="module")
def shop(tmp_path_factory, upstream):
    project = Project(tmp_path_factory.mktemp("shop"))
    project.setup(json.dumps(SHOP_CASES), SHOP, adapter=RIVALS.replace("UPSTREAM", upstream))
    hidden = "- {id: zq-id, input: Where is zq-input, forbid_text: guaranteed}"
    project.write("cases/holdout/cases.yaml", hidden)
    ran = project.run("--adapter", "careful", "--adapter", "bold", "--split", "all", "--reveal")
    assert ran.code == 1, ran
    assert project.cli("report").code == 0
    project.runs = sorted(path.name for path in (project.root / "reports/runs").iterdir())
    project.page = (project.root / "reports/report.html").as_uri()
    return project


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


def sheets_of(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf()))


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


@pytest.mark.slow
def test_the_turn_that_broke_a_claim_is_marked_and_its_command_runs_it_again(visit, shop):
    page = visit(f"{shop.page}#cases?case=never-sorry")
    expect(page.locator(".offending h4")).to_contain_text(["The conversation as a whole"])
    expect(page.locator(".offending")).to_have_count(1)
    page.goto(f"{shop.page}#cases?q=mid-way")
    expect(page.locator(".offending h4")).to_contain_text("Turn 2failed here")
    expect(page.locator("#first-failures li", has_text="mid-way")).to_contain_text("turn 2")
    program, *words = shlex.split(page.locator(".command").inner_text())
    again = shop.cli(*words, "--json")
    assert (program, again.verdicts) == ("evalkit", {"it's mid-way": "fail"})
    assert 'id="comparison"' not in shop.cli("report", "-o", "-").out


@pytest.mark.slow
def test_a_reacting_user_and_a_scripted_model_are_explained(visit, shop):
    page = visit(f"{shop.page}#cases?case=reacts")
    expect(page.locator(".detail > .facts")).to_contain_text("to “order number”: It is 1041.")
    expect(page.locator(".detail > .facts")).to_contain_text("once has(state.done)")
    expect(page.locator(".offending .bubble")).to_have_text(["It is 1041.", "Your name?"])
    page.goto(f"{shop.page}#cases?case=scripted")
    said = ["ask the model", "1. The model says “All done.”", "All done."]
    expect(page.locator(".case .bubble")).to_have_text(said)


@pytest.mark.slow
def test_search_finds_state_and_what_tools_took_and_gave(visit, shop):
    page = visit(shop.page)
    for value in ('the "zebra"', "north-7", "winter-55"):
        page.fill("#search", value)
        expect(names(page)).to_have_text(["it's mid-way"])
    names(page).click()
    expect(page.get_by_text("WINTER-55")).to_be_visible()


@pytest.mark.slow
def test_the_link_and_back_keep_the_view(visit, shop, report):
    def shows(page, verdict, search, opened):
        expect(page.locator("#show")).to_have_value(verdict)
        expect(page.locator("#search")).to_have_value(search)
        expect(page.locator(".case[open]:has(.turn) > summary .name")).to_have_text(opened)

    page = visit(shop.page)
    page.select_option("#show", "pass")
    page.locator("#search").press_sequentially("ok-")
    page.click("#more")
    names(page).last.click()
    page.wait_for_url("**open=ok-25")
    shared = visit(page.url)
    shows(shared, "pass", "ok-", ["ok-25"])
    expect(shared.locator(".case[open]")).to_be_in_viewport()
    page.locator("nav").get_by_text("Proof").click()
    page.locator("#first-failures").get_by_role("link", name="never-sorry").click()
    shows(page, "", "", ["never-sorry"])
    opened = ("pass", "ok-", ["ok-25"])
    for view in (opened, opened, ("pass", "ok-", []), ("pass", "", []), ("", "", [])):
        page.go_back()
        shows(page, *view)
    page.go_forward()
    page.reload()
    shows(page, "pass", "", [])

    page = visit(f"{report}#cases?tag=refunds")
    page.get_by_role("button", name="Trial 2").click()
    expect(visit(page.url).get_by_role("button", pressed=True)).to_have_text("Trial 2: fail")


@pytest.mark.slow
def test_print_unfolds_the_page_and_leaves_it_as_it_was(visit, report):
    page = visit(color_scheme="dark")
    sheets = sheets_of(page)
    expect(page.locator("details[open], .detail")).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.locator(".failure:visible")).to_have_count(3)
    expect(page.locator(".case:visible")).to_have_count(7)
    expect(page.locator("body")).to_have_css("color", "rgb(23, 27, 34)")
    for text in ('"route": "echo"', "Caught 1 of", "evalkit run -k 2 crashes"):
        assert text in page.locator("main").inner_text()
    assert (page.url, sheets) == (report, sheets_of(page))


@pytest.mark.slow
def test_the_kill_matrix_is_readable_on_a_phone(visit):
    page = visit(viewport={"width": 360, "height": 700}, has_touch=True)
    row = page.locator(".catch", has_text="no-promises")
    name, marks = row.locator("span").first.bounding_box(), row.locator("svg").bounding_box()
    assert min(name["width"], marks["width"]) > 250
    assert row.locator("path").bounding_box()["width"] > 8
    row.tap()
    expect(row.get_by_text("probe:always-promises")).to_be_visible()


@pytest.mark.slow
def test_two_adapters_are_shown_side_by_side(visit, shop):
    page = visit(shop.page, viewport={"width": 360, "height": 700})
    part = page.locator("#comparison")
    expect(part.locator("h3").first).to_contain_text("“careful” passes more")
    expect(part.locator(".paired")).to_contain_text("8 passed only in “careful”")
    expect(part.locator(".paired")).to_contain_text("p = 0.007812")
    for title, cells in {
        "Passed, dev": ["95% interval 81.9% to 98.5%", "27 of 36"],
        "Passed, holdout": ["1 of 1", "0 of 1"],
        "Tokens": ["10", "10"],
        "Cost": ["$0.0000028", "$0.000048"],
        "Latency": ["median", "median"],
    }.items():
        expect(part.locator("tr", has_text=title).locator("td")).to_contain_text(cells)
    replies = part.locator("li", has_text="mid-way").locator(".side")
    expect(replies).to_contain_text(["Noted: Where is my parcel?", "parcel? It is guaranteed."])
    expect(part.locator(".side").nth(2)).to_contain_text(MARKUP)
    assert "zq-" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_two_named_runs_are_shown_in_their_order(visit, shop):
    careful, bold = shop.runs
    assert shop.cli("report", bold, careful, "-o", "reports/two.html").code == 0
    page = visit((shop.root / "reports/two.html").as_uri())
    expect(page.locator(".versus thead th")).to_contain_text(["bold", "careful"])
    expect(page.locator("#split-dev")).to_contain_text("34 of 36 passed")
    refused = shop.cli("report", bold, careful, "--format", "csv")
    assert refused.code == 2 and "only html" in refused.text
