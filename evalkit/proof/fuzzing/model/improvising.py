"""Plays the model in one conversation, and notes the script that this turns out to be."""

from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from evalkit.core.errors import NoAnswer
from evalkit.proof.fuzzing.model.arguments import Arguments, SchemaExamples
from evalkit.proof.fuzzing.model.material import Material, Words, spoken_in
from evalkit.proof.fuzzing.scripts import Script
from evalkit.providers.base import Schemas, Writer, output_tools
from evalkit.tap.scripts import PlayedModel

STEPS = (
    *("vary", "call", "call", "known", "known", "vary", "again", "call", "vary", "vary"),
    *("parallel", "parallel", "insist", "fail", "garble", "cut"),
)
PLAIN_ENDING = ScriptedAnswer("Done.")
_MOST_ANSWERS = 60


class Improviser(PlayedModel):
    """In each turn it gives the script's own answers, takes the plan's steps, and then ends.

    `known` holds groups of calls that got different results in earlier conversations.
    """

    def __init__(
        self,
        script: Script,
        material: Material,
        examples: SchemaExamples,
        known: Sequence[Sequence[ScriptedCall]],
    ) -> None:
        super().__init__()
        self._script, self._material, self._examples = script, material, examples
        self._known, self._random = known, Random(script.plan.seed if script.plan else 0)
        self._asked = Words.of_data([script.given, [turn.input for turn in script.turns]])
        self._played: list[list[ScriptedAnswer]] = []
        self._calls: list[ScriptedCall] = []
        self._withheld: tuple[ScriptedCall, ...] = ()
        self._prepared: list[ScriptedAnswer] = []
        self._steps: list[str] = []

    @property
    def played(self) -> Script:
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
        words = self._asked, Words.of_data(spoken[::-1])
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
