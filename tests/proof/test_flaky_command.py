"""A flaky test command, simulated, catches under one in a hundred faults that do nothing."""

import random
from types import SimpleNamespace

import pytest

from evalkit.proof.command_checks import CommandJudge, CommandOutcome
from evalkit.proof.copies import Patch
from evalkit.suite.config import ProofSettings


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.15, 0.3, 0.5])
def test_false_catches(rate):
    luck = random.Random(1)
    config = SimpleNamespace(proof=ProofSettings())
    session = SimpleNamespace(project=SimpleNamespace(config=config))

    class Flaky(CommandJudge):
        def _once(self, copy, patch, output=""):
            fails = luck.random() < rate
            return CommandOutcome("failed", failed=["a"]) if fails else CommandOutcome("green")

    # Each fault has a new judge, which no earlier fault has warned.
    judges = (Flaky(session, SimpleNamespace(name="tests")) for _ in range(4000))
    seen = [judge.try_fault(None, Patch(), confirms_once=True).outcome for judge in judges]
    assert seen.count("failed") < len(seen) / 100
