"""The forms that people and coding agents write, and what only looks like them."""

import pytest

from evalkit.evidence.documents import with_fixes
from evalkit.evidence.finder import Document
from evalkit.evidence.tree import FileTree

FILES = ["src/pay.py", "src/tax.py", "deploy/app.yaml", "config.yaml", "Makefile", "my docs/a.md"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("forms").resolve()
    for name in FILES:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("")
    tree = FileTree(root)
    return lambda text: Document("note.md", text, tree)


# The citation's span is marked with guillemets.
SEEN = {
    "It is in «src/pay.py:12».": ("src/pay.py", "", (12, 12)),
    "(«gone.go:3-9») and **bold**": ("gone.go", "", (3, 9)),
    "见«src/pay.py:12»。": ("src/pay.py", "", (12, 12)),
    "_«pay.py:12»_": ("pay.py", "", (12, 12)),
    "«Makefile:4» builds it": ("Makefile", "", (4, 4)),
    "«pay.py:12», 40 of them": ("pay.py", "", (12, 12)),
    "«`src/pay.py:12,40`»": ("src/pay.py", "", (12, 40)),
    "«`pay.py:15-16, 3-4`»": ("pay.py", "", (3, 16)),
    "«`src/pay.py` (lines 12-20)»": ("src/pay.py", "", (12, 20)),
    "«`src/pay.py (lines 12-20)`»": ("src/pay.py", "", (12, 20)),
    "(«`@/src/pay.py`, lines 3 and 9»)": ("src/pay.py", "", (3, 9)),
    "«src/pay.py line 7» says so": ("src/pay.py", "", (7, 7)),
    "«`src/pay.py` 第 7 行»": ("src/pay.py", "", (7, 7)),
    "at «lines 3-9 of pay.py»": ("pay.py", "", (3, 9)),
    "«`src/pay.py:12::settle`»": ("src/pay.py", "settle", (12, 12)),
    "«`src/pay.py:Bill.settle`»": ("src/pay.py", "Bill.settle", None),
    "«`src/pay.py::settle(order, at=1)`»": ("src/pay.py", "settle", None),
    "see «src/pay.py::Bill::settle».": ("src/pay.py", "Bill::settle", None),
    "«`settle` in `src/pay.py`»": ("src/pay.py", "settle", None),
    "The «`settle(order)` function in pay.py»": ("pay.py", "settle", None),
    "«`Bill` is defined in `gone.ts` (line 4)»": ("gone.ts", "Bill", (4, 4)),
    "«`.settle()` calls in `pay.py`»": ("pay.py", "settle", None),
    "«`settle_all` (`pay.py`)»": ("pay.py", "settle_all", None),
    "«`spec.replicas` in `app.yaml`»": ("app.yaml", "spec.replicas", None),
    # A ratchet knows this one by its lines alone.
    "`settle` in «`src/pay.py:12`»": ("src/pay.py", "", (12, 12)),
    "«`src/pay.py · settle @ :1`»": ("src/pay.py", "settle", (1, 1)),
    "«`src/pay.py · settle @ ~1`»": ("src/pay.py", "settle", (1, 1)),
    "«`src/pay.py · settle @ 1-3（入口）`»": ("src/pay.py", "settle", (1, 3)),
    "«`old docs/plan b.py · settle`»": ("old docs/plan b.py", "settle", None),
    "«`my docs/plan b.md:3`»": ("my docs/plan b.md", "", (3, 3)),
    "Press ` and see «`src/pay.py · settle`» there.": ("src/pay.py", "settle", None),
    "Don`t miss «`settle` in `pay.py`»": ("pay.py", "settle", None),
    "按`键，见«`src/pay.py · settle`»。": ("src/pay.py", "settle", None),
    "<td>«<code>pay.py &middot; List&lt;T&gt;</code>»</td>": ("pay.py", "List<T>", None),
    '«<a href="src/pay.py#L4">here</a>»': ("src/pay.py", "", (4, 4)),
    "«[pay.py](src/pay.py:4)»": ("src/pay.py", "", (4, 4)),
    "| `pay.py` | fixed at «lines 3-9», as in tax.py |\n|-|-|": ("pay.py", "", (3, 9)),
    "**`pay.py`** («L12-20»)": ("pay.py", "", (12, 20)),
    "## src/pay.py\n\n- Settles («line 4»)": ("src/pay.py", "", (4, 4)),
    "**File:** `pay.py`\n\nSee «line 4».": ("pay.py", "", (4, 4)),
}


@pytest.mark.parametrize("marked", SEEN)
def test_a_form_is_seen_with_its_span(read, marked):
    document = read(marked.replace("«", "").replace("»", ""))
    span = (marked.index("«"), marked.index("»") - 1)
    assert [(c.path, c.anchor, c.lines, c.span) for c in document.citations] == [
        (*SEEN[marked], span)
    ]
    assert list(document.passed_over()) == []


LEFT_ALONE = [
    "At 10:30, on localhost:8080, example.com:443, docs.rs:443 and 10.0.0.1:22.",
    "Node.js:18, python:3.11, v1.2.3:4 and `ghcr.io/a/b.js:latest`",
    "https://example.com/src/pay.py:12 and http://localhost:3000/app.js:4",
    "`shop.main:app`, `./config.yaml:ro`, `pay.py:line`, `path/to/file.ext:line`",
    "    at settle (src/pay.js:12:5)\n    at com.shop.Pay.settle(Pay.java:12)",
    'File "src/pay.py", line 12, in settle',
    "\t/home/me/go/pay.go:12 +0x1d",
    "src/pay.py:12: error: no such name\nsrc/pay.go:3:9: undefined",
    "```\nsrc/pay.py:12\n```",
    "`true` in `pay.py`, `tax.py` in `pay.py`, the word settle in `pay.py`",
    "`delivery` in `app.yaml`, and `settle` from `pay.py`",
    "Add `refund_all` in `pay.py`. There is no `void_all` in `pay.py`.",
    "Uncomment the `dex.config` section in `app.yaml`.",
    "Change `a_b` to `c_d` in `pay.py`.",
    "Set `spec.paused` in `app.yaml`. `sync.remote` in `config.yaml` is a URL.",
    "`python src/pay.py · runs it`, `Built with Next.js · fast`, `vim gone.py:3`",
    "pay.py has 100 lines, reads command line 2, and prints line 1 of the bill.",
    "pay.py and tax.py differ at line 4.",
    "## pay.py\n\n## Other\n\nSee line 4.",
    "## pay.py\n\nUnlike tax.py.\n\nSee line 4.",
    "pay.py listens on `:8080`.",
]


@pytest.mark.parametrize("text", LEFT_ALONE)
def test_what_is_no_citation_is_left_alone(read, text):
    assert read(text).citations == []


def test_a_later_line_may_leave_out_the_file(read):
    found = read("`src/pay.py:3` and `:40`").citations
    assert [(c.path, c.lines) for c in found] == [("src/pay.py", (3, 3)), ("src/pay.py", (40, 40))]


def test_a_citation_says_how_it_is_wrapped(read):
    found = read("`pay.py:1` pay.py:2 <code>pay.py:3</code> [x](src/pay.py#L4)").citations
    assert [c.wrapping for c in found] == ["code", "plain", "html", "link"]


def test_a_list_keeps_each_range_and_is_fixed_whole(read):
    text = "`pay.py · settle @ 3,9-12`"
    (found,) = read(text).citations
    assert found.listed == ((3, 3), (9, 12))
    assert with_fixes(text, [(found, (70, 79))]) == "`pay.py · settle @ 70`"


def test_near_misses_are_passed_over_outside_examples_and_fences(read):
    text = (
        "src/pay.py · settle\n\nSee line 4.\n\nAdd `refund` in `pay.py`.\n\n"
        "See line 5. <!-- evalkit: example -->\n\n```\nline 6\n```\nhttp://a.dev/b.js:7 at 10:30"
    )
    assert [(each.line, each.text, each.code) for each in read(text).passed_over()] == [
        (1, "src/pay.py · settle", "unknown_form"),
        (3, "line 4", "file_unclear"),
        (5, "`refund` in `pay.py`", "no_claim"),
    ]
