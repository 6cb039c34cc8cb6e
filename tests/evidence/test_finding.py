from itertools import product

import pytest

from evalkit.evidence.finder import find_citations
from evalkit.evidence.tree import FileTree

SHA = "4be1c09d7a2f"
CITE = "`src/gate.py · may_submit`"
FILES = ["src/gate.py", "a.py", "b.py", "lib/c.py", "Makefile", "my notes.txt", "文档/说明.md"]


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    root = tmp_path_factory.mktemp("finding").resolve()
    for name in [*FILES, "docs/near"]:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("")
    tree = FileTree(root)
    return lambda text: find_citations("docs/note.md", text, tree)


CODE_SPANS = [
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
    ("a.py L40", "line", "a.py", "", (40, 40)),
    ("a.py · @ 4-6", "line", "a.py", "", (4, 6)),
    ("a.py:4 · L9", "anchor", "a.py", "L9", (4, 4)),
    ("a.py:4-9 · x @ 6", "anchor", "a.py", "x", (6, 6)),
    (" a.py · x@ 4 ", "anchor", "a.py", "x", (4, 4)),
    ("a.py · def\n   wrapped", "anchor", "a.py", "def wrapped", None),
    ("a.py · one · two · three", "anchor", "a.py", "one · two · three", None),
    ("a.py::f:4", "symbol", "a.py", "f", (4, 4)),
    ("src/deep/gone · name", "anchor", "src/deep/gone", "name", None),
    ("../src/gone · name", "anchor", "../src/gone", "name", None),
]


def test_a_code_span_is_read(find):
    for written, *expected in CODE_SPANS:
        found = find(f"See `{written}`.")
        assert [[c.form, c.path, c.anchor, c.lines] for c in found] == [expected], written
        assert [(c.span, c.exempt, c.is_link) for c in found] == [
            ((4, len(written) + 6), "", False)
        ]


NOT_CITATIONS = [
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
    "src/gate.py · may_submit",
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
    "`a.py::f · x`",
    "`a.py · b.py`",
    "`· a.py`",
    "`src · notes`",
    "`/gone · notes`",
    f"`{'x' * 1022}.py · name`",
    f"`{SHA}`",
    f"`pay · two words L3 · name · {SHA}`",
    f"`pay · Justfile · name · {SHA}`",
    f"a.py · `one · two` · {SHA}",
    f"a.py · [name](https://example.com) · {SHA}",
    "[the server](example.com#L4)",
    "[a.py · f][undefined]",
    "[a.py · f]\n\n```\n[a.py · f]: ../a.py\n```",
    "[r]: ../a.py '`a.py · f`'",
    "`a.py ·\n> f`",
    "`a.py ·\n# f`",
    "`a.py ·\n| f`",
    "`a.py ·\n~~~ f`",
    "| `a.py · f | g` |\n|-|-|",
]


def test_what_is_not_a_citation(find):
    for text in NOT_CITATIONS:
        assert find(text) == [], text


AROUND = ["`{}`", "As in {}.", "见{}。", "（{}）", "**{}**", "_{}_", "| a<br>{}|", "> - {}", "({})"]


PINNED = [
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
    ("billing · src/pay.ts · L3 · settle", "billing", "src/pay.ts", "settle", (3, 3)),
    ("next.js · pay.ts L3", "next.js", "pay.ts", "", (3, 3)),
    ("next.js · pay.ts · settle", "next.js", "pay.ts", "settle", None),
    ("next.js · src/pay.ts", "next.js", "src/pay.ts", "", None),
    ("billing · pay.ts", "billing", "pay.ts", "", None),
    ("a.py · src/pay.ts", "", "a.py", "src/pay.ts", None),
]


def test_a_pinned_citation_is_read(find):
    for around, (written, *expected) in product(AROUND, PINNED):
        text = around.format(f"{written} · {SHA}")
        found = find(text)
        assert [[c.repo, c.path, c.anchor, c.lines] for c in found] == [expected], text
        assert [(c.form, c.commit, c.exempt) for c in found] == [("pinned", SHA, "")], text


def test_pinned_citations_share_a_line_and_may_have_parts_in_code(find):
    found = find(f"a.py · one · {SHA}；pay · `x/b.ts` · `two` · `{SHA}`, {CITE}")
    assert [(c.repo, c.path, c.anchor) for c in found] == [
        ("", "a.py", "one"),
        ("pay", "x/b.ts", "two"),
        ("", "src/gate.py", "may_submit"),
    ]


LINKS = [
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
    ("[a.py · `f\\_g`](../a.py)", "link", "../a.py", "f\\_g", None),
    ("[``a.py`` · ``f`` and `g`](../a.py)", "link", "../a.py", "f   and  g", None),
    ("[_a.py · f_](../a\\_b.py?x#y)", "link", "../a_b.py", "f", None),
    ("[`Justfile · build`](../Justfile)", "link", "../Justfile", "build", None),
    ("[see `src/gate.py · f`](../src/gate.py)", "link", "../src/gate.py", "f", None),
    ("[a.py · f[0]](../a.py)", "link", "../a.py", "f[0]", None),
    ("[a.py · f][a  B]\n\n[A b]: ../a.py\n[a b]: ../b.py", "link", "../a.py", "f", None),
    (f"[a.py · f · {SHA}](../a.py)", "pinned", "../a.py", "f", None),
]


