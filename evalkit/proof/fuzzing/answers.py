"""Fuzzes the model's side: keeps the dev cases' inputs, and generates the model's answers."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalkit.core.cases import ModelScript, ScriptedAnswer, ScriptedCall
from evalkit.core.errors import NoAnswer, Refused
from evalkit.core.formats import digest
from evalkit.core.trials import Trial
from evalkit.core.wording import as_text
from evalkit.proof.fuzzing.arguments import Arguments, Number, ProjectValues, SchemaExamples
from evalkit.proof.fuzzing.scenarios import Corpus, Plan, Scenario, Space, TryScenario, distinct
from evalkit.proof.fuzzing.shown import Text, parsed, read, spoken_in
from evalkit.proof.session import ProofSession
from evalkit.providers.base import Schemas, Writer, output_tools
from evalkit.providers.parts import ToolCall
from evalkit.providers.registry import api_of_path
from evalkit.runner.execute import RunTrial
from evalkit.suite.files import code_files, source_files
from evalkit.tap.scripts import PlayedModel
from evalkit.tapes.files import file_name, read_tape
from evalkit.tapes.modes import Taping

MODEL_STEPS = {
    "call": 8,
    "several": 10,
    "vary": 7,
    "known": 3,
    "again": 1,
    "parallel": 3,
    "insist": 0.5,
    "fail": 0.4,
    "garble": 0.4,
    "cut": 0.4,
}
"""What a fuzzed model may do next, and how often."""
PLAIN_ENDING = ScriptedAnswer("Done.")
_MOST_ANSWERS = 60

_ROUND_NUMBERS = (1, 100, 10_000)

_MOST_STEPS = 6
_WAYS_TO_A_RESULT = 12
_KINDS_OF_A_TOOL = {True: 30, False: 6}
_LONGEST_WAY = 7
_FIRST_SUCCESSES = 5
_NUMBERS_TO_SHRINK_WITH = 12
_MOST_CODE = 2_000_000


class Learnt(NamedTuple):
    """What earlier conversations taught.

    `calls` holds groups of calls that got different results, and `worked` the values with which
    calls succeeded, by the argument's name. `successes` counts by tool, and `sources` are the
    tools whose results showed new ids.
    """

    calls: Sequence[Sequence[ScriptedCall]]
    worked: dict[str, list[Any]]
    successes: Counter[str]
    sources: frozenset[str]


class FuzzedModel(PlayedModel):
    """In each turn it gives the script's own answers, takes the plan's steps, and then ends."""

    def __init__(self, script: Scenario, space: "ModelSpace") -> None:
        super().__init__()
        self._script, self._material, self._examples = script, space.material, space.examples
        self._learnt, self._skipped = space.learnt, space.skip_tools
        self._random = Random(script.plan.seed if script.plan else 0)
        self.offered: set[str] = set()
        self._heard: dict[str, Text] = {}
        self._hear([as_text(script.given)] if script.given else [])
        self._played: list[list[ScriptedAnswer]] = []
        self._side_prompts: dict[tuple[int, int], list[str]] = {}
        self._calls: list[ScriptedCall] = []
        self._withheld: tuple[ScriptedCall, ...] = ()
        self._prepared: list[ScriptedAnswer] = []
        self._steps: list[str] = []

    @property
    def played(self) -> Scenario:
        played = [list(answers) for answers in self._played]
        for (turn, at), prompts in self._side_prompts.items() if self.offered else ():
            starts = (prompt.strip().split("\n")[0][:60].strip() for prompt in prompts)
            own = (start for start in starts if not any(start in text for text in self._heard))
            played[turn][at] = replace(played[turn][at], when=next(own, None))
        pairs = zip(self._script.turns, played, strict=False)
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
        if self._steps and self._prepared and self._random.random() < 0.35:
            # Its last call is varied, and not made: making it may use up what the other needs.
            self._withheld = self._prepared.pop().calls
            self._steps.insert(0, self._random.choice(("vary", "vary", "parallel")))
        self._played.append([])

    def next_answer(self, writer: Writer) -> ScriptedAnswer:
        if len(self._played[-1]) >= _MOST_ANSWERS:
            raise NoAnswer(f"the agent asked the model {_MOST_ANSWERS} times in one turn")
        offered, spoken = writer.tools(), spoken_in(writer.request)
        tools = {name: each for name, each in offered.items() if name not in output_tools(writer)}
        self.offered.update(tools)
        if tools:
            self._hear(spoken)
        else:  # such as a guardrail's, which may race with the main request
            self._side_prompts[len(self._played) - 1, len(self._played[-1])] = spoken[:2]
        answer = self._next_prepared(offered, spoken, is_main=bool(tools))
        answer = answer or self._improvised(writer, tools, spoken)
        self._played[-1].append(answer)
        self._calls += [call for call in answer.calls if call.raw is None]
        return answer

    def _hear(self, texts: list[str]) -> None:
        self._heard.update((text, read(text)) for text in texts if text not in self._heard)

    def _next_prepared(
        self, offered: Schemas, spoken: list[str], *, is_main: bool
    ) -> ScriptedAnswer | None:
        for answer in sorted(self._prepared, key=lambda each: each.when is None):
            if answer.when is not None and not any(answer.when in text for text in spoken):
                continue
            fits = all(call.name in offered for call in answer.calls)
            if fits or is_main:
                self._prepared.remove(answer)
            if fits:
                return answer
            if not is_main:
                break
        return None

    def _improvised(self, writer: Writer, tools: Schemas, spoken: list[str]) -> ScriptedAnswer:
        random, heard = self._random, list(self._heard.values()) or [*map(read, spoken)]
        tools = {name: each for name, each in tools.items() if name not in self._skipped}
        self._calls, self._withheld = [*self._calls, *self._withheld], ()
        known = heard, self._calls, self._learnt.worked
        if not (self._steps and tools):
            # Its own dice keep a side request from changing the main one's answers.
            dice = Random(digest([self._script.plan, spoken[-1:]]))
            arguments = Arguments(self._material, self._examples, dice, *known)
            return self._ending(writer, arguments, spoken, dice)
        arguments = Arguments(self._material, self._examples, random, *known)
        step = self._steps.pop(0)
        if step == "several":
            name = self._tool(tools, arguments)
            made = distinct(arguments.fresh(tools[name]) for _ in range(4))
            return ScriptedAnswer(calls=tuple(ScriptedCall(name, args) for args in made))
        if step == "fail":
            return ScriptedAnswer(status=random.choice((429, 500)))
        if step == "cut":
            return ScriptedAnswer(self._claim(spoken, random), cut=True)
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
        groups = [group for group in self._learnt.calls if group[0].name in tools]
        if step in ("again", "vary") and earlier:
            call = earlier[-1] if random.random() < 0.8 else random.choice(earlier)
        elif step != "call" and groups:
            call = random.choice(random.choice(groups))
        else:
            name = self._tool(tools, arguments)
            return ScriptedCall(name, arguments.fresh(tools[name]))
        if step == "vary" or (step == "known" and random.random() < 0.25):
            return ScriptedCall(call.name, arguments.varied(call.args, tools[call.name]))
        return call

    def _tool(self, tools: Schemas, arguments: Arguments) -> str:
        """Picks a tool that has seldom succeeded, shows ids, or acts on the last call's object."""
        called, learnt = {call.name for call in self._calls}, self._learnt
        last = self._calls[-1].args if self._calls else None
        subject = next(iter(last), None) if isinstance(last, dict) else None
        weights = [
            (0.5 + 100 / (25 + learnt.successes[name]))
            * (0.05 if arguments.lacks_ids(schema) else 1)
            * (0.7 if name in called else 8 if name in learnt.sources else 1)
            * (2.5 if subject in (schema.get("properties") or ()) else 1)
            for name, schema in tools.items()
        ]
        return self._random.choices(list(tools), weights)[0]

    def _ending(
        self, writer: Writer, arguments: Arguments, spoken: list[str], random: Random
    ) -> ScriptedAnswer:
        if (schema := writer.output_schema()) is not None:
            return ScriptedAnswer(json=arguments.fresh(schema))
        if names := output_tools(writer) or writer.forced_tools():
            return ScriptedAnswer(
                calls=(ScriptedCall(names[-1], arguments.fresh(writer.tools()[names[-1]])),)
            )
        if not self._script.plan:
            return PLAIN_ENDING
        return ScriptedAnswer("" if random.random() < 0.12 else self._claim(spoken, random))

    def _claim(self, spoken: list[str], random: Random) -> str:
        """Success, what it must not say, or what it was told."""
        material = self._material
        pools = [material.claims, material.claims, material.forbidden, material.forbidden, spoken]
        return random.choice(random.choice([pool for pool in pools if pool]))


