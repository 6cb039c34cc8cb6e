"""`fuzz --model`: the dev cases' inputs stay, and the model's answers are searched."""

import re
from collections.abc import Sequence
from contextlib import suppress
from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from evalkit.cluster.checkout import code_files
from evalkit.model.digest import digest
from evalkit.model.script import Call
from evalkit.model.trial import Trial
from evalkit.proof.fuzzing.generating import examples_of, one_of
from evalkit.proof.fuzzing.model.arguments import SchemaExamples
from evalkit.proof.fuzzing.model.improvising import STEPS, Improviser
from evalkit.proof.fuzzing.model.material import Material
from evalkit.proof.fuzzing.model.shrinking import shrink
from evalkit.proof.fuzzing.scripts import Plan, Script, Stock
from evalkit.proof.fuzzing.shrinking import Attempt
from evalkit.proof.fuzzing.space import Space
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import RunTrial
from evalkit.suite.files import source_files

_MOST_STEPS = 7
_CALLS_OF_A_KIND = 8
_KINDS_OF_A_TOOL = 12
_NUMBERS_TO_SHRINK_WITH = 12
_MOST_CODE = 2_000_000


class ModelSpace(Space):
    # A guard may refuse by raising, and a client does when the API fails.
    minds_crashes = False

    def __init__(self, session: ProofSession, max_turns: int, seed: int) -> None:
        cases = [case for case in session.cases if case.turns]
        self._openings = [s.with_turns(s.turns[:max_turns]) for s in Stock(cases).scripts]
        self._material = Material(cases, session.suite.invariants, _code_of(session))
        self._examples = SchemaExamples(seed)
        self._seen: dict[tuple[str, str], list[Call]] = {}
        for call in self._material.calls:
            self._seen.setdefault((call.name, "scripted"), []).append(call)
        self._known: Sequence[Sequence[Call]] = ()

    def draw(self, number: int, seed: int) -> list[Script]:
        # Fixed for a whole batch, so that the order in which it finishes plays no part.
        self._known = [list(group) for group in self._seen.values()]
        random = Random(seed)
        plans = examples_of(st.lists(one_of(STEPS), max_size=_MOST_STEPS), number, seed)
        return [
            replace(random.choice(self._openings), plan=Plan(random.getrandbits(32), tuple(steps)))
            for steps in plans
        ]

    def play(self, run: RunTrial, script: Script) -> tuple[Script, Trial]:
        model = Improviser(script, self._material, self._examples, self._known)
        trial = run((replace(script.as_case(), model=()), 0), model)
        return model.played, trial

    def learn(self, script: Script, trial: Trial) -> None:
        """A call that got a new kind of result is worth making again."""
        for exchange in trial.exchanges:
            for action in exchange.observation.get("actions", ()):
                if isinstance(action["args"], dict):
                    self._remember(Call(action["name"], action["args"]), _gist(action))

    def shrink(self, script: Script, attempt: Attempt) -> None:
        numbers = [*self._material.of_rules.numbers, *self._material.of_code.numbers]
        shrink(script, list(dict.fromkeys(numbers))[:_NUMBERS_TO_SHRINK_WITH], attempt)

    def _remember(self, call: Call, gist: str) -> None:
        kinds = sum(name == call.name for name, _ in self._seen)
        if (call.name, gist) in self._seen or kinds < _KINDS_OF_A_TOOL:
            group = self._seen.setdefault((call.name, gist), [])
            if call not in group:
                group[:] = [*group[1 - _CALLS_OF_A_KIND :], call]


def _gist(action: dict[str, object]) -> str:
    """Its result, less the numbers and whatever repeats its arguments."""
    words = set(re.findall(r"[^\W\d]+", str(action["result"])[:200].lower()))
    echoed = set(re.findall(r"[^\W\d]+", str(action["args"]).lower()))
    return "error" if action["status"] == "error" else digest(sorted(words - echoed))


def _code_of(session: ProofSession) -> str:
    texts = []
    for path in source_files(session.project) or code_files(session.project):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return "\n".join(texts)[:_MOST_CODE]
