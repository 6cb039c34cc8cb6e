"""What a user reads about an expression, word for word, and the edges of the runtime."""

from evalkit.assertions import cel_runtime, expressions
from evalkit.assertions.expressions import holds, value_of
from evalkit.assertions.registry import faults
from evalkit.assertions.view import View

STATE = {"n": 2, "a-b": [5, {"c": 6}], "s": "abc"}


def test_refusals():
    for source, wanted in [
        ("stat.a", 'unknown variable "stat"; did you mean "state"? (in "stat.a")'),
        ("sise (text)", 'unknown function "sise"; did you mean "size"? (in "sise (text)")'),
        (
            "1 < 2.5 && stat",
            'unknown variable "stat"; did you mean "state"? (in "1 < 2.5 && stat")',
        ),
        ("text.sum()", 'wrong use of sum() in "text.sum()"'),
        ("item == 1", 'unknown variable "item": only an invariant with `each` has one'),
        ("'X' in actions", "'X' in actions can never be true; write 'X' in action_names"),
        (
            "true && 'X' in prompts",
            "'X' in prompts can never be true; write prompts.exists(p, p.text.contains('X'))",
        ),
        ("text.matches('(')", 'bad regex "(": missing ) at position 1'),
        (
            "1 < 2.5 && 1 + 'a'",
            "the expression \"1 < 2.5 && 1 + 'a'\" does not compile: "
            "found no matching overload for '_+_' applied to '(int, string)'",
        ),
    ]:
        assert faults("expr", source) == [wanted]


def test_a_misspelt_method_is_matched_to_a_known_one():
    for name in ("contains", "startsWith", "endsWith", "matches", "exists", "findall"):
        assert f'did you mean "{name}"?' in faults("expr", f"text.{name}s('a')")[0]


def test_sources_that_only_look_wrong():
    for source in [
        "'X' in actions[0]",
        "input in actions",
        "'X' != actions",
        "[['X']].all(actions, 'X' in actions)",
        "text.matches('(' + ')') && text.contains('(')",
    ]:
        assert faults("expr", source) == []


def test_a_failure_shows_each_path_once(message):
    for source, seen in [
        ("1  >\n 2", "false"),
        ("state.n > 5 || state.n < 0", "state.n = 2"),
        ("state['a-b'][1].c == turn", "state.a-b.1.c = 6, turn = 1"),
        ('state["s"].size() == 0', 'state.s = "abc"'),
        ("state.`a-b`[turn - 1] == 0", 'state.a-b = [5, {"c": 6}], turn = 1'),
        ("state.?turn.?x.hasValue()", "state.turn.x is missing"),
        ("state.?s.orValue('') == ''", 'state.s = "abc"'),
        ("(state.n > 5 ? turn : 0) == 9", "state.n = 2, turn = 1"),
        ("tags[turn] == 'a'", 'tags = ["a", "b"], turn = 1'),
    ]:
        said = message("expr", source, state=STATE, turn=1, tags=["a", "b"])
        assert said == f"expected {' '.join(source.split())} to be true; saw {seen}"


def test_long_sources_and_values_are_cut(message):
    source = " || ".join(f"state.k{number} == '{'b' * 90}'" for number in range(5))
    said = message("expr", source, state={f"k{number}": "a" * 500 for number in range(5)})
    expected, seen = said.removeprefix("expected ").split(" to be true; saw ")
    assert (expected, len(seen), seen[-1]) == (source[:399] + "…", 800, "…")


def test_errors(message):
    for source, wanted in [
        ("state.n", '"state.n" gave a number, 2, not true or false'),
        (
            "state.z == 1",
            'Key not found in map: "z"; if it is optional, test it first with has() '
            "(state.z is missing)",
        ),
        (
            "has(state.n.z)",
            "a key was looked for in a value that is not a mapping (state.n.z is missing)",
        ),
        (
            "state.?n",
            "the expression gave an optional value; end it with orValue() or hasValue() "
            "(state.n = 2)",
        ),
        (
            "state.n * 1.5 > 1",
            "No matching overloads found : _*_(int64, double); arithmetic needs "
            "one type of number, so wrap the integer in double() (state.n = 2)",
        ),
        ("1 / 0 == 1", "divide by zero"),
        (
            "lists.range(10001).all(n, true)",
            "the expression passed the limit of 10,000 iterations; use a `python` assertion",
        ),
        ("'abc'.substring(4) == ''", "substring(4, 3) is outside a text of size 3"),
        ("'abc'.substring(-1, 2) == ''", "substring(-1, 2) is outside a text of size 3"),
        ("sum(['1']) == 1", 'sum() takes numbers, not "1"'),
        ("parse_json('NaN') == 1", 'parse_json() was given "NaN": NaN is not JSON'),
        (
            f"parse_json('{'a' * 99}') == 1",
            f'parse_json() was given "{"a" * 78}…: Expecting value: line 1 column 1 (char 0)',
        ),
        ("duration('1s')", "the expression gave a timedelta, which is not JSON data"),
    ]:
        assert message("expr", source, state=STATE) == wanted
    assert "double()" not in message("expr", "state.n + state.s == 1", state=STATE)


