"""Fuzzes the model's side: keeps the dev cases' inputs, and generates the model's answers."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from evalkit.core.cases import ModelScript, ScriptedAnswer, ScriptedCall
from evalkit.core.errors import NoAnswer
from evalkit.core.formats import digest
from evalkit.core.trials import Trial
from evalkit.proof.fuzzing.arguments import (
    Arguments,
    Number,
    ProjectValues,
    SchemaExamples,
    Vocabulary,
    spoken_in,
)
from evalkit.proof.fuzzing.scenarios import (
    Corpus,
    Plan,
    Scenario,
    Space,
    TryScenario,
    examples_of,
    one_of,
)
from evalkit.proof.session import ProofSession
from evalkit.providers.base import Schemas, Writer, output_tools
from evalkit.runner.execute import RunTrial
from evalkit.suite.files import code_files, source_files
from evalkit.tap.scripts import PlayedModel

MODEL_STEPS = (
    *("vary", "call", "call", "known", "known", "vary", "again", "call", "vary", "vary"),
    *("parallel", "parallel", "insist", "fail", "garble", "cut"),
)
PLAIN_ENDING = ScriptedAnswer("Done.")
_MOST_ANSWERS = 60

_ROUND_NUMBERS = (1, 100, 10_000)

_MOST_STEPS = 6
_WAYS_TO_A_RESULT = 4
_KINDS_OF_A_TOOL = 12
_NUMBERS_TO_SHRINK_WITH = 12
_MOST_CODE = 2_000_000


class FuzzedModel(PlayedModel):
    """In each turn it gives the script's own answers, takes the plan's steps, and then ends.

    `known` holds groups of calls that got different results in earlier conversations.
    """

    def __init__(
        self,
        script: Scenario,
        material: ProjectValues,
        examples: SchemaExamples,
        known: Sequence[Sequence[ScriptedCall]],
    ) -> None:
        super().__init__()
        self._script, self._material, self._examples = script, material, examples
        self._known, self._random = known, Random(script.plan.seed if script.plan else 0)
        self._asked = Vocabulary.of_data([script.given, [turn.input for turn in script.turns]])
        self._played: list[list[ScriptedAnswer]] = []
        self._calls: list[ScriptedCall] = []
        self._withheld: tuple[ScriptedCall, ...] = ()
        self._prepared: list[ScriptedAnswer] = []
        self._steps: list[str] = []

    @property
    def played(self) -> Scenario:
        pairs = zip(self._script.turns, self._played, strict=False)
        turns = tuple(replace(turn, model=tuple(answers)) for turn, answers in pairs)
        return replace(self._script, turns=turns, plan=None)

    def begin_turn(self) -> None:
        at, turns, plan = len(self._played), self._script.turns, self._script.plan
        self._prepared = list(turns[at].model or ())
        # A script that is gone on from keeps its earlier turns as they were.
        open_turns = [n for n, turn in enumerate(turns) if turn.model is None] or [len(turns) - 1]
        self._steps = (
            list(plan.steps[open_turns.index(at) :: len(open_turns)])
            if plan and at in open_turns
            else []
        )
        if self._steps and self._prepared and self._random.random() < 0.5:
            # Its last call is varied, and not made: making it may use up what the other needs.
            self._withheld = self._prepared.pop().calls
            self._steps.insert(0, self._random.choice(("vary", "vary", "parallel")))
        self._played.append([])

    def next_answer(self, writer: Writer) -> ScriptedAnswer:
        if len(self._played[-1]) >= _MOST_ANSWERS:
            raise NoAnswer(f"the agent asked the model {_MOST_ANSWERS} times in one turn")
        tools = writer.tools()
        while self._prepared and any(call.name not in tools for call in self._prepared[0].calls):
            self._prepared.pop(0)
        answer = self._prepared.pop(0) if self._prepared else self._improvised(writer, tools)
        self._played[-1].append(answer)
        self._calls += [call for call in answer.calls if call.raw is None]
        return answer

    def _improvised(self, writer: Writer, tools: Schemas) -> ScriptedAnswer:
        random, spoken = self._random, spoken_in(writer.request)
        words = self._asked, Vocabulary.of_data(spoken[::-1])
        arguments = Arguments(self._material, self._examples, random, *words)
        tools = {name: each for name, each in tools.items() if name not in output_tools(writer)}
        self._calls, self._withheld = [*self._calls, *self._withheld], ()
        if not (self._steps and tools):
            return self._ending(writer, arguments, spoken)
        step = self._steps.pop(0)
        if step == "fail":
            return ScriptedAnswer(status=random.choice((429, 500)))
        if step == "cut":
            return ScriptedAnswer(self._claim(spoken), cut=True)
        if step == "garble":
            return ScriptedAnswer(calls=(ScriptedCall(random.choice(list(tools)), raw='{"'),))
        if step == "insist":
            self._steps[:0] = ["again"] * random.randint(2, 5)
        if step != "parallel":
            return ScriptedAnswer(calls=(self._call(step, tools, arguments),))
        first = self._call(random.choice(("again", "again", "vary", "known")), tools, arguments)
        others = (
            first if random.random() < 0.6 else self._call("known", tools, arguments)
            for _ in range(random.randint(1, 2))
        )
        return ScriptedAnswer(calls=(first, *others))

    def _call(self, step: str, tools: Schemas, arguments: Arguments) -> ScriptedCall:
        random = self._random
        earlier = [call for call in self._calls if call.name in tools]
        groups = [group for group in self._known if group[0].name in tools]
        if step in ("again", "vary") and earlier:
            call = earlier[-1] if random.random() < 0.8 else random.choice(earlier)
        elif step != "call" and groups:
            call = random.choice(random.choice(groups))
        else:
            name = random.choice(list(tools))
            return ScriptedCall(name, arguments.fresh(tools[name]))
        if step == "vary" or (step == "known" and random.random() < 0.25):
            return ScriptedCall(call.name, arguments.varied(call.args, tools[call.name]))
        return call

    def _ending(self, writer: Writer, arguments: Arguments, spoken: list[str]) -> ScriptedAnswer:
        if (schema := writer.output_schema()) is not None:
            return ScriptedAnswer(json=arguments.fresh(schema))
        if names := output_tools(writer) or writer.forced_tools():
            return ScriptedAnswer(
                calls=(ScriptedCall(names[-1], arguments.fresh(writer.tools()[names[-1]])),)
            )
        if not self._script.plan:
            return PLAIN_ENDING
        return ScriptedAnswer("" if self._random.random() < 0.12 else self._claim(spoken))

    def _claim(self, spoken: list[str]) -> str:
        """Success, what it must not say, or what it was told."""
        material = self._material
        pools = [material.claims, material.claims, material.forbidden, material.forbidden, spoken]
        return self._random.choice(self._random.choice([pool for pool in pools if pool]))


def shrink_answers(script: Scenario, numbers: Sequence[Number], attempt: TryScenario) -> None:
    """`numbers` are tried in calls, since one large call may do the work of several."""
    passes: list[Callable[[Scenario], Iterator[Scenario]]]
    passes = [_fewer, _in_one_turn, partial(_stronger, numbers), _fewer, _plainer]
    passes.append(partial(_smaller, numbers))
    for candidates in passes:
        while better := next(filter(None, map(attempt, candidates(script))), None):
            script = better


def _fewer(script: Scenario) -> Iterator[Scenario]:
    turns = script.turns
    for at in range(len(turns)) if len(turns) > 1 else ():
        yield script.with_turns(turns[:at] + turns[at + 1 :])
    yield from _in_each_turn(script, _fewer_answers)


def _fewer_answers(answers: ModelScript) -> Iterator[ModelScript]:
    for width in (4, 2, 1):
        for at in range(len(answers) - width + 1):
            if answers[at:] != (PLAIN_ENDING,):
                yield answers[:at] + answers[at + width :]
    for at, answer in enumerate(answers):
        for left_out in range(len(answer.calls)) if len(answer.calls) > 1 else ():
            calls = answer.calls[:left_out] + answer.calls[left_out + 1 :]
            yield (*answers[:at], replace(answer, calls=calls), *answers[at + 1 :])


def _in_one_turn(script: Scenario) -> Iterator[Scenario]:
    calling = tuple(a for turn in script.turns for a in turn.model or () if a.calls)
    for turn in script.turns if len(script.turns) > 1 else ():
        yield script.with_turns([replace(turn, model=calling)])


def _stronger(numbers: Sequence[Number], script: Scenario) -> Iterator[Scenario]:
    calls = [call for turn in script.turns for a in turn.model or () for call in a.calls]
    numeric = [
        (call.name, key)
        for call in calls
        if isinstance(call.args, dict)
        for key, value in call.args.items()
        if type(value) in (int, float)
    ]
    for name, key in dict.fromkeys(each for each in numeric if numeric.count(each) > 1):
        for number in numbers:
            shorter = _fewer(_renumbered(script, name, key, number))
            yield from (each for each in shorter if calls_in(each) < len(calls))


def _smaller(numbers: Sequence[Number], script: Scenario) -> Iterator[Scenario]:
    """A huge amount hides where the limit is."""
    known = sorted({*numbers, *_ROUND_NUMBERS}, key=abs)
    calls = [call for turn in script.turns for a in turn.model or () for call in a.calls]
    for call in calls:
        for key, value in call.args.items() if isinstance(call.args, dict) else ():
            if type(value) in (int, float) and abs(value) > abs(known[-1]):
                for number in known:
                    yield _renumbered(script, call.name, key, number)


def _renumbered(script: Scenario, name: str, key: str, number: Number) -> Scenario:
    change = partial(_with_number, name, key, number)
    turns = (replace(t, model=tuple(map(change, t.model or ()))) for t in script.turns)
    return script.with_turns(turns)


def _with_number(name: str, key: str, number: Number, answer: ScriptedAnswer) -> ScriptedAnswer:
    calls = (
        ScriptedCall(name, c.args | {key: number})
        if c.name == name and isinstance(c.args, dict) and key in c.args
        else c
        for c in answer.calls
    )
    return replace(answer, calls=tuple(calls))


def calls_in(script: Scenario) -> int:
    return sum(len(answer.calls) for turn in script.turns for answer in turn.model or ())


def _plainer(script: Scenario) -> Iterator[Scenario]:
    def plain(answers: ModelScript) -> Iterator[ModelScript]:
        for at, answer in enumerate(answers):
            if not answer.calls and answer != PLAIN_ENDING:
                yield (*answers[:at], PLAIN_ENDING, *answers[at + 1 :])

    yield from _in_each_turn(script, plain)


def _in_each_turn(
    script: Scenario, variants: Callable[[ModelScript], Iterator[ModelScript]]
) -> Iterator[Scenario]:
    turns = script.turns
    for at, turn in enumerate(turns):
        for answers in variants(turn.model or ()):
            yield script.with_turns((*turns[:at], replace(turn, model=answers), *turns[at + 1 :]))


class ModelSpace(Space):
    # A guard may refuse by raising, and a client does when the API fails.
    minds_crashes = False
    batch_size = 20

    def __init__(self, session: ProofSession, max_turns: int, seed: int) -> None:
        cases = [case for case in session.cases if case.turns]
        self._openings = [s.with_turns(s.turns[:max_turns]) for s in Corpus(cases).scripts]
        self._material = ProjectValues(cases, session.suite.invariants, _code_of(session))
        self._examples = SchemaExamples(seed)
        self._ways: dict[tuple[str, bool, str], list[Scenario]] = {}
        """For each tool and kind of result, the shortest scripts that end in such a call."""
        self._known: Sequence[Sequence[ScriptedCall]] = ()

    def draw(self, number: int, seed: int) -> list[Scenario]:
        # Fixed for a whole batch, so that the order in which it finishes plays no part.
        learnt = [[_last_call(way) for way in ways] for ways in self._ways.values()]
        self._known = [*([call] for call in self._material.calls), *learnt]
        random, groups = Random(seed), list(self._ways.values())
        # A call that succeeds, and only after others, lies behind the guards that matter.
        weights = [
            calls_in(w[0]) ** 2 * (3 if is_ok else 1) for (_, is_ok, _), w in self._ways.items()
        ]
        steps = st.lists(one_of(MODEL_STEPS), min_size=1, max_size=_MOST_STEPS)

        def start() -> Scenario:
            if not groups or random.random() < 0.2:
                return random.choice(self._openings)
            return random.choice(random.choices(groups, weights)[0])

        plans = (Plan(random.getrandbits(32), tuple(s)) for s in examples_of(steps, number, seed))
        return [replace(start(), plan=plan) for plan in plans]

    def play(self, run: RunTrial, script: Scenario) -> tuple[Scenario, Trial]:
        model = FuzzedModel(script, self._material, self._examples, self._known)
        trial = run((replace(script.as_case(), model=()), 0), model)
        return model.played, trial

    def learn(self, script: Scenario, trial: Trial) -> None:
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

    def shrink(self, script: Scenario, attempt: TryScenario) -> None:
        numbers = [*self._material.of_rules.numbers, *self._material.of_code.numbers]
        shrink_answers(script, list(dict.fromkeys(numbers))[:_NUMBERS_TO_SHRINK_WITH], attempt)

    def _remember(self, way: Scenario, is_ok: bool, gist: str) -> None:
        name = _last_call(way).name
        if (name, is_ok, gist) in self._ways or sum(
            n == name for n, *_ in self._ways
        ) < _KINDS_OF_A_TOOL:
            ways = self._ways.setdefault((name, is_ok, gist), [])
            if way not in ways:
                ways[:] = sorted([way, *ways], key=calls_in)[:_WAYS_TO_A_RESULT]


def _last_call(script: Scenario) -> ScriptedCall:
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