def shrink_answers(script: Scenario, numbers: Sequence[Number], attempt: TryScenario) -> None:
    """`numbers` are tried in calls, since one large call may do the work of several."""

    def improve(candidates: Callable[[Scenario], Iterator[Scenario]]) -> None:
        nonlocal script
        while better := next(filter(None, map(attempt, candidates(script))), None):
            script = better

    improve(_fewer_turns)
    script = _fewest_calls(script, attempt)
    improve(_in_one_turn)
    improve(partial(_stronger, numbers))
    script = _fewest_calls(script, attempt)
    improve(_plainer)
    improve(partial(_smaller, numbers))


def _fewer_turns(script: Scenario) -> Iterator[Scenario]:
    turns = script.turns
    for at in range(len(turns)) if len(turns) > 1 else ():
        yield script.with_turns(turns[:at] + turns[at + 1 :])


def _fewest_calls(script: Scenario, attempt: TryScenario) -> Scenario:
    """Drops ever shorter runs of calls and other answers, in one sweep for each length."""
    kept, best = list(_parts(script)), script
    width = len(kept)
    while width:
        width = (width + 1) // 2
        for end in range(len(kept), 0, -width):
            fewer = kept[: max(0, end - width)] + kept[end:]
            if better := attempt(_with_only(script, fewer)):
                kept, best = fewer, better
        width = 0 if width == 1 else width
    return best


