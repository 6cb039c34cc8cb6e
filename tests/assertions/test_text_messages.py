"""What a user reads, and what is highlighted, when a text check fails."""

import pytest

from evalkit.assertions.registry import evaluate
from evalkit.assertions.text import excerpt, matches, spans
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck
from evalkit.syntax import patterns


def test_require_text(message):
    for matcher, wanted in [
        ("z", 'contain "z"; saw'),
        ({"word": "z"}, 'contain the word "z"; saw'),
        ({"equals": "z"}, 'equal "z"; saw'),
        ({"number": 5}, "contain the number 5; saw"),
        ({"regex": "z"}, 'match the pattern "z"; saw'),
        ({"any": ["y", "z"]}, 'contain any of ["y", "z"]; saw'),
        ({"contains": "A", "case_sensitive": True}, 'contain "A" in that letter case; saw'),
        ({"contains": "a", "times": 1}, 'contain "a" exactly 1 time; saw it 2 times in'),
        ({"contains": "b", "times": {"min": 2}}, 'contain "b" at least 2 times; saw it 1 time in'),
        ({"contains": "a", "times": {"max": 1}}, 'contain "a" at most 1 time; saw it 2 times in'),
        (
            {"contains": "a", "times": {"min": 3, "max": 4}},
            'contain "a" 3 to 4 times; saw it 2 times in',
        ),
    ]:
        said = message("require_text", matcher, text="a b a")
        assert said == f'expected the reply to {wanted} "a b a"'


def test_forbid_text(message):
    said = message("forbid_text", "times", text="Many times")
    assert said == 'expected the reply not to contain "times"; saw "Many times"'


def test_prompts(message):
    one, two = {"text": "one"}, {"text": "two", "to": "planner"}
    for prompts, seen in [
        ([], "no prompts"),
        ([one], '"one"'),
        ([one, two], "2 prompts without it"),
    ]:
        said = message("require_prompt", "z", prompts=prompts)
        assert said == f'expected some prompt to contain "z"; saw {seen}'
    for phrase, place in [("one", "prompt 1"), ("two", 'prompt 2, to "planner"')]:
        said = message("forbid_prompt", phrase, prompts=[one, two])
        assert said == f'expected no prompt to contain "{phrase}"; saw "{phrase}" in {place}'
    twice = {"word": "one", "times": 2}
    assert message("require_prompt", twice, prompts=[one]).endswith('saw it 1 time in "one"')
    assert "saw it 2 times" in message("forbid_prompt", twice, prompts=[{"text": "one one"}])


def test_an_excerpt_is_160_characters_from_60_before_the_match():
    for matcher, found in [("z", "z"), ({"regex": "z"}, "z"), ({"number": 7}, "7")]:
        for lead in (100, 3999, 4000, 9000):
            text = "a" * lead + found + "b" * 200 + found
            assert excerpt(matcher, text) == f'"…{"a" * 60}{found}{"b" * 99}…"'
    assert excerpt("z", "a" * 159 + "z") == f'"{"a" * 159}z"'
    assert excerpt("z", "a" * 160 + "z") == f'"…{"a" * 60}z"'
    assert excerpt("z", "z" + "a" * 160) == f'"z{"a" * 159}…"'
    assert excerpt("z", "a" * 161) == f'"{"a" * 160}…"'
    assert excerpt("z", "\0" * 160) == '"' + ("\\u0000" * 67)[:398] + "…"


def test_an_excerpt_finds_a_match_that_spans_a_long_stretch():
    assert "yz" in excerpt("yz", "a" * 3999 + "yz" + "b" * 999)
    assert "<" in excerpt({"regex": "<a+>"}, "b" * 999 + "<" + "a" * 9000 + ">")
    assert excerpt({"number": 8}, "a" * 3999 + "48" + "b" * 999 + "8").endswith('b8"')


