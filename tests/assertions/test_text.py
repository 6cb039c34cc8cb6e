import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evalkit.assertions.text import matches, spans
from evalkit.core import secrets
from evalkit.syntax import patterns
from evalkit.syntax.words import fold

tricky = st.text("aAbß é\n\t\u200b\u3000’'中文，Ａ1ﬁ", max_size=20)


@pytest.mark.parametrize(
    ("matcher", "hits", "misses"),
    [
        ("won't", ["I WON’T", "wo\u200bn't", "ｗｏｎ＇ｔ"], ["wont", ""]),
        ("a b", ["a\n\t b", "a\u00a0b"], ["ab"]),
        ("账号im", ["账号 im", "账 号\nIM"], ["账号：im"]),
        ("strasse", ["Straße"], ["strase"]),
        ("café", ["cafe\u0301", "cafe\u200b\u0301"], ["cafe"]),
        (" no ", ["a no b", "说 no 了"], ["a note", "piano b"]),
        ("3,250 kg", ["3,250  KG"], ["3 crates, 250 kg"]),
        ({"contains": "Ab", "case_sensitive": True}, ["Ａb"], ["ab"]),
        ({"word": "cat"}, ["Cat.", "cats cat", "一只cat在", "cat™"], ["cats", "cat_", "1cat"]),
        ({"word": "caf"}, ["(caf)"], ["café"]),
        ({"word": "退款"}, ["已退款了", "VIP 退款 30"], ["退了款"]),
        ({"word": "क"}, ["क ख"], ["कि"]),
        ({"word": "c++"}, ["in C++."], ["c++x"]),
        ({"equals": "yes"}, [" Yes\n"], ["yes.", ""]),
        ({"equals": ""}, ["", "\n"], ["a"]),
        ({"regex": r"A\n\d"}, ["A\n1"], ["a\n1", "A 1"]),
        ({"regex": "a", "case_sensitive": False}, ["A"], ["b"]),
        ({"any": ["A", {"word": "b"}], "case_sensitive": True}, ["A", "b"], ["a", "B", "bb"]),
        ({"contains": "aa", "times": 2}, ["aaaa"], ["aaa", "aa aa aa"]),
        ({"word": "a", "times": {"min": 1, "max": 2}}, ["a", "a a aa"], ["aa", "a a a"]),
        ({"contains": "a", "times": {"max": 1}}, ["", "a"], ["aa"]),
        ({"any": ["pay", "payment"], "times": 2}, ["payment,  pay"], ["payment"]),
        (
            {"number": 8},
            ["8.", "8.0", "5-8", "8-9", "共8个", "８", "$8", "No.8", "7,8,9", "8，100", "- 8"],
            ["48", "-8", "−8", "8.5", "1,008", "8,000", "0.8", ".8", "1.8.2", "8e3", "气温-8"],
        ),
        (
            {"number": 8},
            ["5天-8天", "5%-8%", "5–8", "R-8", "8kg"],
            ["-$8", "008", "４８", "4\u200b8"],
        ),
        ({"number": "23,553"}, ["23553", "$23,553.00", "２３，５５３"], ["123,553", "23,5530"]),
        ({"number": -8}, ["-8", "(−8)"], ["8", "5-8"]),
        ({"number": 0.1}, ["0.10", "is .1"], ["10.1", "0.11"]),
        ({"number": 102}, ["102"], ["10²"]),
        ({"number": 2**70}, [str(2**70)], [str(2**70 + 1)]),
    ],
)
def test_text_matchers(verdict, matcher, hits, misses):
    for text in hits + misses:
        wanted = ("pass", "fail") if text in hits else ("fail", "pass")
        seen = tuple(verdict(kind, matcher, text=text) for kind in ("require_text", "forbid_text"))
        assert seen == wanted, text


def test_prompts(verdict, message):
    prompts = [{"text": "one"}, {"text": "two", "to": "planner"}]
    assert verdict("require_prompt", "two", prompts=prompts) == "pass"
    assert verdict("require_prompt", "one two", prompts=prompts) == "fail"
    assert 'prompt 2, to "planner"' in message("forbid_prompt", "two", prompts=prompts)
    assert verdict("require_prompt", "x", prompts=[]) == "fail"
    assert verdict("forbid_prompt", "x", prompts=[]) == "pass"


@pytest.mark.parametrize("kind", ["require_text", "forbid_text", "require_prompt", "forbid_prompt"])
def test_an_unobserved_field_is_an_error(verdict, kind):
    assert verdict(kind, "x") == "error"


def test_a_slow_pattern_is_an_error_wherever_it_is_used(verdict, monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.02)
    slow, text = "^(a|aa)+$", "a" * 80 + "!"
    assert verdict("forbid_text", {"regex": slow}, text=text) == "error"
    assert verdict("forbid_text", {"any": [{"regex": slow}, "!"]}, text=text) == "fail"
    assert verdict("state", {"$not": {"$regex": slow}}, "a", state={"a": text}) == "error"
    assert verdict("expr", f'!text.matches("{slow}")', text=text) == "error"
    assert verdict("schema", {"not": {"pattern": slow}}, text=f'"{text}"') == "error"


def test_a_pattern_starved_by_other_threads_gets_more_time():
    def attempt(seconds):
        if seconds <= patterns.PATTERN_SECONDS:
            raise TimeoutError
        return "done"

    assert patterns._limited("a", attempt) == "done"


def test_the_excerpt_shows_a_match_deep_in_a_reply(message):
    shown = message("forbid_text", "refund", text="文 字\n" * 9000 + "a REFUND here" + "x" * 900)
    assert "a REFUND here" in shown
    assert len(shown) < 400


def test_the_excerpt_never_cuts_through_a_secret(message, monkeypatch):
    for name, empty in [("_placeholders", {}), ("_values", {}), ("_pattern", None)]:
        monkeypatch.setattr(secrets, name, empty)
    secrets.register("KEY", "sk-abcdefghijklmnopqrstuvwxyz")
    assert "sk-abc" not in message(
        "require_text", "?", text="x" * 150 + "sk-abcdefghijklmnopqrstuvwxyz"
    )


@pytest.mark.slow
@given(st.text(max_size=30) | tricky)
def test_folding_twice_changes_nothing(text):
    assert fold(fold(text)) == fold(text)


@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_folds_as_the_full_path_does(text):
    assert fold(text) + "é" == fold(text + "é")


@given(tricky, tricky, tricky)
def test_a_literal_substring_matches_and_its_span_holds_it(before, phrase, after):
    assume(fold(phrase).strip())
    text = before + phrase + after
    assert matches(phrase, text)
    start, end = spans(phrase, text)[0]
    assert fold(phrase).strip() in fold(text[start:end])


@given(st.integers(-(10**12), 10**12), st.integers(-9, 9), st.sampled_from(["{}", "{:,}", "{}.0"]))
def test_a_number_matches_only_itself(number, other, style):
    text = f"It is {style.format(number)}."
    assert matches({"number": number}, text)
    assert matches({"number": other}, text) == (other == number)
