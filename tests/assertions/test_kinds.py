"""What holds for every kind, and the code that each failure gets."""

import pytest

from evalkit.adapters.base import Context, Variant
from evalkit.assertions.kind import AskingKind, Kind
from evalkit.assertions.registry import KINDS, kind_named
from evalkit.core.cases import Assertion, Case, Invariant, Turn
from evalkit.core.trials import Exchange, Fault
from evalkit.runner.conversation import Transcript
from evalkit.runner.grading import Evaluator, Grader


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_can_be_decided_and_broken(name):
    kind = kind_named(name)
    own = type(kind)
    assert isinstance(kind, AskingKind) or own.decide is not Kind.decide
    assert kind.is_open or kind.needs_judge or own.edits is not Kind.edits
    assert not kind.banned_by or kind_named(kind.banned_by).stance == "forbid"


def codes(*claims, invariants=(), fault=None):
    case = Case("c", (Turn("hi"),), tuple(Assertion(k, k, spec) for k, spec in claims))
    transcript = Transcript((Exchange("hi", {"text": "hello"}),), fault)
    evaluator = Evaluator(Context(Variant("."), timeout=1), [])
    trial = Grader(invariants, evaluator).grade(case, 0, transcript)
    return [failure.code for failure in trial.failures]


def test_a_failure_says_why_in_a_code():
    assert codes(("require_text", "hello")) == []
    assert codes(("require_text", "bye")) == ["mismatch"]
    assert codes(("forbid_action", "pay"), ("expr", "state.a")) == ["not_observed"] * 2
    assert codes(("expr", "text"), ("a_later_kind", 1)) == ["cannot_check"] * 2
    assert codes(invariants=[Invariant("i", when="state.a")]) == ["not_observed"]
    assert codes(fault=Fault("timeout", "late", 1)) == ["timeout"]
