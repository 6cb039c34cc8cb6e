import pytest

from evalkit.syntax.markdown import plain, prose_lines


def test_a_comment_marker_in_a_fence_hides_nothing_after_it():
    text = "```\n<!-- open\n```\nMAX: 3\n<!-- MIN: 1\nLOW: 2 -->\n> <!-- X: 1 -->\rLast\r"
    assert [line for _, line, _ in prose_lines(text)] == ["MAX: 3", "Last"]


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [(r"List\<Order\>", "List<Order>"), ("<b>`MAX`</b> &amp; `<a>`", "MAX & <a>")],
)
def test_plain_text_is_what_a_reader_sees(markdown, shown):
    assert plain(markdown) == shown
