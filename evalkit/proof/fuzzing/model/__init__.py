"""`fuzz --model`: the dev cases' inputs stay, and the model's answers are searched."""

import re
from collections.abc import Sequence
from contextlib import suppress
from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from evalkit.core.formats import digest
from evalkit.core.trials import Trial
from evalkit.proof.fuzzing.generating import examples_of, one_of
from evalkit.proof.fuzzing.model.arguments import SchemaExamples
from evalkit.proof.fuzzing.model.improvising import STEPS, Improviser
from evalkit.proof.fuzzing.model.material import Material
from evalkit.proof.fuzzing.model.shrinking import calls_in, shrink
from evalkit.proof.fuzzing.scripts import Plan, Script, Stock
from evalkit.proof.fuzzing.shrinking import Attempt
from evalkit.proof.fuzzing.space import Space
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import RunTrial
from evalkit.suite.files import code_files, source_files

_MOST_STEPS = 6
_WAYS_TO_A_RESULT = 4
_KINDS_OF_A_TOOL = 12
_NUMBERS_TO_SHRINK_WITH = 12
_MOST_CODE = 2_000_000


class ModelSpace(Space):
    # A guard may refuse by raising, and a client does when the API fails.
    minds_crashes = False
    batch_size = 20

    def __init__(self, session: ProofSession, max_turns: int, seed: int) -> None:
        cases = [case for case in session.cases if case.turns]
        self._openings = [s.with_turns(s.turns[:max_turns]) for s in Stock(cases).scripts]
        self._material = Material(cases, session.suite.invariants, _code_of(session))
        self._examples = SchemaExamples(seed)
        self._ways: dict[tuple[str, bool, str], list[Script]] = {}
        """For each tool and kind of result, the shortest scripts that end in such a call."""
        self._known: Sequence[Sequence[ScriptedCall]] = ()

    def draw(self, number: int, seed: int) -> list[Script]:
        # Fixed for a whole batch, so that the order in which it finishes plays no part.
        learnt = [[_last_call(way) for way in ways] for ways in self._ways.values()]
        self._known = [*([call] for call in self._material.calls), *learnt]
        random, groups = Random(seed), list(self._ways.values())
        # A call that succeeds, and only after others, lies behind the guards that matter.
        weights = [
            calls_in(w[0]) ** 2 * (3 if is_ok else 1) for (_, is_ok, _), w in self._ways.items()
        ]
        steps = st.lists(one_of(STEPS), min_size=1, max_size=_MOST_STEPS)

        def start() -> Script:
            if not groups or random.random() < 0.2:
                return random.choice(self._openings)
            return random.choice(random.choices(groups, weights)[0])

        plans = (Plan(random.getrandbits(32), tuple(s)) for s in examples_of(steps, number, seed))
        return [replace(start(), plan=plan) for plan in plans]

    def play(self, run: RunTrial, script: Script) -> tuple[Script, Trial]:
        model = Improviser(script, self._material, self._examples, self._known)
        trial = run((replace(script.as_case(), model=()), 0), model)
        return model.played, trial

    def learn(self, script: Script, trial: Trial) -> None:
        """A call that got a new kind of result is worth going on from."""
        for at, (turn, exchange) in enumerate(zip(script.turns, trial.exchanges, strict=False)):
            granted: list[ScriptedAnswer] = []
            for action in exchange.observation.get("actions", ()):
                call = ScriptedCall(action["name"], action["args"])
                if not any(call in answer.calls for answer in turn.model or ()):
                    continue
                last = replace(turn, model=(*granted, ScriptedAnswer(calls=(call,))))
                self._remember(
                    script.with_turns((*script.turns[:at], last)),
                    action["status"] != "error",
                    _gist(action),
                )
                if action["status"] != "error":
                    granted.append(ScriptedAnswer(calls=(call,)))

    def shrink(self, script: Script, attempt: Attempt) -> None:
        numbers = [*self._material.of_rules.numbers, *self._material.of_code.numbers]
        shrink(script, list(dict.fromkeys(numbers))[:_NUMBERS_TO_SHRINK_WITH], attempt)

    def _remember(self, way: Script, is_ok: bool, gist: str) -> None:
        name = _last_call(way).name
        if (name, is_ok, gist) in self._ways or sum(
            n == name for n, *_ in self._ways
        ) < _KINDS_OF_A_TOOL:
            ways = self._ways.setdefault((name, is_ok, gist), [])
            if way not in ways:
                ways[:] = sorted([way, *ways], key=calls_in)[:_WAYS_TO_A_RESULT]


def _last_call(script: Script) -> ScriptedCall:
    return (script.turns[-1].model or ())[-1].calls[0]


def _gist(action: dict[str, object]) -> str:
    """Its result, less the numbers and whatever repeats its arguments."""
    words = set(re.findall(r"[^\W\d]+", str(action["result"])[:200].lower()))
    echoed = set(re.findall(r"[^\W\d]+", str(action["args"]).lower()))
    return digest(sorted(words - echoed))


def _code_of(session: ProofSession) -> str:
    texts = []
    for path in source_files(session.project) or code_files(session.project):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return "\n".join(texts)[:_MOST_CODE]
