"""A model's script is shrunk to what a person would write."""

from evalkit.core.cases import ScriptedAnswer, ScriptedCall, Turn
from evalkit.proof.fuzzing.answers import shrink_answers
from evalkit.proof.fuzzing.scenarios import Scenario


def amounts(script):
    return [c.args["amount"] for t in script.turns for a in t.model for c in a.calls]


def test_a_huge_amount_shrinks_to_the_least_known_one_that_breaks_the_rule():
    answer = ScriptedAnswer(calls=(ScriptedCall("refund", {"amount": 426338990231779136}),))
    kept = [Scenario((Turn("Refund it.", model=(answer,)),), None, None)]

    def attempt(script):
        if script not in kept and any(amount > 100 for amount in amounts(script)):
            kept.append(script)
            return script
        return None

    shrink_answers(kept[0], [5000, 101, 100, 99], attempt)
    assert amounts(kept[-1]) == [101]
