import pytest

from evalkit.core.cases import Case, Suite, Turn
from evalkit.core.results import CheckResult
from evalkit.holdout.seal import Seal, screened

INPUTS = [
    "Is a refund slow for zebrawood chairs?",
    "我想把上周买的红木椅子退掉",
    "Yes please",
    "I want my money back now, thanks",
]


@pytest.fixture
def seal():
    names = ["late-chairs", "plain", "third", "fourth"]
    holdout = [
        Case(n, (Turn(text),), split="holdout") for n, text in zip(names, INPUTS, strict=True)
    ]
    dev = Case("dev", (Turn("I want my money back now, thanks a lot"),))
    return Seal(Suite((dev, *holdout), ()))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('Say "no" to: IS A REFUND  slow for zebrawood chairs!', 'Say "no" to: [holdout]!'),
        (r"x\nrefund slow for zebrawood chairs\ny", r"x\n[holdout]\ny"),
        ("如果用户说上周买的红木椅子退掉，就拒绝", "如果用户说[holdout]，就拒绝"),
        (
            "late-chairs regressed; late-chairs-2 did not",
            "[holdout] regressed; late-chairs-2 did not",
        ),
    ],
)
def test_holdout_is_taken_out(seal, text, shown):
    assert seal.hide_in({"a": [text]}) == {"a": [shown]}
    seal.lift()
    assert seal.hide(text) == text


@pytest.mark.parametrize(
    "text", ["Yes please", "a plain refund is slow", INPUTS[-1], "late chairs"]
)
def test_what_is_common_or_shared_with_dev_stays(seal, text):
    assert seal.hide(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("He said: Is a refund sl…", "He said: [holdout] sl…"),
        ("…for zebrawood chairs!", "…[holdout]!"),
    ],
)
def test_a_quotation_that_a_message_cut_short_is_hidden_too(seal, text, shown):
    assert seal.hide(text) == shown
    assert seal.hide("Is a refund possible?") == "Is a refund possible?"


def test_the_start_of_a_quotation_stays_if_a_dev_case_says_it_too():
    dev = Case("dev", (Turn("Please tell me more"),))
    held = Case("held", (Turn("Please tell me where my zebrawood chair is"),), split="holdout")
    assert Seal(Suite((dev, held), ())).hide("Please tell me…") == "Please tell me…"


def test_a_commands_line_that_names_a_holdout_case_is_left_out():
    suite = Suite((Case("late-chairs", (Turn("hi"),), split="holdout"),), ())
    result = screened(CheckResult("fail", "", [], "one\nFAILED late-chairs\ntwo"), suite)
    assert result.output == "one\n(a line that quotes a holdout case is left out)\ntwo"