def test_data_that_the_runtime_cannot_hold(message):
    for state, wanted in [
        ("\ufdd0", "expressions cannot read text that holds the non-character U+FDD0"),
        ([2**64, 2**64 + 1], "two integers beyond 64 bits are too close for an expression"),
    ]:
        assert message("expr", "state == 1", state=state) == wanted
    assert "too close" in message("expr", "state == given", state=2**64, given=2**64 + 1)


def test_data_comes_back_from_the_runtime():
    for sent, back in [
        ({"b\0": ["é\0", None, 1.5], "a": 1}, {"a": 1, "b\0": ["é\0", None, 1.5]}),
        ("a\ud800", "a\ufffd"),
        ([2**64 - 1, -(2**63)], [2**64 - 1, -(2**63)]),
        ([2**64, 2**64, -(2**63) - 1], [2.0**64, 2.0**64, -(2.0**63)]),
        ({"n": 2**1022}, {"n": 2.0**1022}),
        ([2**1024 - 1, -(2**1024)], [float("inf"), float("-inf")]),
    ]:
        assert repr(value_of("state", View({"state": sent}))) == repr(back)


def test_functions():
    for source, wanted in [
        ("'abc'.substring(1)", "bc"),
        ("'abc'.substring(0, 0) + 'abc'.substring(3)", ""),
        ("matches('abc', 'b') && !'abc'.matches ('B')", True),
        (r"'中'.matches ('(?<!a)中')", True),
        ("{'matches': 1}.matches", 1),
        ("sum([1, 2])", 3),
        ("sum([0.1, 0.2, 0.3])", 0.6),
        ("parse_json('[18446744073709551616]')", [2.0**64]),
        (r"'\000\u0000\U00000000\X00\\x00'", "\0\0\0\0\\x00"),
        (r"r'\x00' + '' // 'comment", r"\x00"),
        ("{2: 'b', 'a': 1, 1: 'c'}", {1: "c", 2: "b", "a": 1}),
    ]:
        assert repr(value_of(source, View({}))) == repr(wanted), source


def test_glob():
    for pattern, hits, misses in [
        ("**/a", ["a", "b/c/a"], ["ba"]),
        ("a/**", ["a/b/c", "a/\n"], ["b/a/c"]),
        ("./a?", ["ab", "./ab"], ["a", "abc", "Ab"]),
        ("a?b", ["a.b"], ["a/b"]),
        ("*", ["", "abc"], ["a/b"]),
        ("", [""], ["."]),
        ("a[!b]c", ["axc", "aXc"], ["abc", "a/c"]),
        ("[b]", ["b"], ["[b]"]),
        ("[\\d]", ["\\", "d"], ["1", "X"]),
        ("[a", ["[a"], ["a"]),
    ]:
        views = {path: View({"text": path, "input": pattern}) for path in hits + misses}
        assert [path for path in views if holds("glob(text, input)", views[path])] == hits, pattern


def test_a_remembered_answer_is_only_for_the_same_data():
    for first, second in [(1, 1.0), (1, True), (2**70, "\ud800")]:
        source = "type(state) == int || state == 1180591620717411303424.0"
        assert [holds(source, View({"state": one})) for one in (first, second)] == [True, False]


def test_the_same_data_is_not_evaluated_again_until_memory_is_full(monkeypatch):
    runs, run = [], cel_runtime.run
    monkeypatch.setattr(cel_runtime, "run", lambda *args: runs.append(args) or run(*args))
    monkeypatch.setattr(expressions, "_MEMO_ENTRIES", 2)
    counts = []
    for turn in (1, 2, 1, 3, 1):
        assert holds("turn > 1", View({"turn": turn})) == (turn > 1)
        counts.append(len(runs))
    assert counts == [1, 2, 2, 3, 4]


def test_one_view_serves_many_checks():
    view = View({"text": "a", "turn": 1, "prompts": [{"text": "b"}]})
    assert [value_of(source, view) for source in ("text", "turn", "text")] == ["a", 1, "a"]
    inner = view.with_item(1).with_item(2)
    assert (value_of("item", inner), value_of("item", view.with_item(3))) == (2, 3)
    assert inner.reply() is view.reply()
    assert inner.prompts() is view.prompts()


def test_other_variables_can_be_declared():
    declared = ("row", "other")
    assert cel_runtime.run("row + 1", cel_runtime.activation({"row": 1}, declared), declared) == 2
    assert cel_runtime.is_free("row", "other.all(x, row)", declared)
    assert not cel_runtime.is_free("row", "other.all(row, row)", declared)