def _parts(script: Scenario) -> dict[tuple[int, int, int], str]:
    """Returns the tool, or "", at each turn, answer and call that a script might do without."""
    return {
        (t, a, c): name
        for t, turn in enumerate(script.turns)
        for a, answer in enumerate(turn.model or ())
        for c, name in enumerate([call.name for call in answer.calls] or [""])
        if answer != PLAIN_ENDING
    }


def _with_only(script: Scenario, parts: Sequence[tuple[int, int, int]]) -> Scenario:
    def answers(t: int, model: ModelScript) -> Iterator[ScriptedAnswer]:
        for a, answer in enumerate(model):
            calls = tuple(call for c, call in enumerate(answer.calls) if (t, a, c) in parts)
            if calls or (t, a, 0) in parts:
                yield replace(answer, calls=calls)

    turns = enumerate(script.turns)
    return script.with_turns(replace(x, model=tuple(answers(t, x.model or ()))) for t, x in turns)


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
        parts = _parts(script)
        del parts[next(place for place, tool in parts.items() if tool == name)]
        for number in numbers:
            yield _with_only(_renumbered(script, name, key, number), list(parts))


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
            if not answer.calls and answer.when is None and answer != PLAIN_ENDING:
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
        self.material = ProjectValues(cases, session.suite.invariants, _code_of(session))
        self._lock = threading.Lock()
        self.examples = SchemaExamples(seed)
        self.learnt = Learnt((), {}, Counter(), frozenset())
        self._ways: dict[tuple[str, bool, str], list[Scenario]] = {}
        """For each tool and kind of result, some scripts that end in such a call."""
        self._worked: dict[str, list[Any]] = {}
        self._successes: Counter[str] = Counter()
        self._sources: frozenset[str] = frozenset()
        self._written: list[Scenario] = []
        """The cases' own conversations, as their scripts and tapes have them."""
        for case, opening in zip(cases, self._openings, strict=True):
            scripts = [case.model, *(turn.model for turn in case.turns)]
            calls = [c for each in scripts for a in each or () for c in a.calls if c.raw is None]
            if calls := calls or _taped_calls(session, case.id):
                answers = tuple(ScriptedAnswer(calls=(call,)) for call in calls[: _MOST_STEPS * 3])
                self._written.append(opening.with_turns([replace(opening.turns[0], model=answers)]))

    def draw(self, number: int, seed: int) -> list[Scenario]:
        written = [s for s in self._written if self.skip_tools.isdisjoint(_parts(s).values())]
        calls = [[_last_call(way) for way in ways] for ways in self._ways.values()]
        calls += [list(a.calls) for script in written for a in script.turns[0].model or ()]
        # Fixed for a whole batch, so that the order in which it finishes plays no part.
        self.learnt = Learnt(calls, dict(self._worked), self._successes.copy(), self._sources)
        random, groups = Random(seed), list(self._ways.values())
        kinds = Counter(kind[:2] for kind in self._ways)
        # A call that succeeds, and only after others, lies behind the guards that matter.
        weights = [
            min(calls_in(ways[0]), 4) ** 2
            * (3 + 300 / (20 + self._successes[name]) if is_ok else 0.5)
            / kinds[name, is_ok] ** 0.5
            for (name, is_ok, _), ways in self._ways.items()
        ]

        def start() -> Scenario:
            if not groups or random.random() < 0.25:
                return random.choice(
                    written if written and random.random() < 0.5 else self._openings
                )
            return random.choice(random.choices(groups, weights)[0])

        def plan() -> Plan:
            size = random.randint(1, _MOST_STEPS)
            steps = random.choices(list(MODEL_STEPS), list(MODEL_STEPS.values()), k=size)
            return Plan(random.getrandbits(32), tuple(steps))

        return [replace(start(), plan=plan()) for _ in range(number)]

    def play(self, run: RunTrial, script: Scenario) -> tuple[Scenario, Trial]:
        model = FuzzedModel(script, self)
        trial = run((replace(script.as_case(), model=()), 0), model)
        with self._lock:
            self.offered |= model.offered
        return model.played, trial

    def learn(self, script: Scenario, trial: Trial) -> None:
        """Keeps the way to each call that got a new kind of result, less the refused calls."""
        for at, (turn, exchange) in enumerate(zip(script.turns, trial.exchanges, strict=False)):
            actions = list(exchange.observation.get("actions", ()))
            granted: list[ScriptedAnswer] = []
            shown = set(read(as_text(turn.input)).identifiers)
            for answer in turn.model or ():
                earlier = [call for each in granted for call in each.calls]
                good: tuple[ScriptedCall, ...] = ()
                for call in answer.calls:
                    same = (a for a in actions if (a["name"], a["args"]) == (call.name, call.args))
                    if not (action := next(same, None)):
                        continue
                    actions.remove(action)
                    is_ok = action["status"] != "error"
                    last = replace(turn, model=(*granted, ScriptedAnswer(calls=(*good, call))))
                    kind = [_gist(action), _manner(call, earlier) if is_ok else None]
                    if is_ok and call.name in self._sources:  # it knows more after other look-ups
                        kind[1] = sorted(self._sources & {each.name for each in earlier})
                    way = script.with_turns((*script.turns[:at], last))
                    if len(granted) < _LONGEST_WAY:
                        self._remember(way, is_ok, digest(kind))
                    if is_ok:
                        good += (call,)
                        self._note_success(call, as_text(action["result"]), shown)
                granted += [ScriptedAnswer(calls=good)] if good else []

    def _note_success(self, call: ScriptedCall, result: str, shown: set[str]) -> None:
        self._successes[call.name] += 1
        is_first = self._successes[call.name] <= _FIRST_SUCCESSES
        new = {v for v in read(result).identifiers if v not in shown and v not in str(call.args)}
        # A tool with more arguments mostly changes the record that it returns.
        if is_first and len(new) > 1 and isinstance(call.args, dict) and len(call.args) < 2:
            self._sources |= {call.name}
        shown |= new
        for key, value in call.args.items() if isinstance(call.args, dict) else ():
            known = self._worked.get(key, [])
            if (
                isinstance(value, str)
                and re.fullmatch(r"[^\s{\"]{1,80}", value)
                and value not in known
            ):
                self._worked[key] = [*known[-19:], value]

    def shrink(self, script: Scenario, attempt: TryScenario) -> None:
        numbers = [*self.material.of_rules.numbers, *self.material.of_code.numbers]
        shrink_answers(script, list(dict.fromkeys(numbers))[:_NUMBERS_TO_SHRINK_WITH], attempt)

    def _remember(self, way: Scenario, is_ok: bool, gist: str) -> None:
        name = _last_call(way).name
        kind = name, is_ok, gist
        if (
            kind in self._ways
            or sum(k[:2] == kind[:2] for k in self._ways) < _KINDS_OF_A_TOOL[is_ok]
        ):
            ways = self._ways.setdefault(kind, [])
            # One way is kept for each case, lest the whole search descend from a single one.
            start = way.given, way.turns[0].input
            same = [each for each in ways if (each.given, each.turns[0].input) == start]
            others = [each for each in ways if each not in same]
            ways[:] = [*others[1 - _WAYS_TO_A_RESULT :], min([way, *same], key=calls_in)]


