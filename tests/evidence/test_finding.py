import pytest

from evalkit.evidence.finding import find_citations
from evalkit.evidence.tree import Tree

SHA = "4be1c09d7a2f"
CITE = "`src/gate.py · may_submit`"
FILES = ["src/gate.py", "a.py", "b.py", "lib/c.py", "Makefile", "my notes.txt", "文档/说明.md"]


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    root = tmp_path_factory.mktemp("finding").resolve()
    for name in [*FILES, "docs/near"]:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("")
    return lambda text: find_citations("docs/note.md", text, Tree(root))


@pytest.mark.parametrize(
    ("written", "form", "path", "anchor", "lines"),
    [
        ("src/gate.py · def may_submit", "anchor", "src/gate.py", "def may_submit", None),
        ("src/gate.py・may_submit", "anchor", "src/gate.py", "may_submit", None),
        ("src/gate.py·may_submit @ 40", "anchor", "src/gate.py", "may_submit", (40, 40)),
        ("src/gate.py · x @ 40-52", "anchor", "src/gate.py", "x", (40, 52)),
        ("src/gate.py · x @ L40–L52", "anchor", "src/gate.py", "x", (40, 52)),
        ("src/gate.py L40–52 · x", "anchor", "src/gate.py", "x", (40, 52)),
        ("src/gate.py:40 · x", "anchor", "src/gate.py", "x", (40, 40)),
        ("src/gate.py · L4 · x", "anchor", "src/gate.py", "x", (4, 4)),
        ("src/gate.py · x L40", "anchor", "src/gate.py", "x L40", None),
        ("ci.yml · checkout@4", "anchor", "ci.yml", "checkout@4", None),
        ("a.py · 'x · y'", "anchor", "a.py", "'x · y'", None),
        ("a.py · gone.py", "anchor", "a.py", "gone.py", None),
        ("Makefile · install", "anchor", "Makefile", "install", None),
        ("near · install", "anchor", "near", "install", None),
        ("my notes.txt · a title", "anchor", "my notes.txt", "a title", None),
        ("src/gone · name", "anchor", "src/gone", "name", None),
        ("app/(a)/[id]/p.tsx · Page", "anchor", "app/(a)/[id]/p.tsx", "Page", None),
        ("../../x.py · name", "anchor", "../../x.py", "name", None),
        ("文档/说明.md · 提交条件", "anchor", "文档/说明.md", "提交条件", None),
        ("t/test_a.py::TestA::test_b", "symbol", "t/test_a.py", "TestA::test_b", None),
        ("t/test_a.py::test_b[x-1]", "symbol", "t/test_a.py", "test_b[x-1]", None),
        ("a.rs · Gate::open", "anchor", "a.rs", "Gate::open", None),
        ("src/gate.py:40", "line", "src/gate.py", "", (40, 40)),
        ("src/gone.py:40-52", "line", "src/gone.py", "", (40, 52)),
        ("gate.py:40:7", "line", "gate.py", "", (40, 40)),
        ("src/gate.py · L40–52", "line", "src/gate.py", "", (40, 52)),
        ("src/gate.py#L40-L52", "line", "src/gate.py", "", (40, 52)),
    ],
)
def test_a_code_span_is_read(find, written, form, path, anchor, lines):
    [found] = find(f"See `{written}`.")
    assert (found.form, found.path, found.anchor, found.lines) == (form, path, anchor, lines)
    assert (found.span, found.exempt, found.is_link) == ((4, len(written) + 6), "", False)


