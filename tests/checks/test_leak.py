import json
import random

import pytest
from rapidfuzz.distance import Indel

from evalkit.checks.leak import check_leak
from evalkit.checks.near_copies import ConversationIndex
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite
from tests.support import REPO

ENGLISH = "My printer jams on every page, and I don't know why."
CHINESE = "我的打印机每一页都卡纸，请派人来修。"
OTHER = "Where is the parcel that I ordered on Monday?"


def case(name, *inputs, **more):
    turns = [{"input": each} for each in inputs]
    return {"id": name, "turns": turns, "require_text": "fine", **more}


def checked(root):
    loaded = load_project(root)
    return check_leak(loaded, load_suite(loaded))


def leak(project, dev, holdout=(), files=None):
    project.write("evalkit.toml", 'sources = ["src"]' if files else "")
    for name, text in (files or {}).items():
        project.write(f"src/{name}", text.encode() if isinstance(text, str) else text)
    for split, cases in (("dev", dev), ("holdout", holdout)):
        if cases:
            project.write(f"cases/{split}/cases.yaml", json.dumps(cases, ensure_ascii=False))
    return checked(project.root)


def places(result):
    return [(found.file, found.line) for found in result.findings]


@pytest.mark.parametrize(
    ("given", "source"),
    [
        (ENGLISH, f"# {ENGLISH}"),
        (ENGLISH, "MY  PRINTER JAMS on every page and I don’t know why"),
        (ENGLISH, "Ｍｙ ｐｒｉｎｔｅｒ jams on ev\u200bery page, and I don&#39;t know why"),
        (ENGLISH, "> My printer jams on\r\n> every page, and I\r\n> don't know why."),
        (
            ENGLISH,
            "x = ('My prin'  # a remark\n f'ter jams on every page, and I don\\'t know why')",
        ),
        (ENGLISH, 'x = "My printer jams " +\n "on every page, and " +\n `I don\'t know why.`'),
        (
            ENGLISH,
            's = "My printer jams "\ntext += "on every page, "\ntext += "and I don\'t know why"',
        ),
        (
            ENGLISH,
            'b.append("My printer jams ");\nbuf.append("on every page, and I don\'t know why");',
        ),
        (ENGLISH, '["My printer jams",\n "on every page,",\n "and I don\'t know why"].join(" ")'),
        (ENGLISH, '"My printer ja\\\n    ms on every page,\\nand I don\'t know why"'),
        (ENGLISH, "My printer jams on each page, and I don't know why."),
        (ENGLISH, "My old printer jams on every page and I do not know why"),
        (ENGLISH, "'a'  # My printer jams on every page, and I don't know why\n'b'"),
        (CHINESE, json.dumps(CHINESE)),
        (CHINESE, "".join(f"\\u{{{ord(each):x}}}" for each in CHINESE)),
        (CHINESE, repr(CHINESE.encode())),
        (CHINESE, '("我的打印机"\n "每一页都卡纸,"\n "请派人来修")'),
        (CHINESE, "例如我的打印机每页都卡纸\n请派人来修的时候"),
        ("我要申请全额退款", "用户说我要申请全额退款时"),
        ("sixteen letters!", "sixteen letters!"),
        ("Принтер жуёт каждую страницу", json.dumps("Принтер жуёт каждую страницу")),
        ({"kind": "chat", "parts": [{"text": ENGLISH}]}, ENGLISH),
        (
            {"day": "2031-04-05", "seat": "row 14 left"},
            "{'day': '2031-04-05', 'seat': 'row 14 left'}",
        ),
        ({"day": "2031-04-05", "seat": "row 14 left"}, "day: 2031-04-05\nseat: row 14 left"),
        (" ".join(f"word{n}" for n in range(900)), "\n".join(f"word{n}" for n in range(900))),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_pasted_input_is_found_at_its_line(project, given, source):
    result = leak(project, [case("jam", "hi", given)], files={"a.py": f"one\n\n{source}\nlast\n"})
    assert (result.verdict, places(result)) == ("fail", [("src/a.py", 3)])
    assert result.findings[0].debt == "jam"


@pytest.mark.parametrize(
    ("given", "source"),
    [
        ("fifteen letters", "fifteen letters"),
        ("我要申请退款吧", "我要申请退款吧"),
        ("Cancel my subscription", "def cancel_my_subscription(): cancelMySubscription()"),
        ("Printer not working", 'WORDS = ("printer", "not working")'),
        ("Do not try again.", 'rf"{NOT}(?:try again|retry)"'),
        (ENGLISH, "If the printer jams on every page, ask for its model."),
        ({"type": "confirm_button_clicked"}, 'if type == "confirm_button_clicked":'),
    ],
)
def test_shared_words_are_no_leak(project, given, source):
    result = leak(project, [case("a", given), case("b", OTHER)], files={"a.py": source})
    assert (result.verdict, result.findings) == ("pass", [])


def test_each_copy_is_a_debt_of_its_own(project):
    files = {"a.md": f"{ENGLISH}\n{ENGLISH}\n", "b.md": ENGLISH}
    result = leak(project, [case("a", ENGLISH)], files=files)
    assert places(result) == [("src/a.md", 1), ("src/a.md", 2), ("src/b.md", 1)]


def test_allow_leak_excuses_only_a_dev_case_and_holdout_stays_sealed(project):
    dev = [case("shown", ENGLISH, allow_leak="few-shot")]
    assert leak(project, [*dev, case("b", OTHER)], files={"a.md": ENGLISH}).verdict == "pass"
    holdout = [case("zebra", ENGLISH, allow_leak="few-shot")]
    result = leak(project, dev, holdout, {"a.md": ENGLISH})
    assert places(result) == [("src/a.md", 1), ("cases/dev/cases.yaml", 1)]
    assert [found.debt for found in result.findings] == ["", ""]
    assert "zebra" not in repr(result) and "printer" not in repr(result)


@pytest.mark.parametrize(
    ("dev", "holdout", "verdict"),
    [
        ([ENGLISH, "yes"], [ENGLISH.upper(), "Yes!"], "fail"),
        ([ENGLISH], [ENGLISH.replace("jams", "jammed")], "fail"),
        ([{"a": CHINESE, "b": 1}], [{"b": 1, "a": CHINESE}], "fail"),
        (["yes please", "the red one"], ["yes please", "the red one"], "fail"),
        ([ENGLISH], [ENGLISH.replace("printer", "fax")], "pass"),
        ([ENGLISH, OTHER], [ENGLISH, "Send someone tomorrow."], "pass"),
        (["yes please"], ["yes please"], "pass"),
    ],
)
def test_whole_conversations_are_compared_between_splits(project, dev, holdout, verdict):
    result = leak(
        project, [case("a", *dev), case("b", OTHER)], [case("c", *holdout), case("d", "z" * 20)]
    )
    assert result.verdict == verdict
    assert "no `sources`" in result.summary


def test_the_quick_comparison_agrees_with_comparing_every_pair():
    chance = random.Random(1)
    base = chance.choices("abcdhlpt ", k=60)
    texts = [
        "".join(each if chance.random() > 0.05 else chance.choice(["", "dx"]) for each in base)
        for _ in range(200)
    ]
    known = ConversationIndex(texts[:5])
    expected = [any(Indel.distance(a, b) * 20 <= len(a + b) for b in texts[:5]) for a in texts[5:]]
    assert [known.repeated_by(text) is not None for text in texts[5:]] == expected
    assert set(expected) == {True, False}


@pytest.mark.parametrize(
    ("given", "files", "said"),
    [
        (ENGLISH, None, "[gate.skip]"),
        ("hi", {"a.py": "hi"}, "16 characters"),
        (ENGLISH, {"logo.png": b"\x89PNG\0"}, "no readable text"),
        (ENGLISH, {"a.py": "x", "prompt.txt": ENGLISH.encode("utf-16")}, "UTF-8"),
    ],
)
def test_nothing_checked_is_an_error(project, given, files, said):
    result = leak(project, [case("a", given)], files=files)
    assert result.verdict == "error"
    assert said in repr(result)


def test_an_image_is_passed_over_and_sources_that_match_nothing_are_not(project):
    files = {"a.py": "x", "logo.png": b"\x89PNG\0"}
    assert leak(project, [case("a", ENGLISH)], [case("b", OTHER)], files).verdict == "pass"
    project.write("evalkit.toml", 'sources = ["gone/*.py"]')
    assert checked(project.root).verdict == "error"


def test_the_example_has_no_leak():
    assert checked(REPO).verdict == "pass"
