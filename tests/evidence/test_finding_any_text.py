import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.evidence.documents import with_fixes
from evalkit.evidence.finder import find_citations
from evalkit.evidence.tree import FileTree
from tests.evidence.samples import searching, sized

MARKS = [*"`[]()<>|·・\\\n\r\t _*#@:/.\0\ufeff\ud800见", "```", "~~~", "> ", "- ", "::", "%00"]
WORDS = ["s/a.py", " · ", "name", " L4", "-9", " @ 4", "#L4", "4be1c09", "[r]: ", "[r]", "|-|\n"]
RUNS = ["`", "[", "]", "[](", "[a]", "·", ".", "> ", "<", "9", "```a\n"]
WHOLE = ["`s/a.py · f @ 4`", "[a.py · f](s/a.py#L4-L9)", "s/a.py L4 · f · 4be1c09"]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return FileTree(tmp_path_factory.mktemp("empty").resolve())


@pytest.mark.slow
@searching(400)
@given(st.lists(st.sampled_from(MARKS + WORDS + WHOLE) | st.text(max_size=2), max_size=40))
def test_any_text_gives_ordered_citations_whose_offsets_hold(tree, pieces):
    text = "".join(pieces)
    found = find_citations("note.md", text, tree)
    assert [c.span for c in found] == sorted(c.span for c in found)
    for citation in found:
        before = text[: citation.span[0]].replace("\r\n", "\n").replace("\r", "\n")
        assert citation.line == before.count("\n") + 1
        assert citation.path
        assert all(text[a:b].isdigit() for a, b in citation.first_at + citation.last_at)
    rewritten = with_fixes(text, [(citation, (77, 88)) for citation in found])
    no_digits = str.maketrans("", "", "0123456789")
    assert rewritten.translate(no_digits) == text.translate(no_digits)


@pytest.mark.parametrize("run", sized(RUNS, RUNS[:1]))
def test_a_long_run_hides_no_later_citation(tree, run):
    long = run * sized(20_000, 3)
    text = f"{long}\n\n`s/a.py:{long}x`\n\n`s/b.py · name`"
    last = find_citations("note.md", text, tree)[-1]
    assert (last.path, last.anchor, last.exempt) == ("s/b.py", "name", "")
