from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit.assertions.expressions import holds, mentions, value_of
from evalkit.assertions.view import View

FIELDS = {
    "text": "Pay 12\0 and 30",
    "state": {"n": 2, "f": 2.0, "none": None, "huge": 2**70, "odd": "\ud800"},
    "actions": [{"name": "pay"}],
    "history": [{"actions": [{"name": "look"}]}],
    "given": {"many": list(range(10_001))},
    "expected": [2**70 + 1, 2**70],
}


@pytest.mark.parametrize(
    "source",
    [
        '"pay" in action_names && history[0].action_names == ["look"] && history[0].turn == 1',
        "state.n == state.f && state.n < 2.5 && size(actions) < 1.5",
        "state.none == null && has(state.none) && state.?other.orValue(1) == 1",
        "state.huge > 1 && size(state.odd) == 1",
        r'text.endsWith("30") && text.contains("\x00") && text.matches("2[\\x00-\\x01]")',
        'text.substring(12, size(text)) == "30" && "中文".substring(1, 2) == "文"',
        '"substring(" + "matches(" == "substr" + "ing(matches("',
        r'sum(findall(text, "\\d+").map(n, int(n))) == 42 && sum([1, 0.5]) == 1.5',
        'findall("a1", "(a)(1)") == [["a", "1"]] && fold("Ａ  B") == "a b"',
        "parse_json('{\"a\": [null]}').a[0] == null",
        'glob("a/b/c.py", "a/**/*.py") && glob("c.py", "**/[a-c].p?") && !glob("a/b", "*")',
        '!glob("src/../key", "src/**") && !glob("axpy", "a.py")',
        "state.missing || true",
        "cel.bind(n, state.n, n * n == 4)",
    ],
)
def test_true_expressions(verdict, source):
    assert verdict("expr", source, **FIELDS) == "pass"
    assert verdict("expr", f"!({source})", **FIELDS) == "fail"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("state.n", "gave a number"),
        ("state.none", "gave null"),
        ("state.missing != 1", "state.missing is missing"),
        ("true || size(prompts) == 0", "`prompts` was not observed"),
        ("before.n == 1", "no `before`"),
        ("state.n * 1.5 > 1", "double()"),
        ("given.many.all(n, n >= 0)", "10,000 iterations"),
        ("expected[0] == expected[1]", "beyond 64 bits"),
        ("state.?n", "orValue"),
        ('text.substring(0, 99) == ""', "outside"),
        ("sum([true]) == 1", "takes numbers"),
        ("parse_json(text) != null", "parse_json()"),
    ],
)
def test_errors_say_why(verdict, message, source, words):
    assert verdict("expr", source, **FIELDS) == "error"
    assert words in message("expr", source, **FIELDS)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ('state.text == "before" // history', {"state"}),
        ("state.?before.hasValue() && r'\\' != text", {"state", "text"}),
        ("actions.all(text, text.name != '')", {"actions"}),
        ("actions.all(text, text.name != '') && text != ''", {"actions", "text"}),
        ("state.all(state, state != '')", {"state"}),
        ("cel.bind(before, 1, before == turn)", {"turn"}),
        ("findall(text, 'a') == []", {"text"}),
    ],
)
def test_mentions(source, names):
    assert mentions(source) == names


def test_a_failure_shows_the_values(message):
    shown = message("expr", 'state.n > 5 && actions[0].name.contains("x")', **FIELDS)
    assert 'state.n = 2, actions.0.name = "pay"' in shown


def test_items_do_not_share_a_cache():
    view = View({"state": {"all": ["a\0", "b"]}})
    items = value_of("state.all", view)
    assert items == ["a\0", "b"]
    assert [holds("item == state.all[1]", view.with_item(one)) for one in items] == [False, True]


def test_threads_get_their_own_answers():
    def work(number):
        return value_of(f"sum([turn, {number % 7}])", View({"turn": number}))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(400))) == [n + n % 7 for n in range(400)]