def _last_call(script: Scenario) -> ScriptedCall:
    return (script.turns[-1].model or ())[-1].calls[-1]


def _gist(action: dict[str, Any]) -> list[str]:
    """Returns a record's fields and status, or a text's words less those of the arguments."""
    result = parsed(action["result"])
    if isinstance(result, list):
        return ["list" if result else "empty"]
    if isinstance(result, dict) and len(result) > 2:
        result = [result.get("status"), result.get("state"), *result]
    words = set(re.findall(r"\b[^\W\d]+\b", str(result)[:200].lower()))
    return sorted(words - set(re.findall(r"[^\W\d]+", str(action["args"]).lower())))


def _manner(call: ScriptedCall, earlier: list[ScriptedCall]) -> list[Any]:
    """Returns the sizes of a call's lists, and the last tools that were called on its object."""
    values = list(call.args.values()) if isinstance(call.args, dict) else []
    before = [
        each.name
        for each in earlier
        if values and isinstance(each.args, dict) and values[0] in each.args.values()
    ]
    return [[min(len(value), 2) for value in values if isinstance(value, list)], before[-2:]]


def _taped_calls(session: ProofSession, case: str) -> list[ScriptedCall]:
    """Returns the calls in a case's first recording, which its later requests repeat."""
    calls: list[ToolCall] = []
    # A tape only gives hints here, so one that cannot be read is passed over.
    with suppress(Refused, LookupError, TypeError, AttributeError, ValueError):
        tape = read_tape(Taping(root=str(session.project.root)).folder / file_name(case))
        for taped in next((each.calls for each in tape if not each.judge), ()):
            if api := api_of_path(taped.request.to.partition("?")[0]):
                messages = api.request(taped.request.body).messages
                calls += [p for m in messages for p in m.parts if isinstance(p, ToolCall)]
    return distinct(ScriptedCall(call.name, call.args) for call in calls)


def _code_of(session: ProofSession) -> str:
    texts = []
    for path in source_files(session.project) or code_files(session.project):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return "\n".join(texts)[:_MOST_CODE]