def test_highlights_cover_the_text_as_it_was_written():
    for matcher, text, wanted in [
        ("a", "A b a", ["A", "a"]),
        ("b c", "a   B\n\nc d", ["B\n\nc"]),
        ("ss", "Straße", ["ß"]),
        ("é", "e\u0301x e\u0301", ["e\u0301", "e\u0301"]),
        ("x", "e\u0301x", ["x"]),
        ("가", "\u1100\u1161 b", ["\u1100\u1161"]),
        ("b", "\u1100\u1161\u11a8\u1100\u1161b", ["b"]),
        ("ガ", "ｶﾞ ｶ", ["ｶﾞ"]),
        ("文字", "中 文 字 x", ["文 字"]),
        ({"contains": "B", "case_sensitive": True}, "ßß b B c", ["B"]),
        ({"word": "b"}, "a™ b™", ["b"]),
        ({"equals": "yes"}, " Yes  ", [" Yes  "]),
        ({"equals": "yes"}, "no", []),
        ({"regex": "b+"}, "ßß bb B", ["bb"]),
        ({"regex": "b", "case_sensitive": False}, "b B", ["b", "B"]),
        ({"number": -8}, "ßß -$8, -8.0 and 8", ["-$8", "-8.0"]),
        ({"any": ["pay", "payment", "men"]}, "payment pay", ["payment", "pay"]),
        ({"any": ["b", "a"]}, "ab", ["a", "b"]),
        ({"any": ["ab", "bc"]}, "abc", ["ab"]),
        ({"any": ["a", "b"], "case_sensitive": True}, "A b", ["b"]),
        ({"regex": "("}, "(", []),
    ]:
        assert [text[start:end] for start, end in spans(matcher, text)] == wanted, matcher
    assert spans({"any": ["a", "b"]}, "b a b a", 3) == [(0, 1), (2, 3), (4, 5)]


def test_edges_of_matching():
    cased = {"case_sensitive": True}
    for matcher, hits, misses in [
        (" no", ["a no", "说no"], ["piano", "no"]),
        ("no ", ["no b", "no了"], ["note", "no"]),
        ({"contains": " no", "times": 1}, ["a note piano"], ["piano"]),
        ({"contains": "no ", "times": 1}, ["piano note"], ["note"]),
        ({"word": "a-a"}, ["ba-a-a"], ["ba-a"]),
        ({"word": "a中"}, ["a中b"], ["ba中"]),
        ({"word": "中a"}, ["b中a"], ["中ab"]),
        ({"word": "m²"}, ["5 m²"], ["5 m"]),
        ({"word": "Ab", **cased}, ["é Ab"], ["é ab"]),
        ({"any": ["A", "z"], "times": 1, **cased}, ["A a"], ["a", "A A"]),
        ({"any": ["A", "B"], "times": 2, **cased}, ["A a B"], ["A b"]),
        ({"any": [{"word": "a", "times": 2}], **cased}, ["a a A"], ["a A"]),
        ({"any": [{"regex": "a"}], "case_sensitive": False}, ["A"], ["b"]),
        ({"number": "+8"}, ["8"], ["-8"]),
        ({"number": " -8 "}, ["x -8", "5−8", "-$8", "5 -8 ", "3天-8度"], ["5°-8", "--8", "5％-8"]),
        ({"number": 8}, ["$8-", "8 -", "5天-8天内"], ["０8", "天-8天"]),
        ({"number": 0}, ["0", "0.0"], ["00"]),
    ]:
        assert [text for text in hits + misses if matches(matcher, text)] == hits, matcher


def test_what_cannot_be_checked_says_why(message, monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.01)
    slow, text = {"regex": "^(a|aa)+$"}, "a" * 80 + "!"
    for matcher in (slow, {**slow, "times": 1}, {"any": [slow, "z"]}):
        assert message("require_text", matcher, text=text) == (
            'the pattern "^(a|aa)+$" passed the time limit of 0.01 second on one text; '
            "simplify it, starting with nested or overlapping repeats"
        )
    assert '+$" passed the time limit' in message(
        "expr", 'findall(text, "^(a|aa)+$") == []', text=text
    )
    assert message("require_text", "a") == (
        "`text` was not observed; have the agent report it, or check something else"
    )


def test_specs_that_skipped_validation_are_errors():
    for kind, spec, wanted in [
        ("require_text", {"wrod": "a"}, '{"wrod": "a"} is not a text matcher'),
        ("require_text", {"number": "a"}, '"a" is not a number'),
        ("judge", {}, '"judge" cannot be checked from the observation alone'),
    ]:
        with pytest.raises(CannotCheck) as caught:
            evaluate(Assertion("a", kind, spec), View({"text": "a"}))
        assert str(caught.value) == wanted
