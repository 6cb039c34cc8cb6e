import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.assertions.registry import evaluate, kind_named
from evalkit.assertions.text import Text, spans
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion


@pytest.mark.parametrize(
    ("matcher", "hits", "misses"),
    [
        ("non-refundable", [f"non{dash}refundable" for dash in "‐‑‒–—−－"], ["non refundable"]),
        ("9–5", ["9-5"], ["95"]),
        ("—", ["a—b"], ["a-b"]),
        ("ラーメン", ["ラーメン"], ["ラ-メン"]),
        ("iade yapıldı", ["İADE YAPILDI", "I\u0307ade yapıldı"], ["ade yapıldı"]),
        ({"contains": "İade", "case_sensitive": True}, ["İade"], ["Iade", "iade"]),
        (
            "is paid now",
            [
                *(f"is {m}paid{m[::-1]} now" for m in ("*", "**", "***", "_", "__", "`", "**_")),
                "**is *paid*** now",
                "*it (**is** paid now)*",
                'is [paid](http://a.test/x_(y) "title") now',
                "is [**paid**][1] now\n\n[1]: http://a.test",
                "is **pa**id now",
            ],
            ["is * paid * now", "is *paid now", "`is *paid* now`", "is [paid][1] now"],
        ),
        ("b c", ["*a\nb* c"], ["*a\n\nb* c", r"\*b\* c"]),
        ("**paid**", ["is **paid**"], ["is paid"]),
        ("a.test/x", ["[here](http://a.test/x)"], ["here"]),
        ("234", ["**2**, 234"], ["2*3*4", "2**3**4", "2_3_4"]),
        ("snakecase", [], ["snake_case_name", "snake*case*name"]),
        ("snake_case is", [r"snake\_case is", "_snake_case_ is", "`snake_case` is"], []),
        ("注意：已退款了", ["**注意：**已*退款*了"], []),
        ({"word": "cat"}, ["_cat_", "c**a**t"], ["my_cat_1", "c**at**s"]),
        ({"equals": "yes"}, ["**Yes**", "`yes`\n"], ["**yes** sir"]),
        ({"contains": "a b", "times": 2}, ["a b, a **b**", "**a b** a b"], ["**a b**"]),
        ({"any": ["a b", "c d"], "times": 2}, ["*a* b `c d`"], ["*a b* c"]),
        ({"regex": "a b"}, ["*a b*"], ["*a* b"]),
        ({"word": "ขอบคุณ"}, ["ขอบคุณครับ", "ผมขอบคุณ"], ["ขอบใจ"]),
        ({"word": "ไม"}, [], ["ไม่"]),
        ({"word": "ก"}, [], ["เก", "กา"]),
        ({"word": "ok"}, ["ได้okครับ"], ["ได้okay"]),
        ({"word": "ຂອບໃຈ"}, ["ຂອບໃຈຫຼາຍ"], []),
        ({"word": "អរគុណ"}, ["អរគុណច្រើន"], []),
        ({"word": "ကျေးဇူး"}, ["ကျေးဇူးတင်ပါတယ်"], []),
    ],
)
def test_replies_and_prompts_are_read_alike(verdict, matcher, hits, misses):
    for text in hits + misses:
        fields = {"text": text, "prompts": [{"text": text}]}
        kinds = ("require_text", "forbid_text", "require_prompt", "forbid_prompt")
        wanted = ["pass", "fail"] if text in hits else ["fail", "pass"]
        assert [verdict(kind, matcher, **fields) for kind in kinds] == wanted * 2, text


@pytest.mark.parametrize(
    ("texts", "with_point", "with_comma"),
    [
        ([f"1{mark}250" for mark in "\u202f\u00a0\u2009'’"], [1250], [1250]),
        (["1,25,000", "125,000.00", "125'000.00"], [125000], [125000]),
        (["₹1,23,45,678.50"], [12345678.5], [12345678.5]),
        (["12,50 €", "€12,50", "EUR 12,5", "12,50 zł", "R$ 12,50", "12,50 Euro"], [12.5], [12.5]),
        (["**12,50** €", "12,50\u00a0€.", "12.50"], [12.5], [12.5]),
        (["1.250,50 €", "1\u202f250,50 €"], [1250.5], [1250.5]),
        (["−12,50 €", "-€12,50", "‑**12.5**"], [-12.5], [-12.5]),
        (["12,50", "12,50 European"], [12, 50], [12.5]),
        (["1,250", "1,250 €"], [1250], [1.25]),
        (["1.250"], [1.25], [1250]),
        (["1.250.000"], [], [1250000]),
        (["0.125"], [0.125], [0.125]),
        (["7,8,9", "7,8,9 €", "$7,8,9", "7, 8, 9", "7*8*9"], [7, 8, 9], [7, 8, 9]),
        (["3 250", "[3](http://a.test/250)"], [3, 250], [3, 250]),
        (["5'11"], [5, 11], [5, 11]),
        (["1.8.2"], [], []),
    ],
)
def test_the_numbers_that_a_text_states(texts, with_point, with_comma):
    for text in texts:
        found = [[float(number) for number in Text(text).numbers(mark)] for mark in ".,"]
        assert found == [with_point, with_comma], text


def test_highlights_stand_on_the_text_as_typed():
    for matcher, text, wanted in [
        ("been paid today", "It has been **paid** today.", ["been **paid** today"]),
        ("paid", "**paid** and paid", ["paid", "paid"]),
        ("iade no-1", "ß [İade](x) no‑1!", ["İade](x) no‑1"]),
        ({"equals": "yes"}, "**yes**", ["**yes**"]),
        ({"number": 1250}, "\u200b\u200b*a* **1\u202f250** €", ["1\u202f250"]),
        ("—", "ß a-b—c", ["—"]),
    ]:
        assert [text[start:end] for start, end in spans(matcher, text)] == wanted


@pytest.mark.parametrize(
    ("kind", "spec", "text"),
    [
        ("forbid_text", {"any": [{"number": 1.125}]}, "none"),
        ("require_text", {"number": "1.250,5"}, "1250,50 kg"),
        ("require_text", "is paid", "It is **paid**, is paid"),
    ],
)
def test_the_first_tampering_breaks_it(kind, spec, text):
    assertion, fields = Assertion("a", kind, spec, decimal_mark=","), {"text": text}
    edit = next(iter(kind_named(kind).edits(assertion, fields)))
    assert not evaluate(assertion, View(fields))
    assert evaluate(assertion, View(edit.applied_to(fields)))


def test_what_contradicts_a_ban():
    subjects = kind_named("require_text").subjects
    assert subjects("non-refundable")[0] in subjects("**Non‑refundable**")
    assert subjects("—")[0] not in subjects("-")


@given(st.text("ab1 *_`[]()\\\n~!<", max_size=30))
def test_rendering_only_leaves_characters_out(text):
    for shown in Text(text).rendered():
        places = [shown.as_typed((at, at + 1))[0] for at in range(len(shown.raw))]
        assert places == sorted(set(places))
        assert "".join(text[place] for place in places) == shown.raw
