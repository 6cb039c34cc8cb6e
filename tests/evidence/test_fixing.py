import pytest

from evalkit.evidence.finding import find_citations
from evalkit.evidence.fixing import with_fixes
from evalkit.evidence.tree import Tree


def fixed(root, text):
    found = find_citations("note.md", text, Tree(root))
    return with_fixes(text, [(citation, (7, 1200)) for citation in reversed(found)])


@pytest.mark.parametrize(
    "layout",
    [
        "`s/v40.py · f40 @ {0}` and 40",
        "`s/a.py · f @ {0}-{1}`、`s/a.py L{0}–L{1} · g`",
        "> `s/a.py ·\r\n> f @\r\n> {0}`",
        "| a | b |\r\n|-|-|\r\n| `s/a.py · x \\| y @ {0}` | 40 |",
        "见 pay · s/a.ts L{0}–{1} · `f` · 4040404。",
        "[`a.py L{0}–{1} · f`](s/a%40.py#L{0}-L{1} '40')",
        "[a.py · f @ {0}](<s/a b.py#L{0}-L{1}>)",
        "[a.py · f @ {0}][40] [a.py · f][40]\r\n\r\n[40]: s/a.py#L{0}",
    ],
)
def test_only_the_stated_digits_change(tmp_path, layout):
    document = f"\ufeff# 标题 😀\r\n\n{layout}  \r\nend"
    once = fixed(tmp_path, document.format(40, 52))
    assert once == document.format(7, 1200)
    assert fixed(tmp_path, once) == once


def test_a_reference_that_different_anchors_share_is_left_alone(tmp_path):
    text = "[a.py · f][r] [a.py · g][r]\n\n[r]: s/a.py#L40"
    assert [c.lines for c in find_citations("note.md", text, Tree(tmp_path))] == [(40, 40)] * 2
    assert fixed(tmp_path, text) == text
