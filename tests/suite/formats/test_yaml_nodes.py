import pytest


def test_scalars_stay_as_typed_and_know_their_lines(read):
    reading = read("yaml", "a: [no, 00420, 12, '12', !!str 12]\nb:\n  - TRUE\n---\n---\nc:\n")
    assert reading.data == [{"a": ["no", "00420", 12, "12", "12"], "b": [True]}, {"c": None}]
    b = reading.nodes[0].value["b"]
    assert (b.key_line, b.line) == (2, 3)


def test_own_keys_win_over_merged_ones_and_earlier_over_later(read):
    text = "- &a {x: 1, y: 1}\n- &b {x: 2, z: 2}\n- {y: 3, <<: [*a, *b]}\n- {'<<': 1}"
    assert read("yaml", text).cases[2:] == [{"x": 1, "y": 3, "z": 2}, {"<<": 1}]


def test_an_alias_does_not_move_its_anchor(read):
    entries = read("yaml", "a: &x [1]\nb: *x").nodes[0].value
    assert [node.key_line for node in entries.values()] == [1, 2]


def test_every_problem_is_listed(read):
    read("yaml", "a: 1\na: 2\nb: {{ name }}\nc: !help me\nd: *bold*\n").refused(
        (2, "first on line 1"), (3, "quotes"), (4, "tag !help"), (5, "punctuation")
    )


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("id: a\ninput: Note: this", 2, "colon"),
        ("id: a\ninput: {{ total }} due", 2, "{{"),
        ("state:\n\ta: 1", 2, "tabs"),
        ("id: a\ninput: 'open\n\nk: 1\n", 2, "never closed"),
        ('input: "C:\\data"', 1, "single quotes"),
        ("input: 'it's'", 1, "twice"),
        ("id: a\ninput:hi\nk: 1", 2, "space after"),
        ("id: 好\ninput: \x07", 2, "U+0007"),
        ("id:\u00a0a\ninput: b", 1, "no-break"),
        ("```yaml\nid: a\n```", 1, "code fence"),
        ("a: *b", 1, "no &b"),
        ("a: &a [*a]", 1, "cycle"),
        ("<<: 1", 1, "takes a mapping"),
        pytest.param("[" * 100_000, 1, "100 levels", id="deep"),
        pytest.param(f"- &a {'[' * 60}{']' * 60}\n- {'[' * 60}*a", 2, "100 levels", id="aliased"),
    ],
)
def test_refusals_give_the_line_and_the_cause(read, text, line, words):
    read("yaml", text).refused((line, words))


def test_nesting_up_to_the_limit_is_read(read):
    assert len(read("yaml", "[" * 100 + "]" * 100).data) == 1


def test_an_alias_bomb_is_refused(read):
    levels = [f"- &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12)]
    read("yaml", "\n".join(["- &a0 x", *levels])).refused((8, "5,000,000"))
