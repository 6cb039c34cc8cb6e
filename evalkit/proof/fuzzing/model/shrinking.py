"""Makes a failing model script as short as it will go."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from evalkit.core.cases import ModelScript, ScriptedAnswer, ScriptedCall
from evalkit.proof.fuzzing.model.improvising import PLAIN_ENDING
from evalkit.proof.fuzzing.model.material import Number
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.fuzzing.shrinking import Attempt

_ROUND_NUMBERS = (1, 100, 10_000)


def shrink(script: Script, numbers: Sequence[Number], attempt: Attempt) -> None:
    """`numbers` are tried in calls, since one large call may do the work of several."""
    passes: list[Callable[[Script], Iterator[Script]]]
    passes = [_fewer, _in_one_turn, partial(_stronger, numbers), _fewer, _plainer]
    passes.append(partial(_smaller, numbers))
    for candidates in passes:
        while better := next(filter(None, map(attempt, candidates(script))), None):
            script = better


def _fewer(script: Script) -> Iterator[Script]:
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


def _in_one_turn(script: Script) -> Iterator[Script]:
    calling = tuple(a for turn in script.turns for a in turn.model or () if a.calls)
    for turn in script.turns if len(script.turns) > 1 else ():
        yield script.with_turns([replace(turn, model=calling)])


def _stronger(numbers: Sequence[Number], script: Script) -> Iterator[Script]:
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


def _smaller(numbers: Sequence[Number], script: Script) -> Iterator[Script]:
    """A huge amount hides where the limit is."""
    known = sorted({*numbers, *_ROUND_NUMBERS}, key=abs)
    calls = [call for turn in script.turns for a in turn.model or () for call in a.calls]
    for call in calls:
        for key, value in call.args.items() if isinstance(call.args, dict) else ():
            if type(value) in (int, float) and abs(value) > abs(known[-1]):
                for number in known:
                    yield _renumbered(script, call.name, key, number)


def _renumbered(script: Script, name: str, key: str, number: Number) -> Script:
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


def calls_in(script: Script) -> int:
    return sum(len(answer.calls) for turn in script.turns for answer in turn.model or ())


def _plainer(script: Script) -> Iterator[Script]:
    def plain(answers: ModelScript) -> Iterator[ModelScript]:
        for at, answer in enumerate(answers):
            if not answer.calls and answer != PLAIN_ENDING:
                yield (*answers[:at], PLAIN_ENDING, *answers[at + 1 :])

    yield from _in_each_turn(script, plain)


def _in_each_turn(
    script: Script, variants: Callable[[ModelScript], Iterator[ModelScript]]
) -> Iterator[Script]:
    turns = script.turns
    for at, turn in enumerate(turns):
        for answers in variants(turn.model or ()):
            yield script.with_turns((*turns[:at], replace(turn, model=answers), *turns[at + 1 :]))