@pytest.mark.parametrize(
    "text",
    [
        "`Week 1 · 3 people`",
        "`v1.2 · notes`",
        "`and/or · notes`",
        "`localhost:8080`",
        "`example.com:443`",
        "`127.0.0.1:80`",
        "`https://example.com/a.js:80`",
        "`pytest tests/a.py::test_b`",
        "`tests/a.py::test_b -v`",
        "`std::vec::Vec`",
        "`src::gate`",
        "`items.collect::<Vec<_>>()`",
        "`a.py · b.py · c.py`",
        "`src/gate.py`",
        "`[gate.py · x](../src/gate.py)`",
        "src/gate.py · may_submit, and src/gate.py:40",
        f"\\{CITE}",
        f"[{CITE}](https://example.com/gate.py#L4)",
        f"[see {CITE}][u]\n\n[u]: //example.com/gate.py",
        f"[src/gate.py · x · {SHA}](https://example.com)",
        "[the gate](../src/gate.py)",
        "[Week 1 · notes](../a.py)",
        "![a.py · picture](a.png)",
        "[unused]: ../src/gate.py#L4",
        f"Released · today · {SHA}",
        f"`Week 1 · {SHA}`",
        f"https://example.com/a.py · {SHA}",
        "src/gate.py · x · 4be1c0",
        f"src/gate.py · x · {'a' * 41}",
        f"src/gate.py · x · {SHA}z",
        "`src/gate.py ·\n\nmay_submit`",
        "- `src/gate.py ·\n- may_submit`",
    ],
)
def test_what_is_not_a_citation(find, text):
    assert find(text) == []


@pytest.mark.parametrize(
    "around",
    ["`{}`", "As in {}.", "见{}。", "（{}）", "**{}**", "_{}_", "| a<br>{}|", "> - {}", "({})"],
)
@pytest.mark.parametrize(
    ("written", "repo", "path", "anchor", "lines"),
    [
        ("billing · src/pay.ts L22–47 · settle", "billing", "src/pay.ts", "settle", (22, 47)),
        ("billing · src/pay.ts", "billing", "src/pay.ts", "", None),
        ("billing · Justfile L3 · build", "billing", "Justfile", "build", (3, 3)),
        ("next.js · src/pay.ts · settle", "next.js", "src/pay.ts", "settle", None),
        ("pay.ts · Bill.settle", "", "pay.ts", "Bill.settle", None),
        ("pkg/__init__.py · def __call__", "", "pkg/__init__.py", "def __call__", None),
        ("文档/说明.md・提交条件", "", "文档/说明.md", "提交条件", None),
        ("src/pay.ts L22", "", "src/pay.ts", "", (22, 22)),
        ("src/pay.ts · deadbeef", "", "src/pay.ts", "deadbeef", None),
        ("src/pay.ts", "", "src/pay.ts", "", None),
    ],
)
def test_a_pinned_citation_is_read(find, around, written, repo, path, anchor, lines):
    [found] = find(around.format(f"{written} · {SHA}"))
    assert (found.repo, found.path, found.anchor, found.lines) == (repo, path, anchor, lines)
    assert (found.form, found.commit, found.exempt) == ("pinned", SHA, "")


def test_pinned_citations_share_a_line_and_may_have_parts_in_code(find):
    found = find(f"a.py · one · {SHA}；pay · `x/b.ts` · `two` · `{SHA}`, {CITE}")
    assert [(c.repo, c.path, c.anchor) for c in found] == [
        ("", "a.py", "one"),
        ("pay", "x/b.ts", "two"),
        ("", "src/gate.py", "may_submit"),
    ]