def test_a_link_is_read_once(find):
    for text, *expected in LINKS:
        found = find(text)
        assert [[c.form, c.path, c.anchor, c.lines] for c in found] == [expected], text
        assert (found[0].is_link, found[0].span) == (True, (0, len(text.splitlines()[0]))), text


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


EXEMPTIONS = [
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
    ("```\n```\n@\n```", [False]),
    ("```\n@\n   ```\n@", [True, False]),
    ("```\n@\n```  \n@", [True, False]),
    ("   ```\n@\n\n```", [True]),
    ("    ```\n    @\n@\n    ```", [False, False]),
    ("```\n@\n````py\n@\n```", [True, True]),
    ("- a\n\n\t```\n\t@\n\t```\n@", [True, False]),
    ("> - ```\n>   @\n>\n>   @\n>   ```", [True, True]),
    ("- ```\n  @\n> @\n  ```", [False, False]),
    ("- ```\n  @\n>\n  ```", [False]),
    ("> - a\n\nb\n>   ```\n> @\n> ```", [True]),
    ("> - a\n>\n>   ```\n> @\n>   ```", [False]),
    (">```\n>@\n>    ```", [True]),
    ("- a\n\nb\n\n  ```\n@\n  ```", [True]),
    ("`a.py ·\nf` <!-- evalkit: example -->", [True]),
    ("x <!-- evalkit: example --> `a.py ·\nf`", [True]),
    ("x <!-- evalkit: example -->\n@\nx <!-- evalkit: example -->", [False]),
]


def test_exemptions(find):
    for layout, exempt in EXEMPTIONS:
        assert [bool(found.exempt) for found in find(layout.replace("@", CITE))] == exempt, layout


MIXED = {
    "[`a.py · one`, `src/gate.py · two`](../a.py)": ["../a.py one", "src/gate.py two"],
    "[see `b.py · one`](../a.py#L3)": ["../a.py ", "b.py one"],
    f"[pay · src/b.ts · one · {SHA}](../a.py)": ["src/b.ts one"],
    "[outer [a.py · one](../a.py) · two](../b.py#L3)": ["../a.py one"],
    "`b.py · one` [a.py · two](../a.py) `b.py · three`": ["b.py one", "../a.py two", "b.py three"],
    "[x][`a.py · one`] ] `` `b.py · two`": ["a.py one", "b.py two"],
    "![`a.py · one`](a.png)": ["a.py one"],
    f"a\\_b.py · c\\_d · {SHA}": ["a_b.py c_d"],
    f"a\\_b.py · one · {SHA} and `b.py · two`": ["a_b.py one", "b.py two"],
    f"x · my notes.txt L3 · one · {SHA}": ["my notes.txt one"],
    f"my notes.txt · one · {SHA}": ["my notes.txt one"],
    f"见说明.py · one · {SHA}": ["见说明.py one"],
    f"see 文档/说明.md · one · {SHA}": ["文档/说明.md one"],
    f"见文档/说明.md · one · {SHA}": ["文档/说明.md one"],
    f"see 说明.py · one · {SHA}": ["说明.py one"],
    "[see `Justfile · build`](../Justfile)": ["../Justfile build"],
    f"`code` and `more`, a.py · `one` · {SHA}": ["a.py one"],
    f"`a.py · one` [x](y) b.py · two · {SHA}": ["a.py one", "b.py two"],
    f"__ first\n\nsee __a.py · one · {SHA}__": ["a.py one"],
    "`` `a.py · one`": ["a.py one"],
    "[![logo](a.png) `a.py · one`](https://example.com) `b.py · two`": ["b.py two"],
    f"见gone.py · one · {SHA}": ["gone.py one"],
    f"__a.py · one · {SHA}__": ["a.py one"],
    f"see a.py · one · {SHA}_": ["a.py one"],
    f"see a.py · one · two · three · {SHA}": ["a.py one · two · three"],
    f"`a.py · one` b.py · two · {SHA}": ["a.py one", "b.py two"],
    "`a.py · x \\| y`": ["a.py x \\| y"],
    "| `a.py · x \\| y` |": ["a.py x | y"],
    "a|b\n-|-\n`a.py · one`|`a.py · two`": ["a.py one", "a.py two"],
    "a|b\n-|-\n`|`a.py · one`": ["a.py one"],
    "|a|b|\n|-|-|\n|`|`a.py · one`|  ": ["a.py one"],
    "|a|b|\n|-|-|\n\n`a.py · x | y`": ["a.py x | y"],
    "`a.py · x | y`\n\n|-|-|": ["a.py x | y"],
    "text\n[r]: ../a.py '`a.py · one`'": ["a.py one"],
    "[r]: ../a.py\n`a.py · one`": ["a.py one"],
    "> > `a.py ·\n> one`": ["a.py one"],
}


def test_each_citation_of_a_passage_gets_its_own_path_and_anchor(find):
    assert {text: [f"{c.path} {c.anchor}" for c in find(text)] for text in MIXED} == MIXED