@pytest.mark.parametrize(
    ("text", "form", "path", "anchor", "lines"),
    [
        ("[gate.py · def f(](../src/gate.py#L40)", "link", "../src/gate.py", "def f(", (40, 40)),
        ("[`gate.py · a[0`](/src/gate.py)", "link", "/src/gate.py", "a[0", None),
        ("[`gate.py` · `f`](gone.py 'title')", "link", "gone.py", "f", None),
        ("[`other.py · f`](gone.py)", "link", "gone.py", "f", None),
        ("[see `a.py · f` here](../a.py#L2)", "link", "../a.py", "f", (2, 2)),
        ("[**a.py · \\_\\_f\\_\\_**](../a.py)", "link", "../a.py", "__f__", None),
        ("[Justfile · build](../Justfile)", "link", "../Justfile", "build", None),
        ("[a.py · f](../my%20notes.txt)", "link", "../my notes.txt", "f", None),
        ("[a.py · f](<../my notes.txt#L3>)", "link", "../my notes.txt", "f", (3, 3)),
        ("[a.py L3-9 · f](../a.py?plain=1#L3)", "link", "../a.py", "f", (3, 9)),
        ("[a.py · f][Ref]\n\n[ref]: ../a.py#L7 'title'", "link", "../a.py", "f", (7, 7)),
        ("[a.py · f]\n\n[a.py · f]: <../a.py>", "link", "../a.py", "f", None),
        ("[a.py · f][]\n\n[a.py · f]: ../a.py", "link", "../a.py", "f", None),
        ("[`a.py::f`](../a.py)", "symbol", "../a.py", "f", None),
        ("[the gate](../src/gate.py#L40-L52)", "line", "../src/gate.py", "", (40, 52)),
        ("[`gone.py:4`](../src/gone.py)", "line", "../src/gone.py", "", (4, 4)),
    ],
)
def test_a_link_is_read_once(find, text, form, path, anchor, lines):
    [found] = find(text)
    assert (found.form, found.path, found.anchor, found.lines) == (form, path, anchor, lines)
    assert found.is_link


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_citations_are_found_in_every_kind_of_block(find, ending):
    lines = [
        "\ufeff# `a.py · one` and a stray `",
        "见`a.py·two`、`a.py·three`。\u2028",
        "",
        "| stray | cited |",
        "|---|---|",
        "| ` | `a.py · int \\| None` |",
        "| x | `a.py · str | None` |",
        "",
        "1. ``a.py · say(`hi`)``",
        "> quoted `a.py · def",
        "> wrapped` and [`a.py · inside`](#top)",
    ]
    assert [(c.line, c.anchor) for c in find(ending.join(lines))] == [
        (1, "one"),
        (2, "two"),
        (2, "three"),
        (6, "int | None"),
        (7, "str | None"),
        (9, "say(`hi`)"),
        (10, "def wrapped"),
        (11, "inside"),
    ]


@pytest.mark.parametrize(
    ("layout", "exempt"),
    [
        ("```\n@\n```\n@", [True, False]),
        ("\ufeff~~~md\n@\n```\n@\n~~~~\n@", [True, True, False]),
        ("````md\n```py\n@\n```\n````\n@", [True, False]),
        ("```\n@\n@", [False, False]),
        ("````\n@\n```\n@", [False, False]),
        ("```\n@\n~~~\n@", [False, False]),
        ("```py\n@\n```sh\n@\n```\n@", [False, True, False]),
        ("```\n@\n    ```\n@", [False, False]),
        ("```\n> ```\n- ```\n@\n```", [True]),
        ("``` x ```\n@\n\n```", [False]),
        ("- ```\n  @\n\n  ```\n- @", [True, False]),
        ("1. a\n   - b\n\n     ```\n     @\n     ```\n@", [True, False]),
        ("- a\n  ```\n  @\n- @\n  ```\n  @\n  ```", [False, False, True]),
        ("- a\n  ```\n  @\n```\n@\n\n```\n@\n```", [True, False, True]),
        ("- a\n  ```\n  @\n\n```\n@\n```", [False, True]),
        ("> ```\n> @\n>\n> ```\n@", [True, False]),
        ("> ```\n> @\n\n> @\n> ```", [False, False]),
        ("> ```\n> @\n@\n```\n@\n```", [False, False, True]),
        ("> - ```\n>   @\n>   ```\n> @", [True, False]),
        ("!!! note\n\n    ```\n    @\n    ```\n@", [True, False]),
        ("    @", [False]),
        ("@ @ <!-- evalkit: example -->\n@", [True, True, False]),
        ("| @ | <!--evalkit: example--> |\n| @ |", [True, False]),
        ("@ <!-- example -->", [False]),
        ("`src/<module>.py · f` `src/<your file> · f` `a.ts · List<T>`", [True, True, False]),
        (f"src/<name>.py · f · {SHA}", [True]),
        ("[a.py · f](../src/<name>.py) [a.py · f](<../a.py>)", [True, False]),
    ],
)
def test_exemptions(find, layout, exempt):
    assert [bool(found.exempt) for found in find(layout.replace("@", CITE))] == exempt
